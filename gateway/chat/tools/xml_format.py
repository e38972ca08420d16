"""Qwen3.5 and later: `<function=f>`, then `<parameter=a>` with the value on its own lines."""

import json

from gateway.chat.lark import Check, literal
from gateway.chat.reader import Emit, Reader, Reading
from gateway.chat.schemas import OBJECT_KEYWORDS, Unenforceable
from gateway.chat.tools.branches import branches
from gateway.chat.tools.format import END_CALL, ToolFormat
from gateway.chat.tools.xml_values import END_PARAMETER, Parameter
from gateway.neutral.requests import Schema, Tool

MAX_PARAMETERS = 64  # the grammar notes those already written in one 64-bit word
END_FUNCTION = "</function>"


class XmlFormat(ToolFormat):
    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        yield from reader.until(["<function="])
        if not (name := (yield from reader.text_until(">"))):
            return False
        begin(name)
        tool = self.by_name.get(name) or Tool(name)
        opening = "{"
        while (marker := (yield from reader.until(["<parameter=", END_FUNCTION]))) == "<parameter=":
            if (key := (yield from reader.text_until(">"))) is None:
                return False
            arguments(f"{opening}{_dumps(key)}: ")
            opening = ", "
            yield from reader.skip("\n")
            if not (yield from _read_value(reader, _parameter(tool, key), arguments)):
                return False
        if marker:
            arguments("{}" if opening == "{" else "}")
        return bool((yield from reader.until([END_CALL])))

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        head, tail = literal(f"\n<function={tool.name}>\n"), literal(f"{END_FUNCTION}\n{END_CALL}")
        schema = _object_schema(tool)
        # Each parameter at most once, in any order, since a model does not keep to the schema's.
        listed, required = schema.get("properties", {}), schema.get("required", [])
        names = list(dict.fromkeys([*listed, *required]))
        if len(names) > MAX_PARAMETERS or any(">" in name for name in names):
            raise Unenforceable(f"properties: over {MAX_PARAMETERS}, or a name with >")
        others = schema.get("additionalProperties", "properties" not in schema)
        if schema.get("additionalProperties") is False and len(names) > len(listed):
            raise Unenforceable("required names a property that additionalProperties forbids")
        complete = "true"
        choices, values = [], []
        for bit, name in enumerate(names):
            tag = literal(f"<parameter={name}>\n")
            choices.append(f"{tag} {rule}_{bit} {rule}_rest::set_bit({bit}) %if bit_clear({bit})")
            values.append(_parameter(tool, name).rules(f"{rule}_{bit}", check))
            if name in required:
                complete = f"and({complete}, bit_set({bit}))"
        if others is not False:
            unlisted = "".join(f" & ~{literal(name)}" for name in names)
            values.append(f'{rule.upper()}: "<parameter=" (/[^<>\\n]{{1,256}}/{unlisted}) ">\\n"')
            values.append(_parameter(tool, None).rules(f"{rule}_other", check))
            if not names:
                return "\n".join([f"{rule}: {head} ({rule.upper()} {rule}_other)* {tail}", *values])
            choices.append(f"{rule.upper()} {rule}_other {rule}_rest::_")
        if not names:
            return f"{rule}: {head} {tail}"
        rest = f"{rule}_rest::_ : " + "\n | ".join([f"{tail} %if {complete}", *choices])
        return "\n".join([f"{rule}: {head} {rule}_rest::0x0", rest, *values])


def _object_schema(tool: Tool) -> Schema:
    root = tool.parameters or {"properties": {}}
    match branches(root, root):
        case [schema], True:
            if extra := sorted(schema.keys() - OBJECT_KEYWORDS):
                raise Unenforceable(f"{extra[0]}, at the top of a tool in this model's format")
            match schema.get("properties", {}), schema.get("required", []):
                case dict(), list(required) if all(isinstance(name, str) for name in required):
                    return schema
            raise Unenforceable("properties or required is malformed")
    raise Unenforceable("anyOf, oneOf or $ref, at the top of a tool in this model's format")


def _parameter(tool: Tool, name: str | None) -> Parameter:
    root = tool.parameters or {}
    schemas = branches(root, root)[0]
    for schema in schemas:
        if isinstance(listed := schema.get("properties"), dict) and name in listed:
            return Parameter(listed[name], root, strict=tool.strict)
    others = next((each.get("additionalProperties") for each in schemas), None)
    return Parameter(others or {}, root, strict=tool.strict)


def _read_value(reader: Reader, parameter: Parameter, emit: Emit) -> Reading[bool]:
    if parameter.is_text:
        for word in parameter.nulls:
            if (yield from reader.skip(word + END_PARAMETER)):
                emit("null")
                return True
        emit('"')
        whole = yield from reader.until([END_PARAMETER], lambda text: emit(_dumps(text)[1:-1]))
        emit('"' if whole else "")
        return bool(whole)
    if (text := (yield from reader.text_until(END_PARAMETER))) is not None:
        emit(parameter.to_json(text))
    return text is not None


def _dumps(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
