"""The grammar that holds an answer to its shape."""

from gateway.chat.lark import ANY_TEXT, Check, json_value, literal, text_without
from gateway.chat.schemas import Unenforceable
from gateway.chat.shape import CALL, END_THINK, THINK, AnswerShape, Thinking
from gateway.chat.tools.format import ToolFormat
from gateway.errors import GatewayError
from gateway.neutral.requests import Tool


def answer_grammar(shape: AnswerShape, check: Check) -> str | None:
    """Lark, or None if any text will do."""
    if not (shape.tools or shape.answer_format or shape.call_forbidden):
        return None
    rules, answers = [f"TEXT: {ANY_TEXT}"], []
    free = not (shape.answer_format or shape.call_required)
    if shape.answer_format:
        try:
            rules.append(
                _checked("value", f"value: {json_value(shape.answer_format.schema)}", check)
            )
        except Unenforceable as error:
            raise _refusal(shape.answer_format.param, str(error)) from None
        answers += [] if shape.call_required else ["value"]
    if shape.tools:
        tools = {f"tool{index}": tool for index, tool in enumerate(shape.tools.by_name.values())}
        rules += [_tool_rules(shape.tools, rule, tool, check) for rule, tool in tools.items()]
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


def _tool_rules(tools: ToolFormat, rule: str, tool: Tool, check: Check) -> str:
    try:
        return _checked(rule, tools.rules(rule, tool, check), check)
    except Unenforceable as error:
        if tool.strict:
            raise _refusal(tool.param, str(error)) from None
    return tools.rules(rule, Tool(tool.name, parameters={"additionalProperties": True}), check)


def _checked(rule: str, rules: str, check: Check) -> str:
    if cause := check(f"start: {rule}\n{rules}"):
        raise Unenforceable(cause)
    return rules


def _refusal(param: str, cause: str) -> GatewayError:
    if "regex" in cause.lower() and "pattern" not in cause:
        cause = f"pattern: {cause}"
    message = f"{param}: This schema cannot be enforced: {cause}"
    return GatewayError(message, param=param, code="invalid_json_schema")
