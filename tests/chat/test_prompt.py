"""Histories as clients send them, through both kinds of template."""

import pytest

from gateway import GatewayError
from gateway.api.openai.chat.request import ChatCompletionRequest
from gateway.chat.prompt import PromptBuilder
from gateway.chat.shape import Thinking
from gateway.chat.template import ChatTemplate
from tests.support.answers import function
from tests.support.server import HELLO, user
from tests.support.templates import JSON_CALLS, XML_CALLS
from tests.support.tiny import CHATML

BOTH = pytest.mark.parametrize("template", [JSON_CALLS, XML_CALLS], ids=["json", "xml"])


@pytest.fixture
def build(vocabulary):
    def prompt(template, messages=HELLO, **body):
        wire = ChatCompletionRequest.model_validate({"messages": messages, **body})
        builder = PromptBuilder(ChatTemplate(template, {}), vocabulary, 4096)
        built = builder.build(wire.to_request("id"))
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
