"""Relaxes a non-strict schema by removing only the keywords that no grammar can enforce."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from gateway.chat.output.schemas import ASSERTIONS
from gateway.errors import field_path
from gateway.neutral.requests import Schema

Place = tuple[int | str, ...]  # of a keyword, from the schema's root

MOST_TRIALS, MOST_BYTES_TRIED = 400, 4 * 2**20  # past these, undecided keywords are left out
MOST_NAMED = 16  # every chunk repeats them
MAX_PATH = 512

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_BY_POSITION = ("allOf", "anyOf", "oneOf", "prefixItems")
_SINGLE = ("items", "additionalProperties")
# Each value applies to whatever its key does not cover, so alone it would forbid too much.
_LEANS_ON = {
    "properties": "additionalProperties",
    "patternProperties": "additionalProperties",
    "prefixItems": "items",
}


def relaxed(schema: Schema, holds: Callable[[Schema], bool], path: str) -> tuple[Schema, list[str]]:
    """Return as much of the schema as `holds` accepts, and the paths of the keywords left out.

    It starts with no keyword at all, and puts them back by halves. So it needs to know nothing
    of why a keyword fails, or of which ones fail only together.
    """
    # Whether the branches of a oneOf overlap depends on all that is in them.
    places = sorted(_places(schema, ()), key=lambda place: place[-1] == "oneOf")
    left_out, pending = set(places), [places]
    for _ in range(min(MOST_TRIALS, MOST_BYTES_TRIED // len(json.dumps(schema)))):
        if not pending:
            break
        group = pending.pop()
        if holds(_without(schema, left_out.difference(group), ())):
            left_out.difference_update(group)
        elif half := len(group) // 2:
            pending += [group[half:], group[:half]]
    rest = _without(schema, left_out, ())
    if not holds(rest):
        return {"additionalProperties": True}, [path]
    paths = [f"{path}.{field_path(place)}" for place in places if place in left_out]
    few = len(paths) <= MOST_NAMED and all(len(each) <= MAX_PATH for each in paths)
    return rest, paths if few else [path]


def _places(schema: Any, here: Place) -> Iterator[Place]:
    """Yield the place of each assertion keyword, outer ones first."""
    if not isinstance(schema, dict):
        return
    yield from ((*here, keyword) for keyword in schema if keyword in ASSERTIONS)
    for keyword, value in schema.items():
        if keyword in _SINGLE:
            yield from _places(value, (*here, keyword))
        for step, inner in _members(keyword, value):
            yield from _places(inner, (*here, keyword, step))


def _without(schema: Any, left_out: set[Place], here: Place) -> Any:
    if not isinstance(schema, dict):
        return schema
    result = {}
    for keyword, value in schema.items():
        place = (*here, keyword)
        if keyword in _SINGLE:
            value = _without(value, left_out, place)
        elif members := _members(keyword, value):
            inner = {step: _without(each, left_out, (*place, step)) for step, each in members}
            value = inner if isinstance(value, dict) else list(inner.values())
        if place not in left_out:
            result[keyword] = value
        elif keyword == "oneOf" and "anyOf" not in schema and _members(keyword, value):
            result["anyOf"] = value
    for keyword, other in _LEANS_ON.items():
        if (*here, keyword) in left_out:
            result[other] = True
    return result


def _members(keyword: str, value: Any) -> list[tuple[int | str, Any]]:
    if keyword in _BY_NAME and isinstance(value, dict):
        return list(value.items())
    if keyword in _BY_POSITION and isinstance(value, list):
        return list(enumerate(value))
    return []
