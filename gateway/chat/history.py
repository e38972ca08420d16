"""A request as a template's variables. Only the template can write a marker; text stays text."""

from itertools import pairwise
from typing import Any

from gateway.chat.dialect import Dialect
from gateway.chat.vocabulary import Vocabulary
from gateway.errors import GatewayError
from gateway.neutral.requests import Message, Tool

# Lone surrogates, which no valid text holds.
CUT = "\udfff"
"""Put inside each typed marker. The prompt is cut there, so the tokenizer never sees it whole."""
IMAGE = "\udffe"


class History:
    def __init__(self, dialect: Dialect, vocabulary: Vocabulary) -> None:
        self._dialect = dialect
        self._vocabulary = vocabulary
        self._all_markers = vocabulary.control_markers + vocabulary.text_markers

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
            function = {key: value for key, value in fields.items() if value is not None}
            described.append({"type": "function", "function": self.as_text(function)})
        return described

    def as_text(self, value: Any, markers: list[str] | None = None) -> Any:
        match value:
            case str():
                value = self._vocabulary.normalise(value)
                for marker in self._all_markers if markers is None else markers:
                    while marker in value:
                        value = value.replace(marker, marker[0] + CUT + marker[1:])
                return value
            case list():
                return [self.as_text(item) for item in value]
            case dict():
                return {self.as_text(key): self.as_text(item) for key, item in value.items()}
        return value

    def _message(self, message: Message) -> dict[str, Any]:
        if (message.tool_calls or message.role == "tool") and not self._dialect.tool_format:
            raise no_tools(message.param)
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.tool_calls
        ]
        optional = {
            "name": message.name,
            "reasoning_content": message.reasoning,
            "tool_calls": calls,
            "tool_call_id": message.tool_call_id,
        }
        edges = [0, *(image.offset for image in message.images), len(message.content)]
        text = IMAGE.join(message.content[start:end] for start, end in pairwise(edges))
        # Templates look for the <think> that the model itself wrote in its earlier turns.
        markers = self._vocabulary.control_markers if message.role == "assistant" else None
        return {
            "role": message.role,
            "content": self.as_text(text, markers),
            **self.as_text({key: value for key, value in optional.items() if value}),
        }


def no_tools(param: str) -> GatewayError:
    message = f"{param}: This model's chat template has no tool calls in a format that is known."
    return GatewayError(message, param=param, code="unsupported_parameter")
