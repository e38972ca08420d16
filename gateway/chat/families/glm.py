"""GLM-4.5 on: `<tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>`."""

from gateway.chat.families.family import Family
from gateway.chat.output.lark import Check, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.output.shape import ThinkTags
from gateway.chat.tools.tagged import TaggedFormat
from gateway.neutral.requests import Tool

KEY, END_KEY, VALUE, END_VALUE = "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"
CALL, END_CALL = "<tool_call>", "</tool_call>"


class GlmFormat(TaggedFormat):
    opener = CALL
    key_start, key_end, value_start, value_end = KEY, END_KEY, VALUE, END_VALUE
    arguments_end = END_CALL
    gap = '"\\n"?'  # GLM-4.6 starts a line for each tag, and GLM-4.7 does not

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        parts: list[str] = []
        if not (marker := (yield from reader.until([KEY, END_CALL], parts.append))):
            return False
        reader.put_back(marker)
        begin(name := "".join(parts).strip())
        return (yield from self.read_arguments(reader, name, arguments))

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        arguments = self.arguments_rules(f"{rule}_arguments", tool, check)
        return f"{rule}: {literal(tool.name)} {self.gap} {rule}_arguments\n{arguments}"

    def only_calls(self, *, parallel: bool, required: bool) -> str:
        more = f" ({self.gap} {literal(CALL)} call)*" if parallel else ""
        return f"{literal(CALL)} call{more}"


GLM = Family(
    "glm",
    GlmFormat,
    ThinkTags("<think>", "</think>", "\n<think>", "</think>"),
    markers=(KEY, END_KEY, VALUE, END_VALUE),
)
