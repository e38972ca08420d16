"""Gemma 4: `<|tool_call>call:f{a:1,b:<|"|>text<|"|>}<tool_call|>`.

Its values are JSON's, but keys are bare, and a string is unescaped text between two markers.
"""

import json
from typing import Any

from gateway.chat.families.family import Family, Messages
from gateway.chat.output.lark import Check, json_value, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.output.schemas import Unenforceable
from gateway.chat.output.shape import ThinkTags
from gateway.chat.tools.bare_values import bare_string, read_text
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.json_arguments import arguments_schema
from gateway.chat.tools.values import ValueRules, as_any_of, json_within
from gateway.neutral.requests import Schema, Tool

CALL, END_CALL, QUOTE = "<|tool_call>", "<tool_call|>", '<|"|>'
CHANNEL, END_CHANNEL = "<|channel>", "<channel|>"
KEY = r'/[^\s:,{}\[\]<"][^\n:,{}\[\]<"]{0,255}/'
MAX_AS_JSON = 64  # each may hold a copy of the whole schema


class GemmaFormat(ToolFormat):
    opener = CALL

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        yield from reader.skip("call:")
        if not (name := (yield from reader.text_until("{"))):
            return False
        begin(name)
        whole = yield from _read_object(reader, arguments)
        return whole and bool((yield from reader.until([END_CALL])))

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        values = _Values(rule, arguments_schema(tool), check, strict=tool.strict)
        arguments = values.rule(values.root)
        call = f"{rule}: {literal(f'call:{tool.name}')} {arguments} {literal(END_CALL)}"
        return "\n".join([call, *values.rules])


def _read_object(reader: Reader, emit: Emit) -> Reading[bool]:
    """Emit as JSON an object whose `{` has been read. Plain JSON inside it is accepted too."""
    emit("{")
    brackets, expects_key = ["{"], True
    while brackets:
        if expects_key:
            yield from reader.skip_space()
            if not (yield from reader.sees(["}", '"', QUOTE])):
                if (key := (yield from reader.text_until(":"))) is None:
                    return False
                emit(f"{json.dumps(key, ensure_ascii=False)}:")
        # `<` begins a string's marker, whose quote must not be taken for JSON's.
        if not (marker := (yield from reader.until(["<", '"', "{", "}", "[", "]", ","], emit))):
            return False
        if marker == "<":
            yield from reader.skip(QUOTE[1:])
            yield from read_text(reader, QUOTE, emit)
        elif marker == '"':
            yield from _read_json_string(reader, emit)
        else:
            emit(marker)
        if marker in ("{", "["):
            brackets.append(marker)
        elif marker in ("}", "]"):
            brackets.pop()
        expects_key = marker in ("{", ",") and brackets[-1] == "{"
    return True


def _read_json_string(reader: Reader, emit: Emit) -> Reading[None]:
    emit('"')
    while marker := (yield from reader.until(['"', '\\"', "\\\\"], emit)):
        emit(marker)
        if marker == '"':
            return


class _Values(ValueRules):
    """Value rules in Gemma's notation. A strict tool uses JSON for what that cannot express."""

    comma, colon, any_key = ",", ":", KEY

    def __init__(self, prefix: str, root: Schema, check: Check, *, strict: bool) -> None:
        super().__init__(prefix, as_any_of(root), ordered=strict)
        self._check, self._strict = check, strict
        self._as_json = 0
        if cause := check(f"start: {json_value(root)}"):
            raise Unenforceable(cause)  # also what no value could satisfy

    def spell_key(self, key: str) -> str:
        if key != key.strip() or not key or set(key) & set(':}"<'):
            raise Unenforceable("properties has a name that cannot be written bare")
        return key

    def scalar(self, name: str, branch: Schema) -> str:
        if branch["type"] == "string":
            text, quote = bare_string(branch, QUOTE, self._check), literal(QUOTE)
            self.rules.append(f"{name}_text[lazy]: {text} {quote}")
            return f"{quote} {name}_text"
        value = json_value(branch)
        if cause := self._check(f"start: {value}"):
            raise Unenforceable(cause)
        return value

    def alternatives(self, name: str, schema: Any, depth: int) -> str:
        try:
            return super().alternatives(name, schema, depth)
        except Unenforceable:
            self._as_json += 1
            if not self._strict or self._as_json > MAX_AS_JSON:
                raise
            return json_within(schema, self.root)


def _history(messages: Messages) -> Messages:
    """Move text beside a call into its reasoning, in the messages after the last user message.

    The template would write that text after the call's result, which ends the current turn.
    """
    result = list(messages)
    for index in reversed(range(len(result))):
        message = result[index]
        if message["role"] == "user":
            break
        if message["content"] and "tool_calls" in message:
            texts = filter(None, [message.get("reasoning_content"), message["content"]])
            result[index] = message | {"content": "", "reasoning_content": "\n\n".join(texts)}
    return result


GEMMA4 = Family(
    "gemma4",
    GemmaFormat,
    ThinkTags(f"{CHANNEL}thought", END_CHANNEL, f"{CHANNEL}thought\n", END_CHANNEL),
    markers=(CALL, END_CALL, QUOTE, CHANNEL, END_CHANNEL),
    history=_history,
)
