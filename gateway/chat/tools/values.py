"""The grammar of a tool's values, down through their arrays and objects.

llguidance's own JSON holds an object to its schema's order. A model that writes a later argument
first could then never write an earlier one, so objects get rules of ours.
"""

import json
from abc import ABC, abstractmethod
from typing import Any

from gateway.chat.output.lark import Check, json_value, literal
from gateway.chat.output.schemas import OBJECT_KEYWORDS, Unenforceable, rewritten
from gateway.chat.tools.branches import branches
from gateway.chat.tools.members import Members
from gateway.neutral.requests import Schema

MAX_DEPTH, MAX_RULES = 32, 2000
STRING_KEYWORDS = {"pattern", "minLength", "maxLength", "format"}
_OWN_KEYWORDS = {
    "string": STRING_KEYWORDS,
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "object": {"properties", "patternProperties", "additionalProperties", "required"},
}
_TYPES = ["string", "number", "boolean", "null", "array", "object"]


class ValueRules(ABC):
    """A subclass says how its notation writes keys and scalars."""

    comma: str
    colon: str
    any_key: str
    """A Lark terminal that matches any key."""

    def __init__(self, prefix: str, root: Schema, *, ordered: bool) -> None:
        self.root = root
        self.rules: list[str] = []
        self._prefix, self._ordered = prefix, ordered
        self._names: dict[str, str] = {}  # by schema, so that one can refer to itself

    def rule(self, schema: Any, depth: int = 0) -> str:
        """Add a rule for the schema's values to `rules`, and return its name."""
        key = json.dumps(schema)
        if key not in self._names:
            name = self._names[key] = f"{self._prefix}_{len(self._names)}"
            body = self.alternatives(name, schema, depth)
            self.rules.append(f"{name}: {body}")
        return self._names[key]

    @abstractmethod
    def spell_key(self, key: str) -> str: ...

    @abstractmethod
    def scalar(self, name: str, branch: Schema) -> str:
        """Return the body of rule `name`, for a branch that is neither an array nor an object."""

    def alternatives(self, name: str, schema: Any, depth: int) -> str:
        found, exact = branches(schema, self.root)
        if not exact or depth > MAX_DEPTH or len(self._names) > MAX_RULES:
            raise Unenforceable("it is too intricate for this model's format")
        typed = []
        for branch in found:
            kinds = [branch["type"]] if "type" in branch else _TYPES
            typed += [_of_type(branch, kind) for kind in kinds]
        if not typed:
            raise Unenforceable("it allows no value")
        names = [f"{name}_{index}" for index in range(len(typed))]
        for each, branch in zip(names, typed, strict=True):
            body = self.branch(each, branch, depth + 1)
            self.rules.append(f"{each}: {body}")
        return " | ".join(names)

    def branch(self, name: str, branch: Schema, depth: int) -> str:
        match branch["type"]:
            case "array":
                return self._array(branch, depth)
            case "object":
                return self._object(name, branch, depth)
        return self.scalar(name, branch)

    def _array(self, schema: Schema, depth: int) -> str:
        _only(schema, {"type", *_OWN_KEYWORDS["array"]})
        first, rest = schema.get("prefixItems", []), schema.get("items", {})
        least, most = int(schema.get("minItems", 0)), schema.get("maxItems")
        if rest is False:
            most = len(first) if most is None else min(most, len(first))
        if most is not None and most < least:
            raise Unenforceable("minItems is greater than maxItems")
        if most == 0:
            return '"[" "]"'
        comma = literal(self.comma)
        first = (first or [rest])[: None if most is None else int(most)]
        items = ""
        if most is None or most > len(first):
            bounds = f"{max(least - len(first), 0)},{int(most) - len(first) if most else ''}"
            items = f"({comma} {self.rule(rest, depth)}){{{bounds}}}"
        for index in reversed(range(len(first))):
            item = f"{comma if index else ''} {self.rule(first[index], depth)}"
            items = f"({item} {items}){'' if index < least else '?'}"
        return f'"[" {items} "]"'

    def _object(self, name: str, schema: Schema, depth: int) -> str:
        _only(schema, OBJECT_KEYWORDS)
        members = Members(schema, others_by_default=True, ordered=self._ordered)
        listed = []
        for key in members.names:
            value = self.rule(members.schema_of(key), depth)
            listed.append(f"{literal(self.spell_key(key) + self.colon)} {value}")
        other = None
        if members.others is not False:
            unlisted = members.unlisted(self.any_key, self.spell_key)
            self.rules.append(f"{name.upper()}: {unlisted} {literal(self.colon)}")
            other = f"{name.upper()} {self.rule(members.others, depth)}"
        self.rules += members.rules(
            f"{name}_members", listed, other, end='"}"', separator=literal(self.comma)
        )
        return f'"{{" {name}_members'


class _JsonRules(ValueRules):
    """Value rules for JSON. Values without named members are left to llguidance."""

    comma, colon = ", ", ": "
    any_key = r'/"([^"\\\x00-\x1f\x7f]|\\["\\nrt])*"/'  # a \u escape could respell a listed key

    def spell_key(self, key: str) -> str:
        return json.dumps(key, ensure_ascii=False)

    def scalar(self, name: str, branch: Schema) -> str:
        return json_value(branch)

    def alternatives(self, name: str, schema: Any, depth: int) -> str:
        if not _may_have_order(schema):
            return json_within(schema, self.root)
        return super().alternatives(name, schema, depth)

    def branch(self, name: str, branch: Schema, depth: int) -> str:
        if "enum" in branch or not _may_have_order(branch):
            return json_within(branch, self.root)
        return super().branch(name, branch, depth)


def json_rules(rule: str, schema: Any, root: Schema, check: Check, *, strict: bool) -> str:
    """Return Lark for JSON that meets `schema`, a part of `root`. `strict` keeps the key order."""
    whole = json_value(root) if schema is root else json_within(schema, root)
    if strict or not _may_have_order(schema):
        return f"{rule}: {whole}"
    if cause := check(f"start: {whole}"):
        raise Unenforceable(cause)
    referred = as_any_of(root) if _has_references(schema) else {}
    values = _JsonRules(rule, referred, ordered=False)
    first = values.rule(as_any_of(schema))
    return "\n".join([f"{rule}: {first}", *values.rules])


def json_within(schema: Any, root: Schema) -> str:
    """Return Lark for `schema`, embedding the tool's `root` schema if references need it."""
    if not _has_references(schema):
        return json_value({"allOf": [schema]})
    return json_value(rewritten({"allOf": [schema], "$defs": {"tool": root}}, _rebased))


def _has_references(schema: Any) -> bool:
    return '"$ref"' in json.dumps(schema)


def _may_have_order(schema: Any) -> bool:
    """Return whether the schema names an object's members anywhere, or has a reference."""
    found = False

    def visit(part: Schema) -> Schema:
        nonlocal found
        found |= any(part.get(keyword) for keyword in ("properties", "required", "$ref"))
        return part

    rewritten(schema, visit)
    return found


def as_any_of(schema: Any) -> Any:
    """Replace oneOf with anyOf, in a schema that llguidance accepts.

    The meaning is the same, because llguidance accepts a oneOf only if no two branches overlap.
    """

    def change(part: Schema) -> Schema:
        if "anyOf" in part:
            return part
        return {"anyOf" if key == "oneOf" else key: value for key, value in part.items()}

    return rewritten(schema, change)


def _rebased(schema: Schema) -> Schema:
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        return schema | {"$ref": f"#/$defs/tool{reference[1:]}"}
    return schema


def _of_type(branch: Schema, kind: str) -> Schema:
    """Narrow a branch to one type, dropping the keywords that apply only to other types."""
    others = {key for other in _OWN_KEYWORDS if other != kind for key in _OWN_KEYWORDS[other]}
    return {key: branch[key] for key in branch if key not in others} | {"type": kind}


def _only(schema: Schema, keywords: set[str]) -> None:
    if extra := sorted(schema.keys() - keywords):
        raise Unenforceable(f"{extra[0]}, in this model's format")
