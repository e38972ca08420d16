"""Which outputs the grammars let through, on llguidance and a real tokenizer."""

import numpy as np
import pytest

from gateway import GatewayError
from gateway.chat.grammar import answer_grammar
from gateway.chat.shape import AnswerShape, Thinking
from gateway.chat.tools.json_format import JsonFormat
from gateway.chat.tools.xml_format import XmlFormat
from gateway.generation.requests import AnswerFormat, Tool
from gateway.sampling.constraint import GrammarCompiler
from tests.support.answers import call_text

FORMATS = pytest.mark.parametrize("form", [JsonFormat, XmlFormat])
NUMBER = AnswerFormat({"type": "integer", "minimum": 1, "maximum": 5})
UNIQUE = {"type": "array", "uniqueItems": True}


def tool(*, strict=False, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return Tool("f", parameters=schema, strict=strict)


@pytest.fixture
def allows(vocabulary):
    compiler = GrammarCompiler(vocabulary.grammar_tokenizer)

    def check(text, **shape):
        grammar = answer_grammar(AnswerShape(**shape), compiler.check)
        constraint = compiler.compile(grammar, "param").copy()
        logits = np.zeros(vocabulary.size, np.float32)
        for token in vocabulary.encode(text):
            if constraint.masked(logits)[token]:
                return False
            constraint.accept(token)
        return not constraint.masked(logits)[min(vocabulary.end_tokens)]

    return check


@pytest.mark.parametrize(
    ("thinking", "text", "allowed"),
    [
        (Thinking.NONE, "3", True),
        (Thinking.NONE, "6", False),
        (Thinking.NONE, " 3", False),
        (Thinking.NONE, "<think>a</think>3", False),
        (Thinking.POSSIBLE, "3", True),
        (Thinking.POSSIBLE, "<think>\nnine\n</think>\n\n3", True),
        (Thinking.OPEN, "nine</think>\n\n3", True),
        (Thinking.OPEN, "nine</think>\n\nnine", False),
        (Thinking.OPEN, "3", False),
    ],
)
def test_a_schema_starts_when_the_thinking_ends(allows, thinking, text, allowed):
    assert allows(text, thinking=thinking, answer_format=NUMBER) == allowed


@FORMATS
@pytest.mark.parametrize("thought", ["", "Hm.\n</think>\n\n"])
@pytest.mark.parametrize("strict", [False, True])
def test_tool_choice_and_parallel_calls_are_enforced(allows, form, thought, strict):
    def permits(text, **shape):
        thinking = Thinking.OPEN if thought else Thinking.NONE
        tools = form([tool(strict=strict, a={"type": "integer"})])
        return allows(thought + text, thinking=thinking, **{"tools": tools} | shape)

    call = call_text(form, "f", a=1)
    for text in ("Hi", call, f"Hi\n{call}\n{call}"):
        assert permits(text)
    assert not permits(call_text(form, "g"))
    assert not permits(call_text(form, "f"))
    assert not permits(call_text(form, "f", a="x"))
    assert not permits(call_text(form, "f", a=1, b=2))
    assert not permits(f"{call}\n{call}", parallel_calls=False)
    assert permits(f"{call}\n{call}", call_required=True)
    assert not permits("Hi", call_required=True)
    assert not permits(f"Hi {call}", call_required=True)
    assert not permits(call, tools=None, call_forbidden=True)
    assert permits("Hi <tool", tools=None, call_forbidden=True)
    assert permits(call, answer_format=NUMBER)
    assert permits("3", answer_format=NUMBER)
    assert not permits("Hi", answer_format=NUMBER)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "boolean"}, [True, False, "true"], ["yes"]),
        ({"type": ["integer", "null"], "maximum": 5}, [5, None], [6]),
        ({"enum": ["a b", "c"]}, ["a b", "c"], ["a", '"c"']),
        ({"type": "string", "pattern": r"^\d+/x$"}, ["12/x"], ["a/x", "1/xx"]),
        ({"type": "string", "maxLength": 3}, ["", "a\n你"], ["abcd"]),
        ({"type": "array", "items": {"type": "integer"}}, [[1, 2]], [["a"]]),
    ],
)
def test_xml_values_are_written_as_qwen_writes_them(allows, strict, schema, good, bad):
    tools = XmlFormat([tool(strict=strict, a=schema, b={"type": "string"})])
    for value in good + bad:
        text = call_text(XmlFormat, "f", b="in any order", a=value)
        assert allows(text, tools=tools) == (value in good), value


@FORMATS
def test_an_unenforceable_tool_is_refused_only_if_strict(allows, form):
    assert allows(call_text(form, "f", a=[1, 2]), tools=form([tool(a=UNIQUE)]))
    with pytest.raises(GatewayError, match="uniqueItems"):
        allows("", tools=form([tool(strict=True, a=UNIQUE)]))


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        (UNIQUE, "uniqueItems"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf"),
        ({"type": "string", "format": "binary"}, "format"),
        ({"type": "string", "pattern": "(?=a)b"}, "pattern"),
        ({"not": {"type": "string"}}, "not"),
        ({"propertyNames": {"maxLength": 1}}, "propertyNames"),
        (UNIQUE | {"x-guidance": {"lenient": True}}, "uniqueItems"),
    ],
)
def test_no_part_of_a_schema_is_ignored(allows, schema, keyword):
    with pytest.raises(GatewayError, match=keyword):
        allows("", answer_format=AnswerFormat(schema))
