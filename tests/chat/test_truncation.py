"""Truncation through real templates and a real tokenizer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import ChatRequest, GatewayError, Message
from gateway.chat.prompt.builder import PromptBuilder
from gateway.chat.prompt.template import ChatTemplate
from gateway.chat.truncation.fitting import Truncation
from gateway.chat.truncation.turns import shortened_for
from gateway.neutral.requests import Image, Tool, ToolCall
from tests.support.templates import JSON_CALLS, STRICT_TURNS, XML_CALLS
from tests.support.tiny import CHATML

CONTEXT = 600
SYSTEM = Message("system", "You are a helpful assistant.")
QUESTION = Message("user", "And now?")


class CountingTemplate(ChatTemplate):
    renders = 0

    def render(self, *arguments):
        self.renders += 1
        return super().render(*arguments)


def builder(vocabulary, template=CHATML):
    return PromptBuilder(ChatTemplate(template, {}), vocabulary, CONTEXT)


def chat(count, **answer):
    messages = []
    for index in range(count):
        messages.append(Message("user", f"The weather in city {index}?"))
        messages.append(Message("assistant", "The quick brown fox.", **answer))
    return [SYSTEM, *messages, QUESTION]


def fitted(prompts, messages, **fields):
    """As the server and then its worker do it. An image has a token for each byte."""
    request = ChatRequest(id="1", messages=messages, truncation="auto", **fields)
    request, _ = shortened_for(CONTEXT, request)
    request = Truncation(request, prompts, lambda image: list(image.data)).fitted()
    assert request.truncated_messages == len(messages) - len(request.messages)
    return request, len(prompts.build(request, [list(i.data) for i in request.images]).tokens)


@st.composite
def histories(draw):
    """Any order of roles. A result answers any earlier call, and each message has its index."""
    messages, calls = [], []
    kinds = st.sampled_from(["user", "user", "assistant", "call", "tool", "system"])
    for index, kind in enumerate(draw(st.lists(kinds, min_size=10, max_size=50))):
        text = "fox " * draw(st.integers(0, 2 if kind == "system" else 25))
        if kind == "call":
            calls.append(ToolCall(str(index), "f", {}))
            messages.append(Message("assistant", text, tool_calls=calls[-1:], index=index))
        elif kind == "tool" and calls:
            messages.append(Message("tool", text, tool_call_id=calls.pop().id, index=index))
        elif kind != "tool":
            messages.append(Message(kind, text, index=index))
    return [*messages, QUESTION]


@pytest.mark.parametrize("template", [JSON_CALLS, XML_CALLS], ids=["json", "xml"])
def test_whole_turns_go_and_every_instruction_stays(vocabulary, template):
    prompts, cut = builder(vocabulary, template), []

    @settings(max_examples=20)
    @given(histories())
    def check(messages):
        request, tokens = fitted(prompts, messages, max_tokens=100)
        kept = [message for message in request.messages if message.role != "system"]
        spoken = [message for message in messages if message.role != "system"]
        assert kept == spoken[-len(kept) :]
        assert len(request.messages) - len(kept) == len(messages) - len(spoken)
        assert kept == spoken or kept[0].role == "user"
        called = {call.id for message in kept for call in message.tool_calls}
        assert all(m.tool_call_id in called for m in kept if m.role == "tool")
        assert tokens + 100 <= CONTEXT or kept == [QUESTION]
        cut.append(kept != spoken)

    check()
    assert any(cut)


def test_a_prompt_that_just_leaves_room_is_not_cut(vocabulary):
    prompts, messages = builder(vocabulary), chat(18)
    whole = len(prompts.build(ChatRequest(id="1", messages=messages)).tokens)
    assert whole > CONTEXT * 3 / 4
    assert fitted(prompts, messages, max_tokens=CONTEXT - whole)[0].messages == messages
    assert fitted(prompts, messages, max_tokens=CONTEXT - whole + 1)[0].truncated_messages


def test_only_reasoning_that_the_template_writes_counts(vocabulary):
    thinking = chat(30, reasoning="The lazy dog. " * 10)
    plain = fitted(builder(vocabulary), chat(30))[0].truncated_messages
    assert fitted(builder(vocabulary), thinking)[0].truncated_messages == plain
    assert fitted(builder(vocabulary, JSON_CALLS), thinking)[0].truncated_messages > plain


def test_tools_and_images_take_room(vocabulary):
    prompts, messages = builder(vocabulary, JSON_CALLS), chat(8)
    assert not fitted(prompts, messages)[0].truncated_messages
    pictured = [*messages[:-1], Message("user", "", images=[Image(0, bytes(300))])]
    tools = [Tool("f", "7" * 220)]
    for request, tokens in (fitted(prompts, pictured), fitted(prompts, messages, tools=tools)):
        assert request.truncated_messages
        assert tokens <= CONTEXT * 3 / 4


@pytest.mark.parametrize(
    "template",
    [
        CHATML.replace("{{ message.content }}", "{{ message.content * 2 }}"),
        CHATML.replace(
            "{{ message.content }}",
            "{{ message.content }}{{ '!' * 300 if loop.index == 2 and '2' in message.content }}",
        ),
    ],
    ids=["repeats", "depends on the place"],
)
def test_a_template_that_cannot_be_measured_still_gives_a_fit(vocabulary, template):
    prompts = builder(vocabulary, template)
    assert all(fitted(prompts, chat(count))[1] <= CONTEXT * 3 / 4 for count in range(10, 40, 3))


def test_the_work_has_a_bound_however_long_the_conversation(vocabulary, monkeypatch):
    template = CountingTemplate(CHATML, {})
    prompts, read, encode = PromptBuilder(template, vocabulary, CONTEXT), [], vocabulary.encode

    def counting(text, **options):
        read.append(len(text))
        return encode(text, **options)

    monkeypatch.setattr(vocabulary, "encode", counting)
    template.renders = 0
    old = [Message("user", "The lazy dog. " * 100), Message("assistant", "Yes.")] * 4000
    request, _ = fitted(prompts, [SYSTEM, *old, *chat(3)[1:]])
    assert request.messages == chat(3)
    assert template.renders <= 4
    assert sum(read) < 400_000 < sum(message.characters for message in old) / 10


def test_dropping_old_chapters_moves_no_cut(vocabulary):
    prompts = builder(vocabulary)
    for count in range(150, 400, 80):
        messages = chat(count, reasoning="a" * 1500)
        whole = Truncation(ChatRequest(id="1", messages=messages), prompts, list).fitted()
        assert fitted(prompts, messages)[0].messages == whole.messages


def test_a_last_turn_that_leaves_little_room_is_answered_and_a_longer_one_refused(vocabulary):
    prompts = builder(vocabulary)
    long = Message("user", "7" * 550)
    assert fitted(prompts, [*chat(3), long], max_tokens=200)[0].messages == [SYSTEM, long]
    with pytest.raises(GatewayError, match="Truncation cannot help") as refusal:
        fitted(prompts, [*chat(3), Message("user", "7" * 600)])
    assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize("template", [XML_CALLS, STRICT_TURNS], ids=["xml", "strict"])
def test_a_message_that_is_continued_outlasts_the_cut(vocabulary, template):
    prompts, messages = builder(vocabulary, template), [*chat(40), Message("assistant", "It is ")]
    request, size = fitted(prompts, messages, continue_final_message=True)
    assert request.truncated_messages
    assert size < CONTEXT
    assert b"".join(map(vocabulary.spelling, prompts.build(request).tokens)).endswith(b"It is ")
