"""A body's bytes as its route's model."""

import codecs
from dataclasses import dataclass, field
from typing import Any

import regex
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from gateway.api.core.transport.weight import weigh
from gateway.errors import GatewayError

# Clients that cut text by UTF-16 units send half an emoji, which UTF-8 cannot hold.
LONE_SURROGATE = regex.compile(
    rb"\\(?:(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F])(*SKIP)(*FAIL)|u[dD][89a-fA-F][0-9a-fA-F]{2})"
)


@dataclass(frozen=True)
class Parsed:
    """Unknown fields are gone. With no body, or one that is not valid, there is no model."""

    model: Any = None
    weight: int = 0
    mistakes: list[dict[str, Any]] = field(default_factory=list)


def parse(body: bytearray, adapter: TypeAdapter[Any]) -> Parsed:
    """It empties `body`."""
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
    return Parsed(model, weigh(model))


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
