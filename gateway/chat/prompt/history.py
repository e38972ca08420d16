"""A request as a template's variables. Only the template can write a marker; text stays text."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from gateway.chat.families.family import Messages
from gateway.chat.families.generic import taught
from gateway.chat.output.schemas import rewritten
from gateway.chat.prompt.dialect import Dialect
from gateway.chat.prompt.quoting import IMAGE, Quote
from gateway.chat.prompt.roles import with_one_system_message
from gateway.neutral.requests import Message, Tool

# These roles' names are put before their text. Not the assistant's: the model would imitate it.
SPEAKERS = ("system", "user")


class History:
    def __init__(self, dialect: Dialect, quote: Quote) -> None:
        """Every text that a client chose goes through `quote`, and no other does."""
        self._dialect = dialect
        self._quote = quote

    def conversation(
        self, messages: list[Message], tools: list[Tool]
    ) -> tuple[Messages, list[dict[str, Any]] | None]:
        """Return the template's `messages` and `tools`."""
        dialect = self._dialect
        turns = [self._message(message) for message in messages]
        if not dialect.roles.late_system:
            turns = with_one_system_message(turns)
        described = self._tools(tools)
        if described and not dialect.has_native_tools:
            turns, described = taught(turns, described), []
        return dialect.arranged(turns, described), described or dialect.no_tools

    def text(self, message: Message) -> str:
        edges = [0, *(image.offset for image in message.images), len(message.content)]
        text = IMAGE.join(message.content[start:end] for start, end in pairwise(edges))
        if message.role in SPEAKERS and message.role not in self._dialect.named_roles:
            text = f"{name}: {text}" if (name := _one_line(message.name)) else text
        return self._quote(text, message.role == "assistant")

    def _tools(self, tools: list[Tool]) -> list[dict[str, Any]]:
        described = []
        for tool in tools:
            parameters = tool.parameters
            for repair in self._dialect.schema_repairs:
                parameters = rewritten(parameters, repair)
            fields = {"name": tool.name, "description": tool.description, "parameters": parameters}
            function = {
                key: self._quoted(value) for key, value in fields.items() if value is not None
            }
            if self._dialect.needs_whole_tools:
                function.setdefault("description", "")
                function["parameters"] = {"properties": {}} | function.get("parameters", {})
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
        calls = []
        for call in message.tool_calls:
            function = {"name": self._quoted(call.name), "arguments": self._quoted(call.arguments)}
            calls.append({"id": self._quoted(call.id), "type": "function", "function": function})
        reasoning = message.reasoning if self._dialect.takes_thoughts else None
        optional = {
            "name": self._quoted(_one_line(message.name)),
            "reasoning_content": self._quoted(reasoning),
            "tool_calls": calls,
            "tool_call_id": self._quoted(message.tool_call_id),
        }
        return {
            "role": message.role,
            "content": self.text(message),
            **{key: value for key, value in optional.items() if value},
        }


def _one_line(name: str | None) -> str:
    return " ".join((name or "").split())
