"""The grammar that holds an answer to its shape."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from gateway.chat.formats import format_rule
from gateway.chat.lark import ANY_TEXT, Check, literal, text_without
from gateway.chat.relaxing import relaxed
from gateway.chat.schemas import Unenforceable
from gateway.chat.shape import CALL, END_THINK, THINK, AnswerShape, Thinking
from gateway.chat.tools.format import ToolFormat
from gateway.errors import GatewayError, invalid
from gateway.neutral.requests import AnswerFormat, Schema, Tool

MOST_IGNORED = 64  # every chunk repeats them


@dataclass(frozen=True)
class Grammar:
    lark: str | None
    """None if any text will do."""
    ignored: list[str]
    """The keywords of schemas that it does not hold, as field paths."""


def answer_grammar(shape: AnswerShape, check: Check) -> Grammar:
    ignored: list[str] = []
    lark = _lark(shape, check, ignored)
    return Grammar(lark, ignored if len(ignored) <= MOST_IGNORED else ["tools"])


def _lark(shape: AnswerShape, check: Check, ignored: list[str]) -> str | None:
    if not (shape.tools or shape.answer_format or shape.call_forbidden):
        return None
    rules, answers = [f"TEXT: {ANY_TEXT}"], []
    free = not (shape.answer_format or shape.call_required)
    if shape.answer_format:
        rules.append(_value_rule(shape.answer_format, check, ignored))
        answers += [] if shape.call_required else ["value"]
    if shape.tools:
        tools = {f"tool{index}": tool for index, tool in enumerate(shape.tools.by_name.values())}
        rules += [
            _tool_rules(shape.tools, rule, tool, check, ignored) for rule, tool in tools.items()
        ]
        rules.append(f"call: {' | '.join(tools)}")
        if free:
            rules.append(f"before_call[lazy]: TEXT {literal(CALL)}")
            answers.append(
                "(before_call call)* TEXT" if shape.parallel_calls else "TEXT | before_call call"
            )
        else:
            more = f' ("\\n" {literal(CALL)} call)*' if shape.parallel_calls else ""
            answers.append(f"{literal(CALL)} call{more}")
    elif free:
        return f"start: TEXT\nTEXT: {text_without(CALL)}"
    rules.append(f"answer: {' | '.join(answers)}")
    return "\n".join([*_start(shape, free=free), *rules])


def _start(shape: AnswerShape, *, free: bool) -> list[str]:
    thought = "thought answer" if free else r"thought /\n\n?/? answer"
    if shape.thinking is Thinking.OPEN:
        # A call in a block that never closes is outside the grammar, so a strict one must close.
        lax = free and shape.tools and not any(t.strict for t in shape.tools.by_name.values())
        start = f"start: {thought} | TEXT" if lax else f"start: {thought}"
        return [start, f"thought[lazy]: TEXT {literal(END_THINK)}"]
    if shape.thinking is Thinking.POSSIBLE and not free:
        block = f"thought[lazy]: {literal(THINK)} TEXT {literal(END_THINK)}"
        return [f"start: {thought} | answer", block]
    return ["start: answer"]


def _value_rule(wanted: AnswerFormat, check: Check, ignored: list[str]) -> str:
    def rules(schema: Schema) -> str:
        return _checked(
            "value", f"value: {format_rule(replace(wanted, schema=schema), check)}", check
        )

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
        return rules(tool.parameters or {})
    except Unenforceable as error:
        if tool.strict:
            raise _refusal(tool.param, str(error)) from None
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

    rest, left_out = relaxed(schema, holds, path)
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
