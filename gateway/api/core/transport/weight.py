"""Estimates the memory that a parsed request takes."""

from sys import getsizeof
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple
from pydantic import BaseModel

MODEL_BYTES = 600  # with its dictionary, and its set of given fields
VALUE_BYTES = 32
LONG_TEXT = 256


def weigh(*roots: object) -> int:
    """What they share counts once."""
    total = 0
    seen: set[int] = set()
    waiting: list[Any] = list(roots)
    while waiting:
        value = waiting.pop()
        kind = type(value)
        if kind is str and len(value) < LONG_TEXT:
            total += getsizeof(value)
            continue
        if id(value) in seen:
            continue
        seen.add(id(value))
        total += getsizeof(value)
        if kind is dict:
            waiting += value
            waiting += value.values()
        elif kind is list and set(map(type, value)) <= {int, float}:  # token ids, by the million
            total += VALUE_BYTES * len(value)
        elif isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, Struct):
            waiting += filter(None, astuple(value))
        elif isinstance(value, BaseModel):
            total += MODEL_BYTES
            waiting += filter(None, [*vars(value).values(), value.model_extra])
    return total
