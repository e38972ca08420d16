"""Random walks through the grammars of random schemas. Whatever can finish must validate."""

import json

import jsonschema
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway import GatewayError
from gateway.chat.families.gemma4 import QUOTE, GemmaFormat
from gateway.chat.families.glm import GlmFormat
from gateway.chat.families.qwen import JsonFormat
from gateway.chat.families.qwen_xml import XmlFormat
from gateway.chat.output.answer import Answer
from gateway.chat.output.grammar import answer_grammar
from gateway.chat.output.shape import AnswerShape
from gateway.neutral.requests import Tool
from gateway.sampling.constraint import GrammarCompiler


def having(kind, **keywords):
    return st.fixed_dictionaries({"type": kind}, optional=keywords)


CLOSERS = {
    JsonFormat: '"',
    XmlFormat: "\n</parameter>\n",
    GlmFormat: "</arg_value>",
    GemmaFormat: QUOTE,
}
BOUNDS = st.sampled_from(
    [0, 1, -1, 2, 10, 0.5, -0.5, 1.5, -1.5, 0.05, 0.25, 9.99, 100, 2**53 + 1, 2**63 - 1, -(2**63)]
)
SIZES = st.integers(0, 3)
PATTERNS = ["^a+$", "b", "^a|b$", "(^a$)|(^b$)", "(?i)^ab$", r"^\d{2}$", "^[^a]", "[$]$"]
VALUES = st.sampled_from(["a", "None", "1", 'a"\n', 1, 2.5, 2**60 + 1, True, None, [1], {"a": 1}])
LEAVES = st.one_of(
    having(
        st.sampled_from(["integer", "number", ["number", "null"]]),
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], BOUNDS),
    ),
    having(
        st.sampled_from(["string", ["string", "null"], ["string", "integer"]]),
        minLength=SIZES,
        maxLength=SIZES,
        pattern=st.sampled_from(PATTERNS),
        example=VALUES,
    ),
    st.fixed_dictionaries({"enum": st.lists(VALUES, min_size=1, max_size=3)}),
)


def objects(inner, **keywords):
    names = st.sampled_from(["a", "b", "enum"])
    return having(
        st.just("object"),
        properties=st.dictionaries(names, inner),
        required=st.lists(names, unique=True),
        additionalProperties=st.booleans() | inner,
        **keywords,
    )


SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        having(
            st.just("array"),
            items=inner | st.just(False),
            prefixItems=st.lists(inner, min_size=1, max_size=2),
            minItems=SIZES,
            maxItems=SIZES,
        ),
        objects(inner, minProperties=SIZES, patternProperties=st.just({"^c$": {"const": 1}})),
        st.dictionaries(
            st.sampled_from(["anyOf", "allOf"]), st.lists(inner, min_size=1, max_size=2), min_size=1
        ),
    ),
    max_leaves=3,
)


def required(schema):
    return {"properties": {"a": schema}, "required": ["a"]}


@pytest.fixture(scope="module")
def compiler(vocabulary):
    return GrammarCompiler(vocabulary.grammar_tokenizer)


@pytest.fixture(scope="module")
def walk(vocabulary):
    """Single bytes only, and those that close a value are favoured."""
    pieces = [vocabulary.piece(token) for token in range(vocabulary.size)]
    odds = np.array([0 if len(piece) == 1 else -99 for piece in pieces], np.float32)
    odds += [3 * (piece in (b'"', b"}", b"]", b"\n", b"0", b"9")) for piece in pieces]

    def arguments(shape, constraint, random):
        answer, closing = Answer(shape, []), []
        for _ in range(200):
            if constraint.complete:
                return "".join(call.arguments for call in answer.take().calls)
            logits = constraint.masked(odds + random.gumbel(size=len(odds)).astype(np.float32))
            if not closing and random.random() < 0.3:
                closing = vocabulary.encode(CLOSERS[type(shape.tools)])
            closing = closing if closing and np.isfinite(logits[closing[0]]) else []
            token = closing.pop(0) if closing else int(logits.argmax())
            constraint.accept(token)
            answer.push(pieces[token])
        return None

    return arguments


@pytest.mark.parametrize("form", CLOSERS)
@settings(max_examples=60)
@given(schema=SCHEMAS.map(required) | objects(LEAVES), strict=st.booleans())
@example(schema=required({"type": "number", "exclusiveMinimum": 0, "maximum": 0.5}), strict=True)
@example(schema=required({"type": "string", "pattern": "(^a$)|(^b$)"}), strict=True)
@example(schema=required({"type": "integer", "enum": [2**60 + 1]}) | {"required": []}, strict=True)
def test_a_call_that_finishes_validates_unless_a_keyword_is_named(
    compiler, walk, form, schema, strict
):
    tools = form([Tool("f", parameters=schema, strict=strict)])
    shape = AnswerShape(tools=tools, call_required=True, parallel_calls=False)
    try:
        grammar = answer_grammar(shape, compiler.check)
        start = compiler.compile(grammar.lark, "tools")
    except GatewayError:
        assert strict
        return
    if grammar.ignored:
        return
    random = np.random.default_rng(0)
    for _ in range(8):
        if arguments := walk(shape, start.copy(), random):
            jsonschema.validate(json.loads(arguments), schema)
