"""The grammar that holds an answer to its shape."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from llguidance.gbnf_to_lark import gbnf_to_lark
from msgspec.structs import replace

from gateway.chat.output.lark import ANY_TEXT, Check, json_value, literal, matching, text_without
from gateway.chat.output.relaxing import relaxed
from gateway.chat.output.schemas import Unenforceable, rewritten
from gateway.chat.output.shape import AnswerShape, Thinking
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.input_grammar import input_pattern
from gateway.errors import GatewayError, invalid
from gateway.neutral.events import MOST_IGNORED
from gateway.neutral.requests import AnswerFormat, Schema, Tool

MAX_GBNF_RULES = 500  # the converter takes quadratic time over them


def format_rule(wanted: AnswerFormat, check: Check) -> str:
    """Return the body of the Lark rule for an answer format, or raise Unenforceable."""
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


@dataclass(frozen=True)
class Grammar:
    lark: str | None
    """None if any text will do."""
    ignored: list[str]
    """The schema keywords that the grammar does not enforce, as field paths."""


def answer_grammar(shape: AnswerShape, check: Check) -> Grammar:
    ignored: list[str] = []
    lark = _lark(shape, check, ignored)
    return Grammar(lark, ignored if len(ignored) <= MOST_IGNORED else ["tools[*].parameters"])


def _lark(shape: AnswerShape, check: Check, ignored: list[str]) -> str | None:
    tools = shape.tools
    if not (tools or shape.answer_format or shape.forbidden_call):
        return None
    rules = [f"TEXT: {ANY_TEXT}"]
    if shape.answer_format:
        rules.append(_value_rule(shape.answer_format, check, ignored))
    named: dict[str, Tool] = {}
    if tools:
        named = {f"tool{i}": tool for i, tool in enumerate(tools.by_name.values())}
        rules += [_tool_rules(tools, rule, tool, check, ignored) for rule, tool in named.items()]
        rules.append(f"call: {' | '.join(named)}")
    if shape.framing:
        return "\n".join([*shape.framing.rules(shape), *rules])
    if not shape.is_free:
        answers = ["value"] if shape.answer_format and not shape.call_required else []
        if tools:
            calls = tools.only_calls(parallel=shape.parallel_calls, required=shape.call_required)
            answers.append(calls)
        rules.append(f"answer: {' | '.join(answers)}")
    elif tools:
        rules += tools.free_rules(named, parallel=shape.parallel_calls)
    else:
        return f"start: TEXT\nTEXT: {text_without(shape.forbidden_call or '')}"
    return "\n".join([*_start(shape), *rules])


def _start(shape: AnswerShape) -> list[str]:
    if shape.thinking not in (Thinking.OPEN, Thinking.POSSIBLE):
        return ["start: answer"]
    free, tags = shape.is_free, shape.tags
    in_block = "thought answer" if free else r"thought /\n\n?/? answer"
    # A call in a block that never closes is outside the grammar, so a strict one must close.
    if free and shape.tools and not any(tool.strict for tool in shape.tools.by_name.values()):
        in_block += " | TEXT"
    thought = f"thought[lazy]: TEXT {literal(tags.end)}"
    if shape.thinking is Thinking.OPEN:
        return [f"start: {in_block}", thought]
    space = r"/\s*/" if free else f"{literal(tags.opening.partition(tags.start)[0])}?"
    # Being lazy, the tag wins over free text. So no call is held inside a thought.
    opening = f"opening[lazy]: {space} {literal(tags.start)}"
    return [f"start: opening ({in_block}) | answer", opening, thought]


def _value_rule(wanted: AnswerFormat, check: Check, ignored: list[str]) -> str:
    def rules(schema: Schema) -> str:
        body = format_rule(replace(wanted, schema=schema), check)
        return _checked("value", f"value: {body}", check)

    try:
        return rules(wanted.schema)
    except Unenforceable as error:
        if wanted.strict:
            raise _refusal(wanted.param, str(error), is_schema=wanted.is_schema) from None
    return _relaxed_rules(wanted.schema, rules, wanted.schema_path, ignored)


def _tool_rules(tools: ToolFormat, rule: str, tool: Tool, check: Check, ignored: list[str]) -> str:
    def rules(schema: Schema) -> str:
        return _checked(rule, tools.rules(rule, replace(tool, parameters=schema), check), check)

    try:
        if tool.grammar:
            held = {"input": {"type": "string", "pattern": input_pattern(*tool.grammar)}}
            return rules({**(tool.parameters or {}), "properties": held})
        return rules(tool.parameters or {})
    except Unenforceable as error:
        if tool.strict:
            raise _refusal(tool.param, str(error), is_schema=not tool.is_custom) from None
    return _relaxed_rules(tool.parameters or {}, rules, tool.param, ignored)


def _relaxed_rules(
    schema: Schema, rules: Callable[[Schema], str], path: str, ignored: list[str]
) -> str:
    def holds(candidate: Schema) -> bool:
        try:
            rules(candidate)
        except Unenforceable:
            return False
        return True

    # Keywords are tried in their order, and what bare text can hold depends on its type.
    typed_first = rewritten(schema, lambda part: {"type": 0} | part if "type" in part else part)
    rest, left_out = relaxed(typed_first, holds, path)
    ignored += left_out
    return rules(rest)


def _checked(rule: str, rules: str, check: Check) -> str:
    if cause := check(f"start: {rule}\n{rules}"):
        raise Unenforceable(cause)
    return rules


def _refusal(param: str, cause: str, *, is_schema: bool = True) -> GatewayError:
    if not is_schema:
        return invalid(param, f"It cannot be enforced: {cause}")
    if "regex" in cause.lower() and "pattern" not in cause:
        cause = f"pattern: {cause}"
    message = f"{param}: This schema cannot be enforced: {cause}"
    return GatewayError(message, param=param, code="invalid_json_schema")
