"""Tools of type `custom`, which take free text. A model sees a function with one string."""

import json
import re
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import Field

from gateway.api.core.answers import Events
from gateway.api.core.bodies import WireModel
from gateway.errors import required
from gateway.neutral.events import CallDelta, Delta
from gateway.neutral.requests import Schema, Tool

MAX_GRAMMAR_CHARACTERS = 16_384
PARAMETERS: Schema = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
}

_OPENING = re.compile(r'\s*\{\s*"input"\s*:\s*"')
_WHOLE_CHARACTERS = re.compile(r'(?i)(?:[^"\\]+|\\[^u]|\\ud[89ab]..\\u....|\\u(?!d[89ab])....)*+')


class InputGrammar(WireModel):
    syntax: Literal["lark", "regex"] | None = None
    definition: Annotated[str, Field(max_length=MAX_GRAMMAR_CHARACTERS)] | None = None


class InputFormat(InputGrammar):
    type: Literal["text", "grammar"] = "text"
    grammar: InputGrammar | None = Field(None, description="Chat nests the other two fields here.")


def custom_tool(name: str, description: str | None, wanted: InputFormat | None, param: str) -> Tool:
    about, grammar = [description, "Pass the whole text as `input`."], None
    if wanted and wanted.type == "grammar":
        given, param = wanted.grammar or wanted, f"{param}.format"
        syntax = required(given.syntax, f"{param}.syntax")
        definition = required(given.definition, f"{param}.definition")
        about.append(f"It must follow this {syntax} grammar:\n{definition}")
        grammar = syntax, definition
    text = "\n".join(filter(None, about))
    return Tool(name, text, PARAMETERS, True, param, is_custom=True, grammar=grammar)


class _InputReader:
    """Takes the input out of `{"input": "…"}`, as that comes in pieces."""

    def __init__(self) -> None:
        self._unread, self._has_begun = "", False

    def read(self, piece: str) -> str:
        self._unread += piece
        if not self._has_begun:
            if not (opening := _OPENING.match(self._unread)):
                return ""
            self._unread, self._has_begun = self._unread[opening.end() :], True
        whole = _WHOLE_CHARACTERS.match(self._unread)
        assert whole
        self._unread = self._unread[whole.end() :]
        return str(json.loads(f'"{whole[0]}"', strict=False))


def with_plain_inputs(events: Events, tools: list[Tool]) -> Events:
    """Turn the arguments of each call to a custom tool into its input."""
    names = {tool.name for tool in tools if tool.is_custom}
    readers: dict[tuple[int, int], _InputReader] = {}

    def plain(choice: int, call: CallDelta) -> CallDelta:
        if call.name in names:
            readers[choice, call.index] = _InputReader()
        if not (reader := readers.get((choice, call.index))):
            return call
        return replace(call, arguments=reader.read(call.arguments), is_custom=True)

    async def converted() -> Events:
        async for event in events:
            if isinstance(event, Delta) and event.calls:
                event = replace(event, calls=[plain(event.choice, call) for call in event.calls])
            yield event

    return converted() if names else events
