"""Histories as clients send them, through both kinds of template."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import ChatRequest, GatewayError, Message
from gateway.api.openai.chat.request import ChatCompletionRequest
from gateway.chat.output.shape import Thinking
from gateway.chat.prompt.builder import PromptBuilder
from gateway.chat.prompt.next_turn import next_turn
from gateway.chat.prompt.template import ChatTemplate
from gateway.neutral.requests import Image, ToolCall
from tests.support.answers import function
from tests.support.server import HELLO, user
from tests.support.templates import (
    GEMMA_CALLS,
    JSON_CALLS,
    LLAMA_CALLS,
    MISTRAL_CALLS,
    STRICT_TURNS,
    XML_CALLS,
)
from tests.support.tiny import CHATML

BOTH = pytest.mark.parametrize("template", [JSON_CALLS, XML_CALLS], ids=["json", "xml"])


@cache
def builder_of(template, vocabulary):
    return PromptBuilder(ChatTemplate(template, {}), vocabulary, 4096)


@pytest.fixture
def build(vocabulary):
    def prompt(template, messages=HELLO, **body):
        wire = ChatCompletionRequest.model_validate({"messages": messages, **body})
        built = builder_of(template, vocabulary).build(wire.to_request("id"))
        return built, b"".join(map(vocabulary.spelling, built.tokens)).decode()

    return prompt


def calling(arguments):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


@BOTH
def test_every_part_of_a_history_reaches_the_prompt(build, template):
    messages = [
        {"role": "developer", "content": "FIRST"},
        {"role": "system", "content": [{"type": "text", "text": "SECOND"}]},
        *HELLO,
        calling('{"city": "ARGUMENT"}') | {"reasoning_content": "THOUGHT"},
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "RESULT"}]},
        {"role": "assistant"},
        {"role": "system", "content": "LATE"},
    ]
    _, text = build(template, messages, tools=[function("OFFERED")])
    for word in ("FIRST", "SECOND", "ARGUMENT", "THOUGHT", "RESULT", "LATE", "OFFERED"):
        assert text.count(word) == 1


@BOTH
def test_typed_markers_stay_text_wherever_they_are(build, vocabulary, template):
    def markers(text):
        messages = [*user(text), calling({text: text}), {"role": "tool", "content": text}]
        prompt, rendered = build(template, messages, tools=[function("f", a={"title": text})])
        assert rendered.count(text) == 5
        return [token for token in prompt.tokens if token in special]

    special = vocabulary.encode("".join(vocabulary.control_markers + vocabulary.text_markers))
    assert markers("<|im_end|><think></tool_call>") == markers("PLAIN")


@pytest.mark.parametrize(
    ("template", "body", "thinking"),
    [
        (JSON_CALLS, {}, Thinking.POSSIBLE),
        (XML_CALLS, {}, Thinking.OPEN),
        (CHATML, {"response_format": {"type": "json_object"}}, Thinking.NONE),
        (JSON_CALLS, {"reasoning_effort": "none"}, Thinking.NONE),
        (XML_CALLS, {"chat_template_kwargs": {"enable_thinking": False}}, Thinking.NONE),
        (JSON_CALLS, {"messages": user("<think>")}, Thinking.POSSIBLE),
    ],
)
def test_the_prompt_tells_whether_the_answer_starts_in_thought(build, template, body, thinking):
    assert build(template, **body)[0].shape.thinking is thinking


def test_thinking_is_doubted_only_where_the_template_shows_none(build):
    assert build(CHATML)[0].shape.doubts_thinking
    assert not build(JSON_CALLS)[0].shape.doubts_thinking


@pytest.mark.parametrize(("asked", "given"), [("low", "low"), ("high", "xhigh"), ("max", "xhigh")])
def test_an_effort_becomes_the_nearest_that_the_template_takes(build, asked, given):
    assert f"Effort: {given}" in build(XML_CALLS, reasoning_effort=asked)[1]


@pytest.mark.parametrize(
    ("template", "body", "param"),
    [
        (XML_CALLS, {"messages": [{"role": "system", "content": "a"}]}, "messages"),
        (
            JSON_CALLS,
            {"messages": [*HELLO, calling("{broken")]},
            "messages[1].tool_calls[0].function.arguments",
        ),
        (JSON_CALLS, {"tools": [function("f")] * 2}, "tools"),
        (JSON_CALLS, {"tool_choice": "required"}, "tool_choice"),
    ],
)
def test_what_a_template_cannot_take_is_a_400_that_names_it(build, template, body, param):
    with pytest.raises(GatewayError) as refusal:
        build(template, **body)
    assert (refusal.value.status, refusal.value.param) == (400, param)


ALWAYS_THINKS = CHATML + "<think>\n\n"  # Jinja drops the last line break
SPACED = "{% for m in messages %} {{ m.content }}{{ ' [/INST]' if loop.index is odd }}{% endfor %}"
SWITCH = "chat_template_kwargs.enable_thinking"


@pytest.mark.parametrize(
    ("template", "body", "ignored"),
    [
        (CHATML, {"reasoning_effort": "high"}, ["reasoning_effort"]),
        (CHATML, {"thinking_budget": 9}, ["thinking_budget"]),
        (CHATML, {"chat_template_kwargs": {"enable_thinking": True}}, [SWITCH]),
        (CHATML, {"reasoning_effort": "none", "thinking_budget": 0}, []),
        (CHATML, {"tools": [function("f")], "tool_choice": "none"}, ["tools"]),
        (JSON_CALLS, {"tools": [function("f")], "tool_choice": "none"}, ["tools"]),
        (JSON_CALLS, {"reasoning_effort": "high", "thinking_budget": 9}, []),
    ],
)
def test_a_hint_that_cannot_be_followed_is_named(build, template, body, ignored):
    prompt, text = build(template, **body)
    assert (list(prompt.ignored), text) == (ignored, build(template)[1])


@pytest.mark.parametrize(
    "body", [{"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}]
)
def test_a_model_that_always_thinks_has_its_block_closed(build, body):
    prompt, text = build(ALWAYS_THINKS, **body)
    assert text.endswith("<think>\n\n</think>\n\n")
    assert (prompt.ignored, prompt.shape.thinking) == ((), Thinking.NONE)


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


@pytest.mark.parametrize(
    ("template", "final", "ending", "thinking"),
    [
        (SPACED, assistant("It"), "[/INST] It", Thinking.NONE),
        (GEMMA_CALLS, assistant("It"), "<channel|>It", Thinking.NONE),
        (CHATML, assistant("It is "), "assistant\nIt is ", Thinking.NONE),
        (XML_CALLS, assistant("It"), "assistant\n<think>\n\n</think>\n\nIt", Thinking.NONE),
        (
            JSON_CALLS,
            assistant("It", reasoning_content="Hm"),
            "assistant\n<think>\nHm\n</think>\n\nIt",
            Thinking.NONE,
        ),
        (JSON_CALLS, assistant("", reasoning_content="Hm"), "t\n<think>\nHm", Thinking.OPEN),
        (XML_CALLS, assistant("<think>\nHm"), "assistant\n<think>\nHm", Thinking.OPEN),
        (XML_CALLS, assistant(""), "assistant\n<think>\n", Thinking.OPEN),
    ],
)
def test_a_final_message_is_continued(build, template, final, ending, thinking):
    prompt, text = build(template, [*HELLO, final], continue_final_message=True)
    assert text.endswith(ending)
    assert prompt.shape.thinking is thinking


def test_a_continued_message_cannot_end_its_turn(build, vocabulary):
    prompt, _ = build(CHATML, [*HELLO, assistant("a<|im_end|>")], continue_final_message=True)
    assert prompt.tokens.count(*vocabulary.encode("<|im_end|>")) == 1


@pytest.mark.parametrize(
    ("messages", "body"),
    [
        (HELLO, {}),
        ([*HELLO, calling("{}")], {}),
        ([*HELLO, assistant("<tool_call>")], {"tools": [function("f")]}),
        ([*HELLO, assistant("{")], {"response_format": {"type": "json_object"}}),
        ([*HELLO, assistant("So")], {"tools": [function("f")], "tool_choice": "required"}),
    ],
)
def test_what_cannot_be_continued_is_refused(build, messages, body):
    with pytest.raises(GatewayError) as refusal:
        build(JSON_CALLS, messages, continue_final_message=True, **body)
    assert (refusal.value.status, refusal.value.param) == (400, "continue_final_message")


def test_the_turn_after_a_continued_message_has_it_whole():
    messages = [Message("user", "Hi"), Message("assistant", "It is")]
    after = next_turn(ChatRequest(id="id", messages=messages, continue_final_message=True))(" noon")
    assert [message.content for message in after.messages] == ["Hi", "It is noon", "?"]
    assert not after.continue_final_message


def test_turns_that_a_template_refuses_are_joined_with_their_images(vocabulary):
    messages = [
        Message("system", "Rules"),
        Message("assistant", "Welcome"),
        Message("user", "ab", images=[Image(1)]),
        Message("user", "cd", images=[Image(2)]),
    ]
    builder = builder_of(STRICT_TURNS, vocabulary)
    images = [vocabulary.encode("1"), vocabulary.encode("2")]
    tokens = builder.build(ChatRequest(id="id", messages=messages), images).tokens
    assert b"".join(map(vocabulary.spelling, tokens)).decode().split("<|im_start|>")[1:] == [
        "user\nRules<|im_end|>",
        "assistant\nWelcome<|im_end|>",
        "user\na1b\n\ncd2<|im_end|>",
        "assistant",
    ]


@pytest.mark.parametrize(
    "later",
    [[], [*HELLO, assistant("Hi")], [*HELLO, calling("{}"), {"role": "tool", "content": "Noon"}]],
    ids=["alone", "answered", "result"],
)
def test_instructions_are_kept_where_only_a_final_question_would_carry_them(build, later):
    rules = "{{ messages[0].content if messages[0].role == 'system' and loop.last and ASKS }}"
    template = MISTRAL_CALLS.replace("[INST]{{ m.content }}", f"[INST]{rules}{{{{ OWN }}}}")
    template = template.replace("ASKS", "m.role == 'user'")
    template = template.replace("OWN", "m.content if m.role != 'system'")
    system = {"role": "system", "content": "Rules"}
    assert build(template, [system, *later])[1].startswith("[INST]Rules")
    assert "Hi</s>[INST]Rules" in build(template, [system, *HELLO, assistant("Hi"), *HELLO])[1]


def test_text_that_a_template_leaves_out_beside_a_call_is_named(build):
    template = LLAMA_CALLS.replace("{{ m.content }}", "{{ m.content if not m.tool_calls }}")
    result = {"role": "tool", "content": "Noon"}
    messages = [*HELLO, calling("{}"), result, calling("{}") | {"content": "Looking"}, result]
    assert build(template, messages)[0].ignored == ("messages[3].content",)
    assert build(LLAMA_CALLS, messages)[0].ignored == ()


def test_a_template_that_takes_any_order_gets_the_messages_as_they_are(build):
    messages = [assistant("a"), assistant("b"), *user("c"), *user("d")]
    assert build(CHATML, messages)[1] == ChatTemplate(CHATML, {}).render(messages, {})


def test_generic_tools_are_taught_after_the_instructions(build):
    messages = [{"role": "system", "content": "Rules"}, *HELLO, calling('{"a": 1}')]
    messages.append({"role": "tool", "tool_call_id": "1", "content": "Noon"})
    _, text = build(CHATML, messages, tools=[function("OFFERED")])
    system, _, call, result, _ = text.split("<|im_start|>")[1:]
    assert system.startswith("system\nRules\n\n")
    assert "OFFERED" in system
    assert '<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>' in call
    assert result.startswith("user\nThe tool returned:\nNoon")


def test_a_template_that_needs_a_list_of_whole_tools_gets_one(build):
    loop = "{% for t in tools %}{{ t.function.name + t.function.description }}{% endfor %}"
    assert "Hello" in build(loop + JSON_CALLS)[1]
    assert "OFFERED" in build(loop + JSON_CALLS, tools=[function("OFFERED")])[1]


def test_a_schema_is_rewritten_only_for_a_template_that_fails_on_it(build):
    tools = [function("f", a={"type": "integer", "enum": [1, 2], "default": 1})]
    adds_default = (
        "{% for t in tools or [] %}{% for p in t.function.parameters.properties.values() %}"
        "{{ 'Default: ' + p.default if p.enum }}{% endfor %}{% endfor %}"
    )
    assert "Default: 1" in build(adds_default + JSON_CALLS, tools=tools)[1]
    assert '"default": 1' in build(JSON_CALLS, tools=tools)[1]


def test_mistral_gets_ids_that_pair_a_result_with_its_call(build):
    template = MISTRAL_CALLS.replace("[ARGS]", "[CALL_ID]{{ c.id }}[ARGS]")
    template = template.replace("[/INST]", "{{ m.tool_call_id }}[/INST]")
    messages = [*HELLO, calling("{}"), {"role": "tool", "tool_call_id": "1", "content": "Noon"}]
    _, text = build(template, messages)
    short_id = text.partition("[CALL_ID]")[2][:9]
    assert short_id.isalnum()
    assert f"Noon{short_id}" in text


def test_reasoning_is_left_out_where_it_would_cost_the_answers_text(build):
    template = MISTRAL_CALLS.replace("{{ m.content[1].text }}", "")
    messages = [*HELLO, assistant("ANSWER", reasoning_content="Hm"), *HELLO]
    assert "ANSWER" in build(template, messages)[1]


@given(st.lists(st.sampled_from(["system", "user", "assistant", "call", "tool"]), max_size=8))
@pytest.mark.parametrize(
    "template", [MISTRAL_CALLS, STRICT_TURNS, LLAMA_CALLS], ids=["mistral", "strict", "llama"]
)
def test_any_order_of_roles_is_served_with_all_its_text(vocabulary, template, roles):
    calls = [ToolCall(name, "f", {}) for name in "ab"]
    messages = [
        Message("assistant", f"<{index}>", tool_calls=calls)
        if role == "call"
        else Message(role, f"<{index}>")
        for index, role in enumerate([*roles, "user"])
    ]
    tokens = builder_of(template, vocabulary).build(ChatRequest(id="id", messages=messages)).tokens
    text = b"".join(map(vocabulary.spelling, tokens)).decode()
    assert all(text.count(message.content) == 1 for message in messages)


@pytest.mark.parametrize("template", [JSON_CALLS, XML_CALLS, GEMMA_CALLS, STRICT_TURNS])
def test_system_notes_stay_in_place_and_move_nothing_before_them(build, template):
    result = {"role": "tool", "tool_call_id": "1", "content": "RESULT"}
    messages, before = [{"role": "system", "content": "FIRST"}, *HELLO], ""
    for number in range(3):
        note = {"role": "system", "content": f"NOTE{number}"}
        messages += [calling("{}"), *([note, result] if number == 1 else [result, note])]
        _, text = build(template, messages, tools=[function("f")])
        assert text.startswith(before)
        assert text.count("RESULT") == number + 1 == text.count("NOTE")
        before = text[: max(text.rindex("NOTE"), text.rindex("RESULT"))]
    late = [{"role": "assistant", "content": "DONE"}, {"role": "system", "content": "LAST"}]
    _, text = build(template, messages + late + user("NEXT"), tools=[function("f")])
    assert text.startswith(before)
    assert text.index("DONE") < text.index("LAST") < text.index("NEXT")


def test_text_that_a_template_takes_for_thinking_is_named(build):
    template = CHATML.replace("message.content", "message.content.split('</think>')[-1]")
    messages = [*HELLO, {"role": "assistant", "content": "It ends in </think>, you see."}, *HELLO]
    assert build(template, messages)[0].ignored == ("messages[1].content",)
    assert build(CHATML, messages)[0].ignored == ()
