"""A conversation as a list of items, and as the messages of a chat."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationInfo, field_validator

from gateway.api.core.bodies import Name
from gateway.api.core.parts import HistoryPart
from gateway.api.core.tools import FunctionName, check_arguments, is_whole, read_arguments
from gateway.api.openai.wire.content import Content, read_content
from gateway.errors import invalid, required, unsupported
from gateway.neutral.requests import Message, ToolCall

MAX_ITEMS = 8192
_TELLTALES = {
    "role": "message",
    "output": "function_call_output",
    "name": "function_call",
    "summary": "reasoning",
    "id": "item_reference",
}
_FIELDS = (
    "role",
    "content",
    "summary",
    "call_id",
    "namespace",
    "name",
    "arguments",
    "input",
    "output",
)
_READ_FIELDS = {
    "message": ("role", "content", "name"),
    "reasoning": ("content", "summary"),
    "function_call": ("call_id", "namespace", "name", "arguments"),
    "function_call_output": ("call_id", "name", "output"),
    "custom_tool_call": ("call_id", "namespace", "name", "input"),
    "custom_tool_call_output": ("call_id", "name", "output"),
    "item_reference": (),
}
_FUNCTION_NAME: TypeAdapter[str] = TypeAdapter(FunctionName)
# The calls and results of tools that are not functions, in a conversation that began elsewhere.
HOSTED_ITEM = re.compile(r"(?!function_call|custom_tool_call)\w+_call(_output)?|mcp_\w+")


class Item(HistoryPart):
    type: Name | None = None
    id: Name | None = None
    status: Name | None = None
    role: Literal["user", "assistant", "system", "developer"] | None = None
    content: Content | None = None
    summary: Content | None = None
    call_id: Name | None = None
    namespace: FunctionName | None = None
    name: Name | None = None
    arguments: Any = None
    input: Any = None
    output: Content | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str, info: ValidationInfo) -> str:
        """Validate a function's name. A speaker's name may be any text."""
        return name if info.data.get("role") else _FUNCTION_NAME.validate_python(name)

    @property
    def kind(self) -> str:
        """The item's type, inferred from its fields if the client left out `type`."""
        told = (kind for field, kind in _TELLTALES.items() if getattr(self, field) is not None)
        return self.type or next(told, "message")

    def unread_fields(self) -> Sequence[str]:
        if (read := _READ_FIELDS.get(self.kind)) is None:
            return ()
        unread = [
            *self.unread,
            *(name for name in _FIELDS if name not in read and getattr(self, name)),
        ]
        if self.kind == "reasoning" and self.content and self.summary:
            texts = [[part.text for part in parts] for parts in (self.content, self.summary)]
            unread += ["summary"] if texts[0] != texts[1] else []
        return unread


def _as_items(value: Any) -> Any:
    if value == "":
        raise ValueError("Input should not be empty")
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


Items = Annotated[
    list[Item],
    Field(max_length=MAX_ITEMS, fail_fast=True),
    BeforeValidator(_as_items, json_schema_input_type=str | list[Item]),
]


class PlacedItem(NamedTuple):
    item: Item
    param: str
    """The request field that an error about the item should name."""
    position: int | None = None
    """The item's index in `input`. An earlier response's items have none."""


def qualified(namespace: str | None, name: str) -> str:
    """Return a function's name as the model sees it."""
    return f"{namespace}.{name}" if namespace else name


def to_messages(items: list[PlacedItem]) -> list[Message]:
    """Convert items to messages. Consecutive reasoning, text and calls become one turn."""
    check_arguments((each.item.arguments for each in items), "input")
    messages: list[Message] = []
    for item, param, position in _without_cut_calls(items):
        if HOSTED_ITEM.fullmatch(item.kind) and item is not items[-1].item:
            continue
        new = replace(_message(item, param), index=position)
        if new.reasoning and position is not None:
            new = replace(new, reasoning_param=param)
        last = messages[-1] if messages else None
        if not (last and last.role == new.role == "assistant") or item.kind == "reasoning":
            messages.append(new)
        elif new.tool_calls:
            last.tool_calls.extend(new.tool_calls)
        elif last.content or new.name:
            messages.append(new)
        else:
            messages[-1] = replace(last, content=new.content, images=new.images)
    return [m for m in messages if m.role != "assistant" or m.characters or m.images]


def _without_cut_calls(items: list[PlacedItem]) -> Iterator[PlacedItem]:
    """Skip the calls that were cut off and so never made, unless a result answers them."""
    answered = {each.item.call_id for each in items if each.item.kind.endswith("_output")}
    for placed in items:
        item = placed.item
        if item.kind not in ("function_call", "custom_tool_call") or item.status != "incomplete":
            yield placed
        elif item.call_id in answered:
            arguments = item.arguments if is_whole(item.arguments) else None
            yield placed._replace(item=item.model_copy(update={"arguments": arguments}))


def _message(item: Item, param: str) -> Message:
    match item.kind:
        case "message":
            role: Any = (
                "system" if item.role == "developer" else required(item.role, f"{param}.role")
            )
            parts = required(item.content, f"{param}.content")
            text, images, spans = read_content(parts, role, f"{param}.content")
            return Message(role, text, item.name, images=images, parts=spans, param=param)
        case "reasoning":
            text = read_content(
                item.content or item.summary or [], "system", f"{param}.content"
            ).text
            return Message("assistant", "", reasoning=text or None, param=param)
        case "function_call":
            arguments = read_arguments(item.arguments, f"{param}.arguments")
            name = qualified(item.namespace, required(item.name, f"{param}.name"))
            call = ToolCall(item.call_id or "", name, arguments)
            return Message("assistant", "", tool_calls=[call], param=param)
        case "custom_tool_call":
            name = qualified(item.namespace, required(item.name, f"{param}.name"))
            if not isinstance(text := required(item.input, f"{param}.input"), str):
                raise invalid(f"{param}.input", "Input should be a string")
            call = ToolCall(item.call_id or "", name, {"input": text})
            return Message("assistant", "", tool_calls=[call], param=param)
        case "function_call_output" | "custom_tool_call_output":
            parts = required(item.output, f"{param}.output")
            text, images, _ = read_content(parts, "tool", f"{param}.output")
            return Message(
                "tool", text, item.name, tool_call_id=item.call_id, images=images, param=param
            )
    raise unsupported(f"{param}.type", f"An item of type {item.kind!r}")
