"""The parsers, driven by scripted token streams."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.chat.families.gpt_oss import GPT_OSS, HarmonyFormat
from gateway.chat.families.llama3 import LlamaFormat
from gateway.chat.families.mistral import MistralListFormat
from gateway.chat.families.qwen import JsonFormat
from gateway.chat.families.qwen_xml import XmlFormat
from gateway.chat.output.answer import Answer
from gateway.chat.output.shape import AnswerShape, Thinking
from gateway.neutral.requests import AnswerFormat, Tool
from tests.support.answers import ALL_FORMATS, FORMATS_IN_TEXT, call_text

LETTERS = st.sampled_from("ab 你🦩")
CUTS = st.sets(st.integers(0, 400), max_size=80)
FORMATS = pytest.mark.parametrize("form", FORMATS_IN_TEXT)
PROPERTIES = {
    "sku": {"allOf": [{"type": "string"}, {"minLength": 1}]},
    "count": {"$ref": "#/$defs/count"},
    "urgent": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
    "note": {"type": ["string", "null"]},
    "size": {"type": "number", "nullable": True},
    "tags": {"type": "array"},
}
TOOLS = [
    Tool("order", parameters={"properties": PROPERTIES, "$defs": {"count": {"type": "integer"}}}),
    Tool("time"),
]


def stream(pieces, stop=(), *, cut_off=False, **shape):
    answer, sent = Answer(AnswerShape(**shape), list(stop)), []
    for piece in pieces:
        answer.push(piece)
        if answer.stopped:
            break
        sent.append(answer.take())
    answer.end(cut_off=cut_off)
    return [*sent, answer.take()]


def parse(text, stop=(), cuts=range(999), **options):
    """Reasoning, text and calls. By default each byte is a token."""
    data = text.encode()
    sent = stream([data[a:b] for a, b in pairwise([0, *sorted(cuts), 9999])], stop, **options)
    calls = []
    for piece in (piece for parts in sent for piece in parts.calls):
        if piece.id:
            calls.append([piece.name, ""])
        calls[piece.index][1] += piece.arguments
    return "".join(p.reasoning for p in sent), "".join(p.text for p in sent), calls


@given(
    st.text(LETTERS, max_size=20),
    st.lists(st.text(LETTERS, min_size=1, max_size=3), max_size=3),
    CUTS,
)
def test_the_stop_string_that_ends_first_wins(text, stop, cuts):
    expected = text
    for end in range(len(text) + 1):
        if hits := [len(each) for each in stop if text[:end].endswith(each)]:
            expected = text[: end - max(hits)]
            break
    assert parse(text, stop, cuts)[1] == expected


@given(CUTS)
def test_an_unclosed_block_is_text_where_nothing_shows_that_the_model_thinks(cuts):
    shape = {"cuts": cuts, "thinking": Thinking.POSSIBLE, "doubts_thinking": True}
    assert parse("<think> is a tag. Yes", [" Yes"], **shape)[1] == "<think> is a tag."
    assert parse("<think>Hm</think>Yes", **shape) == ("Hm", "Yes", [])
    assert parse("<think>Hm", cut_off=True, **shape) == ("Hm", "", [])


def test_only_a_possible_stop_is_held_back():
    sent = stream([b"one E", b"N", b"d. EN"], ["END"])
    assert [parts.text for parts in sent] == ["one ", "", "ENd. ", "EN"]


def test_a_character_that_never_ends_is_replaced():
    assert [parts.text for parts in stream([b"a", "🦩".encode()[:2]])] == ["a", "", "\ufffd"]


@pytest.mark.parametrize(
    ("thinking", "output", "reasoning", "text"),
    [
        (Thinking.POSSIBLE, "<think>\nHm. END\n</think>\n\nYes. END no", "Hm. END", "Yes. "),
        (Thinking.POSSIBLE, "Write <think> and </think>.", "", "Write <think> and </think>."),
        (Thinking.POSSIBLE, "<thin", "", "<thin"),
        (Thinking.OPEN, "Hm.\n</think>\n\nA <think> tag.", "Hm.", "A <think> tag."),
        (Thinking.OPEN, "Never done </thi", "Never done </thi", ""),
        (Thinking.NONE, "<think>a</think>", "", "<think>a</think>"),
    ],
)
def test_thinking_is_told_from_the_answer(thinking, output, reasoning, text):
    assert parse(output, ["END"], thinking=thinking) == (reasoning, text, [])


@FORMATS
def test_text_then_calls_with_typed_arguments(form):
    arguments = {
        "sku": "4400",
        "count": 2,
        "urgent": True,
        "note": '\n "a" {\\ </tool_call>\n',
        "size": None,
        "tags": ["a", {"b": 1}],
    }
    output = f"One moment.\n\n{call_text(form, 'order', **arguments)}\n{call_text(form, 'time')}"
    _, text, calls = parse(output, ["4400"], tools=form(TOOLS))
    assert text == "One moment."
    assert [(name, json.loads(each)) for name, each in calls] == [
        ("order", arguments),
        ("time", {}),
    ]


@FORMATS
@pytest.mark.parametrize("key", ["sku", "note"])
def test_arguments_arrive_as_they_are_generated(form, key):
    head, _, _ = call_text(form, "order", **{key: "None|such"}).partition("e|")
    sent = stream([head.encode(), b"e|"], tools=form(TOOLS))
    so_far = "".join(call.arguments for parts in sent[:2] for call in parts.calls)
    assert json.loads(so_far + '"}') == {key: "None|"}
    ((_, arguments),) = parse(call_text(form, "order", note=None), tools=form(TOOLS))[2]
    assert json.loads(arguments) == {"note": None}


@FORMATS
def test_beside_a_schema_a_call_can_only_open_the_answer(form):
    shape, call = {"tools": form(TOOLS), "answer_format": AnswerFormat({})}, call_text(form, "time")
    assert parse(json.dumps({"a": call}), **shape) == ("", json.dumps({"a": call}), [])
    assert parse(f"{call}\n{call}", ["<", "\n"], **shape) == ("", "", [["time", "{}"]] * 2)


def test_a_space_that_is_held_back_keeps_its_logprobs():
    answer, sent = Answer(AnswerShape(tools=JsonFormat(TOOLS)), []), []
    for piece in (b"a", b" ", b"b"):
        answer.push(piece, piece)
        sent.append((parts := answer.take()).text.encode() == b"".join(parts.logprobs))
    assert all(sent)


@FORMATS
def test_a_call_inside_thinking_counts_only_if_the_block_never_closes(form):
    call, shape = call_text(form, "time"), {"thinking": Thinking.OPEN, "tools": form(TOOLS)}
    assert parse(f"Hm.\n{call}", **shape) == ("Hm.", "", [["time", "{}"]])
    assert parse(f"Hm. {call}</think>No.", **shape) == (f"Hm. {call}", "No.", [])
    assert parse(f"Hm. {call[:-3]}", **shape) == (f"Hm. {call[:-3]}", "", [])


@pytest.mark.parametrize("form", ALL_FORMATS)
@given(data=st.data(), thinking=st.sampled_from(Thinking), cuts=CUTS, cut_off=st.booleans())
def test_the_parse_does_not_depend_on_where_tokens_end(form, data, thinking, cuts, cut_off):
    call = call_text(form, "order", sku='你\n"🦩"', urgent=False, tags=["}"])
    fragments = ["<think>", "</think>", form.opener, "\n", " ", "a", "EN", "D", "<", "🦩", call]
    fragments += [call[:size] for size in range(15, len(call), 20)]
    output = "".join(data.draw(st.lists(st.sampled_from(fragments), max_size=8)))
    options = {"thinking": thinking, "tools": form(TOOLS), "cut_off": cut_off}
    assert parse(output, ["END"], cuts, **options) == parse(output, ["END"], [], **options)


def test_a_listed_tools_own_tag_opens_an_xml_call():
    call = call_text(XmlFormat, "time").removeprefix("<tool_call>\n")
    tools = XmlFormat(TOOLS)
    for written in (call, call.removesuffix("\n</tool_call>")):
        assert parse(f"Wait.\n{written}\n{written}", tools=tools) == (
            "",
            "Wait.",
            [["time", "{}"]] * 2,
        )
    text = "Use <functional>, <function=timer> or <function="
    assert parse(text, tools=tools) == ("", text, [])


def test_only_a_listed_name_makes_llamas_json_a_call():
    tools = LlamaFormat(TOOLS)
    assert parse('{"name": "time", "parameters": {}}', tools=tools) == ("", "", [["time", "{}"]])
    for text in ('{"name": "timer"}', 'Say {"name": "time", "parameters": {}}', '{"name": "ti'):
        assert parse(text, tools=tools) == ("", text, [])


def test_an_older_mistral_lists_its_calls():
    calls = [{"name": "time", "arguments": {}, "id": "a" * 9}, {"name": "order", "arguments": {}}]
    output = f"[TOOL_CALLS]{json.dumps(calls)}"
    assert parse(output, tools=MistralListFormat(TOOLS))[2] == [["time", "{}"], ["order", "{}"]]


@given(cuts=CUTS)
@pytest.mark.parametrize(
    ("rest", "text", "calls"),
    [
        ("<|channel|>final<|message|>Noon. END no", "Noon. ", []),
        (" to=functions.time<|channel|>commentary json<|message|>{}", "", [["time", "{}"]]),
        (
            "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant"
            "<|channel|>commentary to=functions.time <|constrain|>json<|message|>{}",
            "Wait.",
            [["time", "{}"]],
        ),
        ("<|channel|>fin", "", []),
    ],
)
def test_harmonys_channels_are_sorted(rest, text, calls, cuts):
    output = f"<|channel|>analysis<|message|>Hm. END<|end|><|start|>assistant{rest}"
    shape = {"tags": GPT_OSS.tags, "framing": GPT_OSS.framing, "tools": HarmonyFormat(TOOLS)}
    assert parse(output, ["END"], cuts, **shape) == ("Hm. END", text, calls)
