"""Parses a body's bytes into its route's model."""

import codecs
from dataclasses import dataclass, field
from sys import getsizeof
from typing import Any

import regex
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json

from gateway.errors import GatewayError

MODEL_BYTES = 600  # with its dictionary, and its set of given fields
NUMBER_BYTES = 32

# Clients that cut text by UTF-16 units send half an emoji, which UTF-8 cannot hold.
LONE_SURROGATE = regex.compile(
    rb"\\(?:(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F])(*SKIP)(*FAIL)|u[dD][89a-fA-F][0-9a-fA-F]{2})"
)


@dataclass(frozen=True)
class Parsed:
    """A parsed body, without its unknown fields. An empty or invalid body has no `model`."""

    model: Any = None
    weight: int = 0
    mistakes: list[dict[str, Any]] = field(default_factory=list)


def parse(body: bytearray, adapter: TypeAdapter[Any]) -> Parsed:
    """Parse and validate `body`, and empty it to free its memory."""
    if not body or body.isspace():
        return Parsed()
    document = _document(body)
    body.clear()
    if document is None:
        return Parsed()
    try:
        model = adapter.validate_python(document, from_attributes=True)
    except ValidationError as error:
        first = error.errors(include_url=False, include_context=False, include_input=False)[0]
        return Parsed(mistakes=[{**first, "loc": ("body", *first["loc"])}])
    return Parsed(model, _weigh(model))


def _document(body: bytearray) -> Any:
    if body.startswith(codecs.BOM_UTF8):
        del body[: len(codecs.BOM_UTF8)]
    try:
        try:
            return from_json(body)  # refuses over 200 levels of nesting
        except ValueError:
            mended, count = LONE_SURROGATE.subn(rb"\\ufffd", body)
            if not count:
                raise
            return from_json(mended)
    except ValueError as error:
        raise GatewayError(f"The body is not valid JSON: {error}.", code="invalid_json") from error


def _weigh(model: object) -> int:
    """Estimate the bytes of memory that a parsed body takes."""
    total = 0
    waiting: list[Any] = [model]
    while waiting:
        value = waiting.pop()
        total += getsizeof(value)
        if isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list) and set(map(type, value)) <= {int, float}:
            total += NUMBER_BYTES * len(value)  # token ids come by the million
        elif isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, BaseModel):
            total += MODEL_BYTES
            waiting += filter(None, [*vars(value).values(), value.model_extra])
    return total
