"""Qwen2.5, Qwen3 and Hermes: `<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>`."""

from gateway.chat.families.family import Family
from gateway.chat.output.lark import Check, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.json_arguments import call_rules, read_name, read_object
from gateway.neutral.requests import Tool

CALL, END_CALL = "<tool_call>", "</tool_call>"


class JsonFormat(ToolFormat):
    opener, separator = CALL, "\n"

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        if not (name := (yield from read_name(reader))):
            return False
        begin(name)
        marker = yield from reader.until(["{", END_CALL])
        if marker == "{":
            yield from read_object(reader, arguments)
            marker = yield from reader.until([END_CALL])
        elif marker:
            arguments("{}")
        return bool(marker)

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        head = literal(f'\n{{"name": "{tool.name}", "arguments": ')
        return call_rules(rule, tool, check, head, literal(f"}}\n{END_CALL}"))


QWEN = Family("qwen", JsonFormat)
