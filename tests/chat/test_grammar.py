"""Which outputs the grammars let through, on llguidance and a real tokenizer."""

import numpy as np
import pytest

from gateway import GatewayError
from gateway.chat.families.gemma4 import GemmaFormat
from gateway.chat.families.glm import GlmFormat
from gateway.chat.families.gpt_oss import GPT_OSS, HarmonyFormat
from gateway.chat.families.llama3 import LlamaFormat
from gateway.chat.families.qwen_xml import XmlFormat
from gateway.chat.output.grammar import answer_grammar
from gateway.chat.output.shape import AnswerShape, Thinking
from gateway.neutral.requests import AnswerFormat, Tool
from gateway.sampling.constraint import GrammarCompiler
from tests.support.answers import ALL_FORMATS, FORMATS_IN_TEXT, call_text

FORMATS = pytest.mark.parametrize("form", ALL_FORMATS)
NUMBER = AnswerFormat({"type": "integer", "minimum": 1, "maximum": 5})
UNIQUE = {"type": "array", "uniqueItems": True}


def tool(*, strict=False, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return Tool("f", parameters=schema, strict=strict)


@pytest.fixture(scope="module")
def allows(vocabulary):
    compiler = GrammarCompiler(vocabulary.grammar_tokenizer)

    def check(text, **shape):
        grammar = answer_grammar(AnswerShape(**shape), compiler.check).lark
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


@pytest.mark.parametrize("form", FORMATS_IN_TEXT)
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
    assert permits(call + form.separator + call, call_required=True)
    assert not permits("Hi", call_required=True)
    assert not permits(f"Hi {call}", call_required=True)
    assert not permits(call, tools=None, forbidden_call=form.opener)
    assert permits("Hi <tool", tools=None, forbidden_call=form.opener)
    assert permits(call, answer_format=NUMBER)
    assert permits("3", answer_format=NUMBER)
    assert not permits("Hi", answer_format=NUMBER)


@pytest.mark.parametrize("form", FORMATS_IN_TEXT)
@pytest.mark.parametrize("strict", [False, True])
def test_a_block_that_the_model_opened_can_close_in_the_middle_of_a_call(allows, form, strict):
    tools = form([tool(strict=strict, a={"type": "integer"})])
    call = call_text(form, "f", a=1)

    def permits(text):
        return allows(text, thinking=Thinking.POSSIBLE, tools=tools)

    for thought in ("", f"<think>{call[:14]}\n</think>\n\n", f"\n<think>{form.opener}?</think>"):
        assert permits(thought + "Hi")
        assert permits(thought + call)
        assert not permits(thought + call_text(form, "f", a="x"))
    assert permits(f"<think>{call}") != strict


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "boolean"}, [True, False, "true"], ["yes"]),
        ({"type": ["integer", "null"], "maximum": 5}, [5, None], [6]),
        ({"enum": ["a b", "c"]}, ["a b", "c"], ["a", '"c"']),
        ({"type": "string", "pattern": r"^\d+/x$"}, ["12/x"], ["a/x", "1/xx"]),
        ({"type": "string", "pattern": "(^a$)|(^b$)"}, ["a", "b"], ["ab", "xa"]),
        ({"type": "string", "pattern": "^a|b$", "x-order": 1}, ["ax", "xb"], ["xa", "bx"]),
        ({"type": "string", "maxLength": 3}, ["", "a\n你"], ["abcd"]),
        ({"type": "array", "items": {"type": "integer"}}, [[1, 2]], [["a"]]),
    ],
)
def test_xml_values_are_written_as_qwen_writes_them(allows, strict, schema, good, bad):
    tools = XmlFormat([tool(strict=strict, a=schema, b={"type": "string"})])
    for value in good + bad:
        text = call_text(XmlFormat, "f", a=value, b="text")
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


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"enum": [1234567890123456789]}, "enum has a number beyond"),
        ({"type": "integer", "minimum": -(2**63), "maximum": -(2**63)}, "maximum allows only"),
        ({"type": "object", "minProperties": 2}, "minProperties"),
        ({"multipleOf": 2**31}, "multipleOf"),
        ({"required": [f"p{index}" for index in range(1001)]}, "required has more than"),
        ({"$defs": {str(index): {} for index in range(10_000)}}, "10,000 parts"),
    ],
)
def test_what_llguidance_would_get_wrong_or_crash_on_is_refused(allows, schema, cause):
    with pytest.raises(GatewayError, match=cause):
        allows("", answer_format=AnswerFormat(schema))


def test_the_bounds_of_int64_let_a_long_id_through(allows):
    int64 = AnswerFormat({"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1})
    assert allows("1234567890123456789", answer_format=int64)
    assert not allows(str(2**63), answer_format=int64)


@FORMATS
def test_additional_properties_leave_the_listed_ones_enforced(allows, form):
    schema = {"properties": {"a": {"type": "integer"}}, "additionalProperties": True}
    tools = form([Tool("f", parameters=schema)])
    assert allows(call_text(form, "f", a=1, b="x"), tools=tools)
    assert not allows(call_text(form, "f", a="x"), tools=tools)


@FORMATS
def test_a_string_that_nothing_can_satisfy_is_noticed_before_the_answer(allows, form):
    impossible = {"type": "string", "pattern": "^[0-9]{5}$", "maxLength": 4}
    assert allows(call_text(form, "f", a="12345"), tools=form([tool(a=impossible)]))
    with pytest.raises(GatewayError, match="cannot be enforced"):
        allows("", tools=form([tool(strict=True, a=impossible)]))


@FORMATS
def test_a_relaxed_tool_keeps_its_other_keywords(allows, form):
    tools = form([tool(to={"type": "string", "pattern": "^(?!x)"}, n={"type": "integer"})])
    assert allows(call_text(form, "f", to="x", n=1), tools=tools)
    assert not allows(call_text(form, "f"), tools=tools)
    assert not allows(call_text(form, "f", to="x", n="y"), tools=tools)
    grammar = answer_grammar(AnswerShape(tools=tools), GrammarCompiler(None).check)
    assert grammar.ignored == ["tools.properties.to.pattern"]


@pytest.mark.parametrize("thought", ["", "Hm.\n</think>\n\n"])
@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        ({"choices": ["a", "a b", '"/\n', "你"]}, ["a", "a b", '"/\n', "你"], ["", "a ", '"a"']),
        ({"regex": r"\d+/x|no"}, ["12/x", "no"], ["12/xy", "ano", "٣/x"]),
        ({"regex": "^a*$"}, ["a", "aa"], ["ab"]),
        ({"gbnf": 'root ::= word "s"\nword ::= [a-z]+'}, ["cats", "ss"], ["cat", "s"]),
        ({"gbnf": '# nested\nroot ::= "(" root ")" | "x"'}, ["x", "((x))"], ["(x", "()"]),
    ],
)
def test_text_is_held_to_choices_a_regex_or_gbnf(allows, thought, wanted, good, bad):
    thinking = Thinking.OPEN if thought else Thinking.NONE
    for text in good + bad:
        allowed = allows(thought + text, thinking=thinking, answer_format=AnswerFormat(**wanted))
        assert allowed == (text in good), text


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"regex": "(?=a)b"}, "look-around"),
        ({"gbnf": "root ::= other"}, "'other' not found"),
        ({"gbnf": 'root ::= "\\'}, "not GBNF"),
        ({"gbnf": "root ::= " + "(" * 5000}, "not GBNF"),
        ({"gbnf": 'a ::= "a"\n' * 501}, "500 rules"),
    ],
)
def test_a_bad_regex_or_grammar_is_refused(allows, wanted, cause):
    with pytest.raises(GatewayError, match=cause):
        allows("", answer_format=AnswerFormat(**wanted))


BARE = pytest.mark.parametrize("form", [XmlFormat, GlmFormat, GemmaFormat])


@BARE
@pytest.mark.parametrize(
    ("schema", "good", "bad", "ignored"),
    [
        ({"format": "email", "pattern": "^(?!a)", "type": "string"}, "a@b.c", "a", ["pattern"]),
        ({"format": "date", "type": "string"}, "2024-02-29", "2024-02-30", []),
        ({"format": "uri", "maxLength": 2, "type": "string"}, "a", "abc", ["format"]),
        ({"minimum": 3, "type": "integer"}, 3, 2, []),
        ({"allOf": [{"type": "string"}, {"maxLength": 1}]}, "a", "ab", []),
        ({"oneOf": [{"enum": ["a", "b"]}, {"enum": ["b", "d"]}]}, "a", "c", ["oneOf"]),
    ],
)
def test_a_keyword_of_a_bare_value_is_held_or_named(allows, form, schema, good, bad, ignored):
    tools = form([tool(a=schema)])
    assert allows(call_text(form, "f", a=good), tools=tools)
    assert not allows(call_text(form, "f", a=bad), tools=tools)
    grammar = answer_grammar(AnswerShape(tools=tools), GrammarCompiler(None).check)
    assert grammar.ignored == [f"tools.properties.a.{keyword}" for keyword in ignored]


def test_gemma_nests_its_own_notation(allows):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    node["properties"]["tags"] = {"type": "array", "items": {"enum": ["x", 1]}, "maxItems": 2}
    schema = {"properties": {"a": {"$ref": "#/$defs/node"}, "b": {}}, "$defs": {"node": node}}
    tools = GemmaFormat([Tool("f", parameters=schema, strict=True)])
    nested = {"next": {"next": {}, "tags": ["x", 1]}}
    assert allows(call_text(GemmaFormat, "f", a=nested, b=[{"k": None}, "y"]), tools=tools)
    for tags in (["y"], [1, 1, 1]):
        assert not allows(call_text(GemmaFormat, "f", a={"next": {"tags": tags}}), tools=tools)


def test_gemma_refuses_an_array_that_no_value_fits(allows):
    schema = {"properties": {"a": {"type": "array", "minItems": 3, "maxItems": 1}}}
    with pytest.raises(GatewayError, match="minItems"):
        allows("", tools=GemmaFormat([Tool("f", parameters=schema, strict=True)]))


def test_an_xml_call_without_its_opener_is_held_too(allows):
    tools = XmlFormat([tool(a={"type": "integer"})])
    for value in (1, "x"):
        call = call_text(XmlFormat, "f", a=value).removeprefix("<tool_call>\n")
        assert allows(f"Hi\n{call}", tools=tools) == (value == 1)
    assert allows("Hi <function=g> there", tools=tools)


def test_llama_may_answer_in_json_but_is_held_once_it_names_a_tool(allows):
    tools = LlamaFormat([tool(a={"type": "integer"})])
    for text in ("Hi", '{"name": "g"}', '{"name": "f", "parameters": {"a": 1}}'):
        assert allows(text, tools=tools)
    assert not allows('{"name": "f", "parameters": {"a": "x"}}', tools=tools)
    assert allows('{"a": 1}', tools=tools, answer_format=AnswerFormat({"type": "object"}))


def test_harmony_holds_its_channels(allows):
    def permits(rest, **shape):
        text = f"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>{rest}"
        return allows(text, thinking=Thinking.POSSIBLE, framing=GPT_OSS.framing, **shape)

    tools = HarmonyFormat([tool(a={"type": "integer"})])
    call = "commentary to=functions.f <|constrain|>json<|message|>"
    assert permits("final<|message|>Hi", tools=tools)
    assert permits(call + '{"a": 1}', tools=tools)
    assert not permits(call + '{"a": "x"}', tools=tools)
    assert not permits("final<|message|>Hi", tools=tools, call_required=True)
    assert not permits(call + '{"a": 1}', forbidden_call=HarmonyFormat.opener)
    assert permits("final<|message|>3", answer_format=NUMBER)
    assert not permits("final<|message|>6", answer_format=NUMBER)


INTEGER = {"type": "integer"}
PART = {"type": "object", "properties": {"count": INTEGER, "sku": INTEGER}, "required": ["sku"]}
KINDS = [
    PART | {"properties": PART["properties"] | {"kind": {"const": n}}, "required": ["sku", "kind"]}
    for n in "ab"
]
# A schema that holds a PART, and how it holds the value.
PLACES = {
    "top": (PART, lambda part: part),
    "object": ({"properties": {"part": PART}}, lambda part: {"part": part}),
    "array": (
        {"properties": {"parts": {"type": "array", "items": {"properties": {"part": PART}}}}},
        lambda part: {"parts": [{"part": part}] * 2},
    ),
    "reference": (
        {"properties": {"part": {"anyOf": [{"$ref": "#/$defs/p"}, {"type": "null"}]}}}
        | {"$defs": {"p": PART}},
        lambda part: {"part": part},
    ),
    "allOf": (
        {"properties": {"part": {"allOf": [PART, {"properties": {"sku": {"minimum": 0}}}]}}},
        lambda part: {"part": part},
    ),
    "tuple": (
        {"properties": {"pair": {"type": "array", "prefixItems": [INTEGER, PART], "items": False}}},
        lambda part: {"pair": [1, part]},
    ),
    "two references": (
        {"properties": {"part": {"allOf": [{"$ref": "#/$defs/p"}, {"$ref": "#/$defs/q"}]}}}
        | {"$defs": {"p": PART | {"required": []}, "q": {"required": ["sku"]}}},
        lambda part: {"part": part},
    ),
    "beside a forbidden one": (
        PART | {"properties": PART["properties"] | {"never": False}},
        lambda part: part,
    ),
    "oneOf": (
        {"properties": {"part": {"oneOf": KINDS}}},
        lambda part: {"part": part | {"kind": "b"}},
    ),
}


@FORMATS
@pytest.mark.parametrize("place", PLACES)
def test_arguments_come_in_any_order_unless_the_tool_is_strict(allows, form, place):
    def permits(part, *, strict=False, change=lambda text: text):
        tools = form([Tool("f", parameters=schema, strict=strict)])
        return allows(change(call_text(form, "f", **hold(part))), tools=tools, call_required=True)

    schema, hold = PLACES[place]
    assert permits({"sku": 1, "count": 2})
    assert permits({"count": 2, "sku": 1})
    assert permits({"sku": 1})
    assert not permits({"count": 2})
    assert not permits({"sku": 1, "again": 2}, change=lambda text: text.replace("again", "sku"))
    assert permits({"count": 2, "sku": 1}, strict=True)
    assert permits({"sku": 1}, strict=True)
    assert not permits({"sku": 1, "count": 2}, strict=True)


@FORMATS
def test_a_tool_of_many_parameters_takes_them_in_any_order(allows, form):
    schema = {"properties": {f"p{n}": INTEGER for n in range(80)}, "required": ["p79"]}
    shape = {"tools": form([Tool("f", parameters=schema)]), "call_required": True}
    assert allows(call_text(form, "f", p79=1, p70=1, p0=1), **shape)
    assert not allows(call_text(form, "f", p70=1, p0=1), **shape)
