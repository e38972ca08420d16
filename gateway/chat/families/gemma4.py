"""Gemma 4: `<|tool_call>call:f{a:1,b:<|"|>text<|"|>}<tool_call|>`.

Its values are JSON's, but keys are bare, and a string is unescaped text between two markers.
"""

import json
from typing import Any

from gateway.chat.families.family import Family, Messages
from gateway.chat.lark import Check, json_value, literal
from gateway.chat.reader import Emit, Reader, Reading
from gateway.chat.schemas import ASSERTIONS, OBJECT_KEYWORDS, Unenforceable
from gateway.chat.shape import ThinkTags
from gateway.chat.tools.bare_values import STRING_KEYWORDS, bare_string, json_within, read_text
from gateway.chat.tools.branches import branches
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.json_arguments import arguments_schema
from gateway.chat.tools.members import Members
from gateway.neutral.requests import Schema, Tool

CALL, END_CALL, QUOTE = "<|tool_call>", "<tool_call|>", '<|"|>'
CHANNEL, END_CHANNEL = "<|channel>", "<channel|>"
KEY = r'/[^\s:,{}\[\]<"][^\n:,{}\[\]<"]{0,255}/'
MAX_DEPTH, MAX_RULES = 32, 2000
MAX_AS_JSON = 64  # each may hold a copy of the whole schema
_SCALAR_KEYWORDS = ASSERTIONS - {"properties", "additionalProperties", "items"}
_TYPES = ["string", "number", "boolean", "null", "array", "object"]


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
        arguments = values.rule(values.root, depth=0)
        call = f"{rule}: {literal(f'call:{tool.name}')} {arguments} {literal(END_CALL)}"
        return "\n".join([call, *values.rules])


def _read_object(reader: Reader, emit: Emit) -> Reading[bool]:
    """Pass on as JSON an object whose `{` has been read. Plain JSON within it is read too."""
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


class _Values:
    """The rules of one tool's values. What they cannot hold, a strict tool has written as JSON."""

    def __init__(self, prefix: str, root: Schema, check: Check, *, strict: bool) -> None:
        self.root = root
        self.rules: list[str] = []
        self._prefix, self._check, self._strict = prefix, check, strict
        self._names: dict[str, str] = {}  # by schema, so that one can refer to itself
        self._as_json = 0
        if cause := check(f"start: {json_value(root)}"):
            raise Unenforceable(cause)  # also what no value could satisfy

    def rule(self, schema: Any, depth: int) -> str:
        key = json.dumps(schema)
        if key in self._names:
            return self._names[key]
        name = self._names[key] = f"{self._prefix}_{len(self._names)}"
        try:
            body = self._alternatives(name, schema, depth)
        except Unenforceable:
            self._as_json += 1
            if not self._strict or self._as_json > MAX_AS_JSON:
                raise
            body = json_within(schema, self.root)
        self.rules.append(f"{name}: {body}")
        return name

    def _alternatives(self, name: str, schema: Any, depth: int) -> str:
        found, exact = branches(schema, self.root)
        if not exact or depth > MAX_DEPTH or len(self._names) > MAX_RULES:
            raise Unenforceable("it is too intricate for this model's format")
        typed = [
            branch | {"type": kind}
            for branch in found
            for kind in ([branch["type"]] if "type" in branch else _TYPES)
        ]
        if not typed:
            raise Unenforceable("it allows no value")
        names = [f"{name}_{index}" for index in range(len(typed))]
        for each, branch in zip(names, typed, strict=True):
            self.rules.append(self._branch(each, branch, depth + 1))
        return " | ".join(names)

    def _branch(self, name: str, branch: Schema, depth: int) -> str:
        match branch["type"]:
            case "string":
                text = bare_string(branch, QUOTE, self._check)
                quote = literal(QUOTE)
                return f"{name}: {quote} {name}_text\n{name}_text[lazy]: {text} {quote}"
            case "array":
                return f"{name}: {self._array(branch, depth)}"
            case "object":
                _only(branch, OBJECT_KEYWORDS)
                return self._object(name, branch, depth)
        value = json_value({key: branch[key] for key in branch if key in _SCALAR_KEYWORDS})
        if cause := self._check(f"start: {value}"):
            raise Unenforceable(cause)
        return f"{name}: {value}"

    def _array(self, schema: Schema, depth: int) -> str:
        _only(schema, {"type", "items", "minItems", "maxItems"})
        least, most = int(schema.get("minItems", 0)), schema.get("maxItems")
        if most is not None and most < least:
            raise Unenforceable("minItems is greater than maxItems")
        if most == 0:
            return '"[" "]"'
        item = self.rule(schema.get("items", {}), depth)
        more = f"{{{max(least - 1, 0)},{int(most) - 1 if most else ''}}}"
        items = item if most == 1 else f'{item} ("," {item}){more}'
        return f'"[" ({items}){"" if least else "?"} "]"'

    def _object(self, name: str, schema: Schema, depth: int) -> str:
        members = Members(schema, others_by_default=True)
        if any(key != key.strip() or not key or set(key) & set(':}"<') for key in members.names):
            raise Unenforceable("properties has a name that cannot be written bare")
        listed = [
            f"{literal(key + ':')} {self.rule(members.schema_of(key), depth)}"
            for key in members.names
        ]
        rules, other = [], None
        if members.others is not False:
            rules.append(f'{name.upper()}: {members.unlisted(KEY)} ":"')
            other = f"{name.upper()} {self.rule(members.others, depth)}"
        rules += members.rules(f"{name}_members", listed, other, end='"}"', separator='","')
        return "\n".join([f'{name}: "{{" {name}_members', *rules])


def _only(schema: Schema, keywords: set[str]) -> None:
    if extra := sorted(schema.keys() - keywords - STRING_KEYWORDS):
        raise Unenforceable(f"{extra[0]}, in this model's format")


def _history(messages: Messages) -> Messages:
    """Text beside a call would be written after its result, and end the turn that is under way."""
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
