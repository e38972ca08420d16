"""The Lark that holds an answer's text to a schema, a regex, a list of choices or a grammar."""

import re

from llguidance.gbnf_to_lark import gbnf_to_lark

from gateway.chat.output.lark import Check, json_value, literal, matching
from gateway.chat.output.schemas import Unenforceable
from gateway.neutral.requests import AnswerFormat

MAX_GBNF_RULES = 500  # the converter takes quadratic time over them


def format_rule(wanted: AnswerFormat, check: Check) -> str:
    """The body of one rule. It may raise Unenforceable."""
    if wanted.choices is not None:
        return f"%lark {{\nstart: WHOLE\nWHOLE: {' | '.join(map(literal, wanted.choices))}\n}}"
    if wanted.regex is not None:
        return f"%lark {{\nstart: WHOLE\nWHOLE: {matching(wanted.regex)}\n}}"
    if wanted.gbnf is not None:
        return f"%lark {{\n{_from_gbnf(wanted.gbnf, check)}\n}}"
    return json_value(wanted.schema)


def _from_gbnf(gbnf: str, check: Check) -> str:
    if gbnf.count("::=") > MAX_GBNF_RULES:
        raise Unenforceable(f"it has more than the limit of {MAX_GBNF_RULES} rules")
    try:
        lark = gbnf_to_lark(gbnf)
    except Exception as error:  # the converter raises plain ones
        raise Unenforceable(f"it is not GBNF: {str(error)[:200]}") from None
    # A lexer never gives back what it has read, so `[a-z]+ "s"` must not be two lexemes.
    as_one_lexeme = re.sub(r"(?m)^start:", "start: _WHOLE_\n_WHOLE_:", lark)
    return lark if check(as_one_lexeme) else as_one_lexeme
