"""A request as a template's variables. Only the template can write a marker; text stays text."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from gateway.chat.dialect import Dialect
from gateway.chat.quoting import IMAGE, Quote
from gateway.errors import GatewayError
from gateway.neutral.requests import Message, Tool


class History:
    def __init__(self, dialect: Dialect, quote: Quote) -> None:
        """Every text that a client chose goes through `quote`, and no other does."""
        self._dialect = dialect
        self._quote = quote

    def messages(self, messages: list[Message]) -> list[dict[str, Any]]:
        instructions = [message for message in messages if message.role == "system"]
        late = any(message.role == "system" for message in messages[1:])
        if late and not self._dialect.takes_late_system:  # it would refuse them, or drop them
            merged = Message("system", "\n\n".join(message.content for message in instructions))
            messages = [merged, *(message for message in messages if message.role != "system")]
        return [self._message(message) for message in messages]

    def tools(self, tools: list[Tool]) -> list[dict[str, Any]]:
        described = []
        for tool in tools:
            fields = {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
            }
            function = {
                key: self._quoted(value) for key, value in fields.items() if value is not None
            }
            described.append({"type": "function", "function": function})
        return described

    def arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._quoted(value) for name, value in arguments.items()}

    def _quoted(self, value: Any) -> Any:
        match value:
            case str():
                return self._quote(value, False)
            case list():
                return [self._quoted(item) for item in value]
            case dict():
                return {self._quoted(key): self._quoted(item) for key, item in value.items()}
        return value

    def _message(self, message: Message) -> dict[str, Any]:
        if (message.tool_calls or message.role == "tool") and not self._dialect.tool_format:
            raise no_tools(message.param)
        calls = []
        for call in message.tool_calls:
            function = {"name": self._quoted(call.name), "arguments": self._quoted(call.arguments)}
            calls.append({"id": self._quoted(call.id), "type": "function", "function": function})
        optional = {
            "name": self._quoted(message.name),
            "reasoning_content": self._quoted(message.reasoning),
            "tool_calls": calls,
            "tool_call_id": self._quoted(message.tool_call_id),
        }
        edges = [0, *(image.offset for image in message.images), len(message.content)]
        text = IMAGE.join(message.content[start:end] for start, end in pairwise(edges))
        return {
            "role": message.role,
            "content": self._quote(text, message.role == "assistant"),
            **{key: value for key, value in optional.items() if value},
        }


def no_tools(param: str) -> GatewayError:
    message = f"{param}: This model's chat template has no tool calls in a format that is known."
    return GatewayError(message, param=param, code="unsupported_parameter")
