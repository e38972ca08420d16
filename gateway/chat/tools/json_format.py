"""Qwen2.5 and Qwen3: `{"name": "f", "arguments": {"a": 1}}`."""

from gateway.chat.lark import Check, json_value, literal
from gateway.chat.reader import Emit, Reader, Reading
from gateway.chat.schemas import ASSERTIONS, OBJECT_KEYWORDS
from gateway.chat.tools.format import END_CALL, ToolFormat
from gateway.neutral.requests import Schema, Tool


class JsonFormat(ToolFormat):
    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        yield from reader.until(['"name"'])
        yield from reader.until(['"'])
        if not (name := (yield from reader.text_until('"'))):
            return False
        begin(name)
        marker = yield from reader.until(["{", END_CALL])
        if marker == "{":
            yield from _read_object(reader, arguments)
            marker = yield from reader.until([END_CALL])
        elif marker:
            arguments("{}")
        return bool(marker)

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        head = literal(f'\n{{"name": "{tool.name}", "arguments": ')
        tail = literal(f"}}\n{END_CALL}")
        schema = _arguments_schema(tool)
        return f"{rule}: {head} {rule}_json {tail}\n{rule}_json: {json_value(schema)}"


def _arguments_schema(tool: Tool) -> Schema:
    """Where a tool simply lists its parameters, a model may not invent more."""
    schema: Schema = {**(tool.parameters or {"properties": {}}), "type": "object"}
    match schema.get("properties"), schema.get("required", []):
        case dict(listed), list(required) if all(str(name) in listed for name in required):
            if schema.keys() & ASSERTIONS <= OBJECT_KEYWORDS:
                schema.setdefault("additionalProperties", False)
    return schema


def _read_object(reader: Reader, emit: Emit) -> Reading[None]:
    """Pass on an object whose `{` has been read. Braces and markers inside strings are text."""
    emit("{")
    depth, in_string = 1, False
    while depth:
        markers = ['"', '\\"', "\\\\"] if in_string else ['"', "{", "}"]
        if not (marker := (yield from reader.until(markers, emit))):
            return
        emit(marker)
        in_string ^= marker == '"'
        depth += (marker == "{") - (marker == "}")
