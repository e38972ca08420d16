"""Arguments that a model writes as one JSON object."""

from gateway.chat.output.lark import Check
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.output.schemas import ASSERTIONS, OBJECT_KEYWORDS
from gateway.chat.tools.values import json_rules
from gateway.neutral.requests import Schema, Tool


def arguments_schema(tool: Tool) -> Schema:
    """Return the arguments' schema. If it simply lists parameters, forbid any others."""
    schema: Schema = {**(tool.parameters or {"properties": {}}), "type": "object"}
    match schema.get("properties"), schema.get("required", []):
        case dict(listed), list(required) if all(str(name) in listed for name in required):
            if schema.keys() & ASSERTIONS <= OBJECT_KEYWORDS:
                schema.setdefault("additionalProperties", False)
    return schema


def call_rules(rule: str, tool: Tool, check: Check, head: str, tail: str = "") -> str:
    """Return Lark for a call: `head`, the JSON object of arguments, then `tail`."""
    schema = arguments_schema(tool)
    arguments = json_rules(f"{rule}_json", schema, schema, check, strict=tool.strict)
    return f"{rule}: {head} {rule}_json {tail}\n{arguments}"


def read_name(reader: Reader) -> Reading[str | None]:
    """Read the value of the next `name` key."""
    yield from reader.until(['"name"'])
    yield from reader.until(['"'])
    return (yield from reader.text_until('"'))


def read_arguments(reader: Reader, emit: Emit) -> Reading[bool]:
    """Emit the next JSON object, and return whether it was whole."""
    return bool((yield from reader.until(["{"]))) and (yield from read_object(reader, emit))


def read_object(reader: Reader, emit: Emit) -> Reading[bool]:
    """Emit an object whose `{` has been read. Braces and markers inside strings are text."""
    emit("{")
    depth, in_string = 1, False
    while depth:
        markers = ['"', '\\"', "\\\\"] if in_string else ['"', "{", "}"]
        if not (marker := (yield from reader.until(markers, emit))):
            return False
        emit(marker)
        in_string ^= marker == '"'
        depth += (marker == "{") - (marker == "}")
    return True
