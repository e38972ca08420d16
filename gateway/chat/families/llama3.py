"""Llama 3.1 to 3.3: the whole answer is one call, `{"name": "f", "parameters": {"a": 1}}`."""

from gateway.chat.families.family import Family, one_call_a_turn
from gateway.chat.output.lark import Check, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.json_arguments import call_rules, read_arguments, read_name
from gateway.neutral.requests import Tool

PYTHON_TAG = "<|python_tag|>"
HEADS = ('{"name": "', '{"type": "function", "name": "', '{"name":"')


class LlamaFormat(ToolFormat):
    """The tag is optional, so only a listed tool's name tells a call from an answer in JSON."""

    opener = PYTHON_TAG

    def read_text(self, reader: Reader, stop: list[str], emit: Emit) -> Reading[str | None]:
        if not reader.consumed:
            heads = [head for name in self.by_name for head in _heads(name)]
            if (yield from reader.skip(PYTHON_TAG)) or (yield from reader.sees(heads)):
                return self.opener
        return (yield from reader.until(stop, emit))

    def read_opening(self, reader: Reader, *, required: bool) -> Reading[bool]:
        return (yield from reader.skip(PYTHON_TAG)) or required

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        if not (name := (yield from read_name(reader))):
            return False
        begin(name)
        yield from reader.until(['"parameters"'])
        whole = yield from read_arguments(reader, arguments)
        return whole and bool((yield from reader.until(["}"])))

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        heads = " | ".join(map(literal, _heads(tool.name)))
        return call_rules(rule, tool, check, f'({heads}) /, ?"parameters": ?/', '"}"')

    def free_rules(self, rules: dict[str, Tool], *, parallel: bool) -> list[str]:
        openings = [PYTHON_TAG, *(head for name in self.by_name for head in _heads(name))]
        return [
            f"answer: NO_CALL | {literal(PYTHON_TAG)}? call",
            f"NO_CALL: TEXT & ~(({' | '.join(map(literal, openings))}) TEXT)",
        ]

    def only_calls(self, *, parallel: bool, required: bool) -> str:
        # Beside a schema, nothing but the tag tells a call from the value.
        return f"{literal(PYTHON_TAG)}{'?' if required else ''} call"


def _heads(name: str) -> list[str]:
    return [f'{head}{name}"' for head in HEADS]


LLAMA3 = Family(
    "llama3",
    LlamaFormat,
    tags=None,
    markers=(PYTHON_TAG,),
    history=one_call_a_turn,
    tools_join_first_turn=True,
)
