"""Calls whose arguments are a run of tagged keys and bare values."""

import json

from gateway.chat.output.lark import Check, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.output.schemas import OBJECT_KEYWORDS, Unenforceable
from gateway.chat.tools.bare_values import Parameter, read_text
from gateway.chat.tools.branches import branches
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.members import Members
from gateway.neutral.requests import Schema, Tool

KEY = r"/[^<>\n]{1,256}/"


class TaggedFormat(ToolFormat):
    key_start: str
    key_end: str
    value_start: str
    value_end: str
    after_value = ""
    arguments_end: str
    gap = ""
    """Lark for white space that may follow a key or a value."""

    def read_arguments(self, reader: Reader, name: str, emit: Emit) -> Reading[bool]:
        tool = self.by_name.get(name) or Tool(name)
        opening, markers = "{", [self.key_start, self.arguments_end]
        while (marker := (yield from reader.until(markers))) == self.key_start:
            if (key := (yield from reader.text_until(self.key_end))) is None:
                return False
            emit(f"{opening}{json.dumps(key, ensure_ascii=False)}: ")
            opening = ", "
            yield from reader.skip(self.value_start, after_space=bool(self.gap))
            if not (yield from self._read_value(reader, _parameter(tool, key), emit)):
                return False
        if marker:
            emit("{}" if opening == "{" else "}")
        return bool(marker)

    def arguments_rules(self, rule: str, tool: Tool, check: Check) -> str:
        schema = _object_schema(tool)
        members = Members(schema, others_by_default="properties" not in schema, ordered=tool.strict)
        if any(self.key_end in name for name in members.names):
            raise Unenforceable(f"properties has a name with {self.key_end}")
        rules: list[str] = []

        def member(key: str, value: str, name: str | None) -> str:
            parameter = _parameter(tool, name)
            rules.append(parameter.rules(value, self.value_end, self.after_value, check))
            return f"{key} {self.gap} {literal(self.value_start)} {value} {self.gap}"

        listed = [
            member(literal(self.key_start + name + self.key_end), f"{rule}_{index}", name)
            for index, name in enumerate(members.names)
        ]
        other = None
        if members.others is not False:
            key = f"{literal(self.key_start)} {members.unlisted(KEY)} {literal(self.key_end)}"
            rules.append(f"{rule.upper()}: {key}")
            other = member(rule.upper(), f"{rule}_other", None)
        return "\n".join(
            members.rules(rule, listed, other, end=literal(self.arguments_end)) + rules
        )

    def _read_value(self, reader: Reader, parameter: Parameter, emit: Emit) -> Reading[bool]:
        if parameter.is_text:
            for word in parameter.nulls:
                if (yield from reader.skip(word + self.value_end)):
                    emit("null")
                    return True
            return (yield from read_text(reader, self.value_end, emit))
        parts: list[str] = []
        while (yield from reader.until([self.value_end], parts.append)):
            if not parameter.is_inside_json_string("".join(parts)):
                emit(parameter.to_json("".join(parts)))
                return True
            parts.append(self.value_end)
        return False


def _object_schema(tool: Tool) -> Schema:
    root = tool.parameters or {"properties": {}}
    match branches(root, root):
        case [schema], True:
            if extra := sorted(schema.keys() - OBJECT_KEYWORDS):
                raise Unenforceable(f"{extra[0]}, at the top of a tool in this model's format")
            return schema
    raise Unenforceable("anyOf, oneOf or $ref, at the top of a tool in this model's format")


def _parameter(tool: Tool, name: str | None) -> Parameter:
    root = tool.parameters or {}
    schemas = branches(root, root)[0]
    for schema in schemas:
        if isinstance(listed := schema.get("properties"), dict) and name in listed:
            return Parameter(listed[name], root, strict=tool.strict)
    others = next((each.get("additionalProperties") for each in schemas), None)
    return Parameter(others or {}, root, strict=tool.strict)
