"""The types that a JSON schema allows, through references and unions."""

from typing import Any

from gateway.chat.output.schemas import ASSERTIONS
from gateway.neutral.requests import Schema

MAX_SCHEMAS_VISITED = 256  # references can branch without end

_FOR_OTHER_KEYS = {"patternProperties", "additionalProperties"}
_RELATED = [{"properties", *_FOR_OTHER_KEYS}, {"items", "prefixItems"}]
_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
}


def type_of(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def branches(schema: Any, root: Schema) -> tuple[list[Schema], bool]:
    """Split a schema into alternatives with at most one `type`, and say if they are equivalent."""
    found: list[Schema] = []
    exact, pending = True, [schema]
    for _ in range(MAX_SCHEMAS_VISITED):
        if not pending:
            return found, exact
        current = pending.pop()
        if not isinstance(current, dict):
            exact &= current is True
            current = {}
        if current.get("nullable") is True:
            found.append({"type": "null"})
        current = {key: value for key, value in current.items() if key in ASSERTIONS}
        match current:
            case {"$ref": str(reference), **rest}:
                inner = [_referenced(reference, root)]
            case {"anyOf": list(inner), **rest} | {"allOf": [_] as inner, **rest}:
                inner = list(inner)
            case {"allOf": list(parts), **rest} if all(isinstance(part, dict) for part in parts):
                parts = [_resolved(part, root) for part in parts]
                inner = [_merged(parts)]
                exact &= _can_merge(parts)
            case {"oneOf": list(inner), **rest}:
                exact = False
            case {"type": list(kinds)}:
                inner, rest = [current | {"type": kind} for kind in kinds], {}
            case {"const": value, **others} if "enum" not in others:
                inner, rest = [others | {"enum": [value]}], {}
            case {"enum": list(values)} if "type" not in current:
                inner, rest = [current | {"type": sorted(set(map(type_of, values)))}], {}
            case _:
                found.append(current)
                continue
        exact &= all(_can_merge([rest, each]) for each in inner if rest)
        pending += [
            _merged([rest, each]) if isinstance(each, dict) else each for each in reversed(inner)
        ]
    return [{}], False


def _resolved(part: Schema, root: Schema) -> Schema:
    """Return the target of a schema that is only a reference, or else the schema itself."""
    if part.keys() & ASSERTIONS != {"$ref"}:
        return part
    target = _referenced(str(part["$ref"]), root)
    return target if isinstance(target, dict) else part


def _merged(parts: list[Schema]) -> Schema:
    merged: Schema = {}
    for part in parts:
        both = _in_common(merged, part)
        merged = merged | part | both
    return merged


def _in_common(first: Schema, second: Schema) -> Schema:
    """Combine the keywords that both schemas have, where one value can stand for the two."""
    both: Schema = {}
    match first.get("required"), second.get("required"):
        case list(some), list(more) if all(isinstance(name, str) for name in some + more):
            both["required"] = list(dict.fromkeys(some + more))
    match first.get("properties"), second.get("properties"):
        case dict(ours), dict(theirs) if _FOR_OTHER_KEYS.isdisjoint(first | second):
            shared = {key: {"allOf": [ours[key], theirs[key]]} for key in ours if key in theirs}
            both["properties"] = ours | theirs | shared
    return both


def _can_merge(parts: list[Any]) -> bool:
    """Return whether merging the parts' keywords gives a schema equivalent to their allOf."""
    merged: Schema = {}
    for part in parts:
        if not isinstance(part, dict):
            return False
        keywords = {key: part[key] for key in part.keys() & ASSERTIONS}
        for key in _in_common(merged, part):
            del keywords[key]
        if any(merged.get(key, value) != value for key, value in keywords.items()):
            return False
        if any(merged.keys() & group and keywords.keys() & group for group in _RELATED):
            return False
        merged = _merged([merged, part])
    return True


def _referenced(reference: str, root: Schema) -> Any:
    target: Any = root if reference.startswith("#") else None
    for step in reference.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    return target
