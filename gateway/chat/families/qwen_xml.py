"""Qwen3-Coder, and Qwen3.5 on: `<function=f>`, then `<parameter=a>` and the value on its lines."""

from gateway.chat.families.family import Family
from gateway.chat.families.qwen import CALL, END_CALL
from gateway.chat.output.lark import Check, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.tools.tagged import TaggedFormat
from gateway.neutral.requests import Tool

FUNCTION, END_FUNCTION = "<function=", "</function>"


class XmlFormat(TaggedFormat):
    """Qwen3-Coder often leaves out `<tool_call>`, so a listed tool's own tag opens a call too."""

    opener, separator = CALL, "\n"
    key_start, key_end, value_start = "<parameter=", ">", "\n"
    value_end, after_value = "\n</parameter>", "\n"
    arguments_end = END_FUNCTION

    def read_text(self, reader: Reader, stop: list[str], emit: Emit) -> Reading[str | None]:
        markers = [CALL, FUNCTION, *stop]
        while (marker := (yield from reader.until(markers, emit))) == FUNCTION:
            is_call = yield from reader.sees([f"{name}>" for name in self.by_name])
            reader.put_back(FUNCTION)
            if is_call:
                return CALL
            if FUNCTION in stop:
                return reader.take(len(FUNCTION))
            emit(reader.take(1))
        return marker

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        is_bare = yield from reader.skip(FUNCTION)
        if not is_bare:
            yield from reader.until([FUNCTION])
        if not (name := (yield from reader.text_until(">"))):
            return False
        begin(name)
        if not (yield from self.read_arguments(reader, name, arguments)):
            return False
        return (yield from reader.skip(END_CALL, after_space=True)) or is_bare

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        head, tail = literal(f"\n{FUNCTION}{tool.name}>\n"), literal(f"\n{END_CALL}")
        arguments = self.arguments_rules(f"{rule}_arguments", tool, check)
        return f"{rule}: {head} {rule}_arguments {tail}\n{arguments}"

    def free_rules(self, rules: dict[str, Tool], *, parallel: bool) -> list[str]:
        calls = [f'before_{rule} "\\n" {rule}_arguments' for rule in rules]
        return [
            f"answer: {'text_and_call* TEXT' if parallel else 'TEXT | text_and_call'}",
            f"text_and_call: before_call call | {' | '.join(calls)}",
            f"before_call[lazy]: TEXT {literal(CALL)}",
            *(
                f"before_{rule}[lazy]: TEXT {literal(f'{FUNCTION}{tool.name}>')}"
                for rule, tool in rules.items()
            ),
        ]


QWEN_XML = Family("qwen-xml", XmlFormat)
