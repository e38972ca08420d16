"""Mistral: `[TOOL_CALLS]f[ARGS]{"a": 1}`, or in older models a JSON list after the marker."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from gateway.chat.families.family import Family, Messages
from gateway.chat.output.lark import Check, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.output.shape import ThinkTags
from gateway.chat.prompt.quoting import NOTHING, as_typed
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.json_arguments import call_rules, read_arguments, read_name
from gateway.neutral.requests import Tool

CALL, CALL_ID, ARGUMENTS = "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"
THINK, END_THINK = "[THINK]", "[/THINK]"
ID = "[0-9A-Za-z]{9}"  # the templates refuse any other


class MistralFormat(ToolFormat):
    opener = CALL

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        name: list[str] = []
        if not (yield from reader.until([CALL_ID, ARGUMENTS], name.append)):
            return False
        begin("".join(name))
        return (yield from read_arguments(reader, arguments))

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        head = f"{literal(tool.name)} ({literal(CALL_ID)} /{ID}/)? {literal(ARGUMENTS)}"
        return call_rules(rule, tool, check, head)


class MistralListFormat(ToolFormat):
    opener = CALL

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        marker: str | None = ","
        while marker == ",":
            if not (name := (yield from read_name(reader))):
                return False
            begin(name)
            yield from read_arguments(reader, arguments)
            yield from reader.until(["}"])
            marker = yield from reader.until([",", "]"])
        return bool(marker)

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        head = literal(f'{{"name": "{tool.name}", "arguments": ')
        return call_rules(rule, tool, check, head, f'/, "id": "{ID}"/? "}}"')

    def free_rules(self, rules: dict[str, Tool], *, parallel: bool) -> list[str]:
        answer = f"answer: TEXT | before_call {_listed(parallel)}"
        return [answer, f"before_call[lazy]: TEXT {literal(CALL)}"]

    def only_calls(self, *, parallel: bool, required: bool) -> str:
        return f"{literal(CALL)} {_listed(parallel)}"


def _listed(parallel: bool) -> str:
    return '" "? "[" call (", " call)* "]"' if parallel else '" "? "[" call "]"'


def _message(message: dict[str, Any]) -> dict[str, Any]:
    message = dict(message)
    if message["role"] == "tool":
        message["tool_call_id"] = _short_id(message.get("tool_call_id", ""))
    elif calls := message.get("tool_calls"):
        message["tool_calls"] = [call | {"id": _short_id(call["id"])} for call in calls]
    elif message["role"] == "assistant":
        message["content"] = message["content"] or NOTHING
    if thought := message.pop("reasoning_content", None):
        message["content"] = [
            {"type": "thinking", "thinking": thought},
            {"type": "text", "text": message["content"]},
        ]
    return message


def _short_id(quoted: str) -> str:
    """Derive a valid call id that is the same in every request, so the prefix stays cached."""
    typed = as_typed(quoted)
    return typed if re.fullmatch(ID, typed) else hashlib.sha256(typed.encode()).hexdigest()[:9]


def _history(messages: Messages) -> Messages:
    return list(map(_message, messages))


MISTRAL = Family(
    "mistral",
    MistralFormat,
    ThinkTags(THINK, END_THINK, THINK, END_THINK),
    markers=(CALL, CALL_ID, ARGUMENTS, THINK, END_THINK),
    history=_history,
)
MISTRAL_LIST = replace(MISTRAL, tool_format=MistralListFormat)
