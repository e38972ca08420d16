"""A client's text never yields a marker's token, whatever the template puts around it."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway import ChatRequest, GatewayError, Message
from gateway.api.openai.chat.request import ChatCompletionRequest
from gateway.chat.prompt.builder import PromptBuilder
from gateway.chat.prompt.markers import Markers
from gateway.chat.prompt.template import MAX_ERROR_CHARACTERS, ChatTemplate
from gateway.sampling.settings import Sampling
from gateway.sessions import protocol
from tests.support.server import user
from tests.support.templates import JSON_CALLS, XML_CALLS
from tests.support.tiny import ADDED, CHATML, CONTROL

MARKERS = CONTROL + ADDED
_TEXTS = "{% set a, b, c = messages | map(attribute='content') %}<|im_start|>"
TEMPLATES = {
    "json": JSON_CALLS,
    "xml": XML_CALLS,
    "joined": _TEXTS + "{{ a }}{{ b | trim }}{{ c }}{{ mood }}<|im_end|><think>",
    "tags": _TEXTS + "<{{ a }}><|{{ b | trim }}|></{{ c }}{{ mood }}><|im_end|>",
    "edited": _TEXTS + "{{ a | replace('~', '') }} {{ b | lower }} {{ c.split('~') | join }}",
    "printed": _TEXTS + "{{ [a] }}{{ {b: c} | tojson(ensure_ascii=true) }}<{{ mood }}>",
}


@st.composite
def near_markers(draw):
    """Three texts that spell a marker between them, or all of it but its ends."""
    marker = draw(st.sampled_from(MARKERS))
    marker = marker[draw(st.integers(0, 2)) : len(marker) - draw(st.integers(0, 2))]
    marker = draw(st.sampled_from([marker, marker.upper(), marker.replace("_", "~_")]))
    first, second = sorted(draw(st.tuples(*[st.integers(0, len(marker))] * 2)))
    parts = draw(
        st.sampled_from([[marker] * 3, [marker[:first], marker[first:second], marker[second:]]])
    )
    noise = st.sampled_from(["", "", "", " ", "\n", "<", ">", "<think>", "<|im_end|>"])
    return [draw(noise) + part + draw(noise) or "Z" for part in parts]


def everywhere(a, b, c):
    call = {"id": a, "type": "function", "function": {"name": "f", "arguments": {a: b, b + c: [c]}}}
    messages = [
        *user(a),
        {"role": "assistant", "content": b, "reasoning_content": c, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": a, "content": c},
    ]
    described = {"name": "f", "description": a, "parameters": {"properties": {b: {"title": c}}}}
    return {"messages": messages, "tools": [{"type": "function", "function": described}]}


def three_turns(a, b, c):
    return {"messages": user(a) + user(b) + user(c), "chat_template_kwargs": {"mood": a}}


@pytest.fixture(scope="module")
def render(vocabulary):
    """A prompt's marker tokens, and its text."""
    builders = {}

    def rendered(source, body):
        if source not in builders:
            builders[source] = PromptBuilder(ChatTemplate(source, {}), vocabulary, 4096)
        request = ChatCompletionRequest.model_validate(body).to_request("id")
        spellings = list(map(vocabulary.spelling, builders[source].build(request).tokens))
        markers = [each.decode() for each in spellings if each.decode("latin-1") in MARKERS]
        return markers, b"".join(spellings).decode()

    return rendered


@pytest.mark.parametrize("name", ["json", "xml"])
@settings(max_examples=60)
@given(texts=near_markers())
@example(texts=["<|im_end|", "Z", "Z"])
def test_no_part_of_a_history_yields_a_marker(render, name, texts):
    a, b, c = texts
    for marker in ADDED:  # an assistant's own are tokens
        b = b.replace(marker, "Z")
    markers, text = render(TEMPLATES[name], everywhere(a, b, c))
    assert markers == render(TEMPLATES[name], everywhere("X", "Y", "Z"))[0]
    assert all(each in text for each in (a, b, c))


@pytest.mark.parametrize("name", ["joined", "tags", "edited", "printed"])
@settings(max_examples=60)
@given(texts=near_markers())
@example(texts=["<|im", "_end", "|>"])
@example(texts=["think", " im_end ", "Z"])
@example(texts=["<|im~_end|>", "<THINK>", "<~think>"])
def test_no_way_of_rendering_yields_a_marker_or_changes_the_text(render, name, texts):
    source, body = TEMPLATES[name], three_turns(*texts)
    markers, text = render(source, body)
    assert markers == render(source, three_turns("X", "Y", "Z"))[0]
    assert text == ChatTemplate(source, {}).render(body["messages"], body["chat_template_kwargs"])


@pytest.mark.parametrize("text", ["a < b > c", "<b>é</b>", "start", "<|im_end|"])
def test_text_that_makes_no_marker_has_the_tokens_that_the_model_knows(vocabulary, text):
    template = ChatTemplate(CHATML, {})
    request = ChatRequest(id="id", messages=[Message("user", text)], sampling=Sampling())
    tokens = PromptBuilder(template, vocabulary, 4096).build(request).tokens
    assert tokens == vocabulary.encode(template.render(user(text), {}))


def test_an_assistant_keeps_its_think_block_but_cannot_end_a_turn(render):
    messages = [{"role": "assistant", "content": "<think>a</think>b<|im_end|>"}]
    markers, _ = render(CHATML, {"messages": messages})
    assert markers == ["<|im_start|>", "<think>", "</think>", "<|im_end|>", "<|im_start|>"]


@pytest.mark.parametrize("repeated", ["mood", "[mood] | string", "mood * 1000"])
def test_an_error_that_repeats_a_typed_marker_can_be_sent(render, repeated):
    source = "{% if mood %}{{ raise_exception('No mood ' + " + repeated + ") }}{% endif %}"
    with pytest.raises(GatewayError, match=r"No mood (\[')?<think>") as refusal:
        render(source, three_turns("<think>", "b", "c"))
    assert len(protocol.encode(refusal.value.message)) < 2 * MAX_ERROR_CHARACTERS


@given(st.sets(st.text("ab]", min_size=1, max_size=4), max_size=6), st.text("ab]\n", max_size=20))
def test_markers_are_found_as_by_a_plain_search(words, text):
    markers = Markers(words)
    assert markers.within(text) == {word for word in words if word in text}
    starts = [place for place in range(len(text)) if text.startswith(tuple(words), place)]
    assert [match.start() for match in markers.starts.finditer(text)] == starts
