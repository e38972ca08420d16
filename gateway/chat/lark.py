"""Pieces of llguidance's Lark syntax. A caller's text enters a grammar only through these."""

import json

from gateway.generation.requests import Schema

ANY_TEXT = "/(?s:.*)/"

# With free white space, a model can loop on it. This also replaces a caller's own x-guidance.
_OPTIONS = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}


class Unenforceable(Exception):
    """A grammar cannot hold a schema. The message names the keyword."""


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def json_value(schema: Schema) -> str:
    return f"%json {json.dumps({**schema, 'x-guidance': _OPTIONS})}"


def text_without(marker: str) -> str:
    return f"({ANY_TEXT} & ~({ANY_TEXT} {literal(marker)} {ANY_TEXT}))"
