"""Functions, the calls made to them, and schemas."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Annotated, Any

from pydantic import AfterValidator, Field
from pydantic_core import from_json

from gateway.api.core.transport.census import Census
from gateway.errors import GatewayError, invalid
from gateway.fairness.executor import run_to_end
from gateway.neutral.requests import Message, Schema, Tool, ToolCall

MAX_TOOLS, MAX_GRAMMARS = 512, 16
MAX_SCHEMA_BYTES = 2**20

# A name is written unquoted into the prompt's markup.
FunctionName = Annotated[str, Field(pattern=r"^[\w.:/-]+$", max_length=256)]


def _finite(value: dict[str, Any]) -> dict[str, Any]:
    json.dumps(value, allow_nan=False)
    return value


JsonObject = Annotated[dict[str, Any], AfterValidator(_finite)]


def checked_tool(
    name: str, description: str | None, parameters: Schema | None, strict: bool, param: str
) -> Tool:
    if parameters and parameters.get("type", "object") not in ("object", ["object"]):
        raise invalid(param, "Its type should be object")
    return Tool(name, description, parameters, strict, param)


def tool_fields(
    tools: list[Tool], mode: str, named: list[str] | None, *, parallel: bool
) -> dict[str, Any]:
    """Check the tools and return ChatRequest arguments. Only `named` ones may be called."""
    counts = Counter(tool.name for tool in tools)
    if len(tools) > MAX_TOOLS:
        raise invalid("tools", f"There are more than the limit of {MAX_TOOLS}")
    if sum(bool(tool.grammar) for tool in tools) > MAX_GRAMMARS:
        raise invalid("tools", f"More than the limit of {MAX_GRAMMARS} have a grammar")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise invalid("tools", f"More than one is named {repeated[0]!r}")
    if unknown := [name for name in named or [] if name not in counts]:
        raise invalid("tool_choice", f"No tool is named {unknown[0]!r}")
    if mode == "required" and (not tools or named == []):
        raise invalid("tool_choice", "A call is required, and there is no function to call")
    check_schemas([tool.parameters or {} for tool in tools], "tools")
    return {
        "tools": tools,
        "tool_choice": "none" if named == [] else mode,
        "allowed_tools": named,
        "parallel_tool_calls": parallel,
    }


def check_arguments(arguments: Iterable[Any], param: str) -> None:
    """Apply a body's limits to arguments sent as strings, whose JSON was not yet counted."""
    census = Census()
    for each in arguments:
        if isinstance(each, str):
            run_to_end(census.add(each.encode()))
    if limit := census.passed_limit:
        raise invalid(param, f"The arguments of its calls are over the limit of {limit} in all")


def read_arguments(arguments: Any, param: str) -> dict[str, Any]:
    """Parse an earlier call's arguments. OpenAI's clients send a string; templates need a dict."""
    try:
        if isinstance(arguments, str):
            arguments = from_json(arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise invalid(param, f"It is not valid JSON: {error}") from error
    if not isinstance(arguments, dict | None):
        raise invalid(param, "It should be a JSON object")
    return arguments or {}


def is_whole(arguments: Any) -> bool:
    try:
        read_arguments(arguments, "arguments")
    except GatewayError:
        return False
    return True


def is_cut_off(arguments: Any) -> bool:
    """Return whether the arguments are an unfinished object, as when tokens ran out."""
    try:
        if isinstance(arguments, str):
            from_json(arguments.strip() or "{}")
    except ValueError as error:
        return arguments.lstrip().startswith("{") and str(error).startswith("EOF while parsing")
    return False


def results_in_call_order(messages: list[Message]) -> list[Message]:
    """Sort tool results into their calls' order: templates print no ids to match them by."""
    _check_call_ids(messages)
    ordered: list[Message] = []
    for is_result, run in groupby(messages, lambda message: message.role == "tool"):
        calls = ordered[-1].tool_calls if is_result and ordered else []
        ordered += _in_order_of(calls, run)
    return ordered


def _in_order_of(calls: Sequence[ToolCall], results: Iterable[Message]) -> list[Message]:
    """A result with no id, as Ollama's clients send it, answers its tool's first open call."""
    by_id: dict[str | None, int] = {call.id: place for place, call in enumerate(calls) if call.id}
    by_name: dict[str | None, deque[int]] = defaultdict(deque)
    for place, call in enumerate(calls):
        by_name[call.name].append(place)

    def place_of(result: Message) -> int:
        if result.tool_call_id in by_id:
            return by_id[result.tool_call_id]
        return by_name[result.name].popleft() if by_name[result.name] else len(calls)

    return sorted(results, key=place_of)


def _check_call_ids(messages: list[Message]) -> None:
    """Refuse a result whose id matches no earlier call.

    Calls with no ids, and a trimmed history that begins with a result, are unambiguous and pass.
    """
    known: set[str] = set()
    for message in messages:
        known.update(call.id for call in message.tool_calls)
        named = message.tool_call_id if message.role == "tool" else None
        if named and known and known.isdisjoint((named, "")):
            raise invalid(message.param, f"It answers {named!r}, but no earlier call has that id")


def check_schemas(schemas: list[Schema], param: str) -> None:
    if len(json.dumps(schemas, ensure_ascii=False).encode()) > MAX_SCHEMA_BYTES:
        raise invalid(param, f"The JSON schema is over the limit of {MAX_SCHEMA_BYTES:,} bytes")
