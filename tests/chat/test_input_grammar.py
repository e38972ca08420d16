"""A custom tool's grammar, against Lark's own parser and through each format's grammar."""

import json
import re

import lark
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.api.openai.wire.custom_tools import _InputReader
from gateway.chat.output.schemas import Unenforceable
from gateway.chat.tools.input_grammar import input_pattern

GRAMMARS = [
    'start: line+ "END" LF?\nline: ("+" | "-") /(.+)/? LF -> change\n%import common.LF',
    'start: term (("+" | "*") term)*\nterm: INT | "(" start ")"\n'
    '%import common (INT, WS)\n%ignore " "',
    'start: "a.b"i~1..2 ["\\"q\\""] /x\\/y/ CNAME\n%import common.CNAME',
]


def as_python(pattern):
    return re.sub(r"\\x\{(\w+)\}", lambda code: re.escape(chr(int(code[1], 16))), pattern)


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_every_match_is_a_sentence_of_the_grammar(grammar):
    parser = lark.Lark(grammar, lexer="dynamic_complete")
    pattern = re.compile(as_python(input_pattern("lark", grammar)), re.ASCII)
    for text in [
        "+a\n-\nEND\n",
        "END",
        "(1 + 2)*3",
        "((4))",
        "(1",
        'A.Ba.b"q"x/y_z',
        "aXbx/yz",
        "",
    ]:
        try:
            is_sentence = bool(parser.parse(text))
        except lark.LarkError:
            is_sentence = False
        assert bool(pattern.fullmatch(text)) == is_sentence, text


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ("start: (", "not Lark"),
        ('start: "a" start', "no sentence"),
        ("start: A\n%import .secrets.A", "imports"),
        ("start: A\n%import common.python.A", "imports"),
        ('other: "a"', "start"),
        (
            "start: r0\n" + "".join(f"r{n}: r{n + 1} r{n + 1}\n" for n in range(40)) + 'r40: "a"',
            "unrolls",
        ),
    ],
)
def test_what_cannot_be_enforced_is_named(grammar, cause):
    with pytest.raises(Unenforceable, match=cause):
        input_pattern("lark", grammar)


@given(st.text(), st.booleans(), st.integers(1, 7))
def test_the_input_comes_out_whole_from_pieces_of_any_size(text, as_ascii, size):
    arguments, reader = json.dumps({"input": text}, ensure_ascii=as_ascii), _InputReader()
    pieces = [arguments[start : start + size] for start in range(0, len(arguments), size)]
    assert "".join(map(reader.read, pieces)) == text


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("start: " + "d " * 4000 + "\nd: " + "c " * 24 + '\nc: "' + "x" * 8000 + '"', "unrolls"),
        (
            "start: T0\n" + "".join(f"T{n}: T{n + 1} T{n + 1}\n" for n in range(17)) + 'T17: "a"',
            "unrolls",
        ),
        ("%import common." + " " * 16000 + "!", "imports"),
        ('start: "".."a"', "range"),
    ],
    ids=["wide", "deep", "import", "range"],
)
def test_a_small_grammar_cannot_ask_for_much_work(definition, cause):
    with pytest.raises(Unenforceable, match=cause):
        input_pattern("lark", definition)
