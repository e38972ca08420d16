"""A value that is written as bare text, where only the schema tells `4400` from `"4400"`."""

import json
import re
from typing import Any

from pydantic_core import from_json

from gateway.chat.output.lark import ANY_TEXT, Check, containing, json_value, literal, text_without
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.output.schemas import Unenforceable
from gateway.chat.tools.branches import branches, type_of
from gateway.chat.tools.values import STRING_KEYWORDS, json_rules
from gateway.neutral.requests import Schema

PYTHON_SPELLINGS = {"True": "true", "False": "false", "None": "null"}  # as Qwen's template writes

_DATE = (
    r"[0-9]{4}-((0[13578]|1[02])-(0[1-9]|[12][0-9]|3[01])"
    r"|(0[469]|11)-(0[1-9]|[12][0-9]|30)|02-(0[1-9]|[12][0-9]))"
)
_MINUTE = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](\.[0-9]+)?(Z|[+-]{_MINUTE})"
_LABEL, _ATOM = "[0-9A-Za-z]([0-9A-Za-z-]*[0-9A-Za-z])?", r"[0-9A-Za-z!#$%&'*+\/=?^_`{|}~-]+"
FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "email": rf"{_ATOM}(\.{_ATOM})*@{_LABEL}(\.{_LABEL})*",
    "uuid": "[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}",
}


class Parameter:
    def __init__(self, schema: Any, root: Schema, *, strict: bool) -> None:
        self._schema, self._root, self._strict = schema, root, strict
        self._branches, self._exact = branches(schema, root)
        self._types = {str(branch.get("type", "any")) for branch in self._branches}
        self._strings = [b for b in self._branches if b.get("type", "string") == "string"]
        plain = all(_is_bare(branch) and "format" not in branch for branch in self._strings)
        self._ambiguous = bool(self._strings) and not self._types <= {"string", "null"}
        # Where bare text could break a strict schema, the grammar makes the model write JSON.
        as_text = self._exact and plain and not self._ambiguous
        self._as_json = not as_text and (strict or not self._strings)
        self.is_text = self._types - {"null"} == {"string"} and not self._as_json
        """Whether the value can be streamed as a string, once it is none of the `nulls`."""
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

    def is_inside_json_string(self, text: str) -> bool:
        """Return whether `text` ends inside a JSON string, where a value's end tag is only text."""
        is_json = self._as_json or not self._strings
        return is_json and re.sub(r"\\.", "", text).count('"') % 2 == 1

    def rules(self, rule: str, closer: str, after: str, check: Check) -> str:
        """Return Lark for the value, the `closer` that ends it, and what comes `after` that."""
        end = literal(closer + after)

        def as_json(schema: Any) -> str:
            return json_rules(f"{rule}_json", schema, self._root, check, strict=self._strict)

        if self._as_json:
            return f"{rule}: {rule}_json {end}\n{as_json(self._schema)}"
        if not self._exact:
            raise Unenforceable("allOf or oneOf, around a string in this model's format")
        words = [bare_string(branch, closer, check) for branch in self._strings]
        others = []
        for branch in self._branches:
            if constants := _constants(branch):
                words += map(literal, constants)
            elif branch not in self._strings:
                others.append(branch)
        if self._ambiguous and any(each.keys() - STRING_KEYWORDS - {"type"} for each in others):
            raise Unenforceable("a value may be text or not, so nothing more can be held of it")
        choices, rules = [], []
        if words:
            choices.append(f"{rule}_bare")
            rules.append(f"{rule}_bare[lazy]: ({' | '.join(words)}) {end}")
        if others and ANY_TEXT not in words:
            choices.append(f"{rule}_json {end}")
            rules.append(as_json({"anyOf": others}))
        return "\n".join([f"{rule}: {' | '.join(choices)}", *rules])


def read_text(reader: Reader, closer: str, emit: Emit) -> Reading[bool]:
    """Emit the bare text before `closer` as a JSON string, and return whether it was closed."""

    def escaped(text: str) -> None:
        emit(json.dumps(text, ensure_ascii=False)[1:-1])

    emit('"')
    whole = yield from reader.until([closer], escaped)
    emit('"' if whole else "")
    return bool(whole)


def _enum(branch: Schema) -> list[str]:
    values = branch.get("enum")
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []


def _constants(branch: Schema) -> list[str]:
    """Return the Python and JSON spellings of each of true, false and null that is allowed."""
    listed = branch.get("enum", [True, False, None])
    if not isinstance(listed, list) or branch.keys() & {"not", "allOf", "if", "const"}:
        return []
    values = [v for v in listed if isinstance(v, bool | None) and type_of(v) == branch.get("type")]
    return [spelling for value in values for spelling in (str(value), json.dumps(value))]


def _is_bare(branch: Schema) -> bool:
    sizes = [branch.get("minLength", 0), branch.get("maxLength", 0)]
    return (
        branch.keys() <= {"type", "enum", *STRING_KEYWORDS}
        and str(branch.get("format", "date")) in FORMATS
        and all(type(size) is int for size in sizes)
        and isinstance(branch.get("pattern", ""), str)
        and ("enum" not in branch or bool(_enum(branch)))
    )


def bare_string(branch: Schema, closer: str, check: Check) -> str:
    """Return a Lark terminal for the text that comes before the `closer`."""
    if branch.keys() <= {"type"}:
        return ANY_TEXT
    if not _is_bare(branch):
        raise Unenforceable(f"{', '.join(branch)}, on a string in this model's format")
    # Two conditions can contradict each other, which only the JSON compiler notices.
    several = len(branch.keys() - {"type"}) > 1
    if several and (cause := check(f"start: {json_value(branch | {'type': 'string'})}")):
        raise Unenforceable(f"{', '.join(branch)}: {cause}")
    if any(closer in value for value in _enum(branch)):
        raise Unenforceable("enum has a value with the marker that ends one")
    lengths = f"/(?s:.{{{branch.get('minLength', 0)},{branch.get('maxLength', '')}}})/"
    conditions = [lengths, text_without(closer)]
    if "enum" in branch:
        conditions.append(f"({' | '.join(map(literal, _enum(branch)))})")
    if "format" in branch:
        conditions.append(f"/{FORMATS[branch['format']]}/")
    if pattern := branch.get("pattern"):
        conditions.append(containing(pattern))
    return f"({' & '.join(conditions)})"
