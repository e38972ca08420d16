"""A parameter's value in the XML format, where only the schema tells `4400` from `"4400"`."""

import json
from typing import Any

from pydantic_core import from_json

from gateway.chat.lark import ANY_TEXT, Check, containing, json_value, literal, text_without
from gateway.chat.schemas import Unenforceable, rewritten
from gateway.chat.tools.branches import branches, type_of
from gateway.neutral.requests import Schema

END_PARAMETER = "\n</parameter>"
PYTHON_SPELLINGS = {"True": "true", "False": "false", "None": "null"}  # as Qwen's template writes
BARE_STRING_KEYWORDS = {"type", "enum", "pattern", "minLength", "maxLength"}


class Parameter:
    def __init__(self, schema: Any, root: Schema, *, strict: bool) -> None:
        self._schema, self._root = schema, root
        self._branches, exact = branches(schema, root)
        self._types = {str(branch.get("type", "any")) for branch in self._branches}
        self._strings = [b for b in self._branches if b.get("type", "string") == "string"]
        plain = all(_is_bare(branch) for branch in self._strings)
        unambiguous = not self._strings or self._types <= {"string", "null"}
        # Where bare text could break a strict schema, the grammar makes the model write JSON.
        self._as_json = strict and not (exact and plain and unambiguous)
        self.is_text = self._types - {"null"} == {"string"} and not self._as_json
        """Whether it can be passed on as it is generated, once it is none of the `nulls`."""
        self.nulls = [word for word in ("None", "null") if self.to_json(word) == "null"]

    def to_json(self, text: str) -> str:
        if self._as_json or not any(text in _enum(branch) for branch in self._strings):
            source = PYTHON_SPELLINGS.get(text.strip(), text.strip())
            try:
                kind = type_of(from_json(source, allow_inf_nan=False))
            except ValueError:
                kind = None
            wanted = {kind, "any", "number" if kind == "integer" else kind} & self._types
            if kind and (self._as_json or not self._strings or (wanted and kind != "string")):
                return source
        return json.dumps(text, ensure_ascii=False)

    def rules(self, rule: str, check: Check) -> str:
        """Lark for the value and the line that ends it."""
        end = literal(f"{END_PARAMETER}\n")
        if self._as_json:
            return f"{rule}: {rule}_json {end}\n{rule}_json: {self._json(self._schema)}"
        for branch in filter(_is_bare, self._strings):
            # Two conditions can contradict each other, which only the JSON compiler notices.
            if len(branch) > 2 and (cause := check(f"start: {json_value(branch)}")):
                raise Unenforceable(f"{', '.join(branch)}: {cause}")
        words = [_bare_string(branch) for branch in self._strings]
        others = []
        for branch in self._branches:
            if constants := _constants(branch):
                words += map(literal, constants)
            elif branch not in self._strings:
                others.append(branch)
        choices, rules = [], []
        if words:
            choices.append(f"{rule}_bare")
            rules.append(f"{rule}_bare[lazy]: ({' | '.join(words)}) {end}")
        if others and ANY_TEXT not in words:
            choices.append(f"{rule}_json {end}")
            rules.append(f"{rule}_json: {self._json({'anyOf': others})}")
        return "\n".join([f"{rule}: {' | '.join(choices)}", *rules])

    def _json(self, schema: Any) -> str:
        """The schema on its own, with the tool's whole schema where its references can reach it."""
        moved = rewritten({"allOf": [schema], "$defs": {"tool": self._root}}, _rebased)
        return json_value(moved if '"$ref"' in json.dumps(schema) else {"allOf": [schema]})


def _rebased(schema: Schema) -> Schema:
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        return schema | {"$ref": f"#/$defs/tool{reference[1:]}"}
    return schema


def _enum(branch: Schema) -> list[str]:
    values = branch.get("enum")
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []


def _constants(branch: Schema) -> list[str]:
    """Both spellings of each of true, false and null that the branch allows."""
    listed = branch.get("enum", [True, False, None])
    if not isinstance(listed, list) or branch.keys() & {"not", "allOf", "if", "const"}:
        return []
    values = [v for v in listed if isinstance(v, bool | None) and type_of(v) == branch.get("type")]
    return [spelling for value in values for spelling in (str(value), json.dumps(value))]


def _is_bare(branch: Schema) -> bool:
    sizes = [branch.get("minLength", 0), branch.get("maxLength", 0)]
    return (
        branch.keys() <= BARE_STRING_KEYWORDS
        and all(type(size) is int for size in sizes)
        and isinstance(branch.get("pattern", ""), str)
        and ("enum" not in branch or bool(_enum(branch)))
    )


def _bare_string(branch: Schema) -> str:
    if not _is_bare(branch) or branch.keys() <= {"type"}:
        return ANY_TEXT
    lengths = f"/(?s:.{{{branch.get('minLength', 0)},{branch.get('maxLength', '')}}})/"
    conditions = [lengths, text_without(END_PARAMETER)]
    if "enum" in branch:
        conditions.append(f"({' | '.join(map(literal, _enum(branch)))})")
    if pattern := branch.get("pattern"):
        conditions.append(containing(pattern))
    return f"({' & '.join(conditions)})"
