"""Pieces of llguidance's Lark syntax. A caller's text enters a grammar only through these."""

import json
import re
from collections.abc import Callable

from gateway.chat.output.schemas import enforceable
from gateway.neutral.requests import Schema

Check = Callable[[str], str | None]  # why a grammar cannot be compiled, if it cannot

ANY_TEXT = "/(?s:.*)/"

_REGEX_PIECE = re.compile(r"(?s)\\.|\[(?:\\.|[^\]\\])*\]?|.")  # an escape, a class or a character
_RESPELLED = {r"\d": "[0-9]", r"\w": "[0-9A-Za-z_]", "/": r"\/", "\n": r"\n", "\\": "("}

# With free white space, a model can loop on it. This also replaces a caller's own x-guidance.
_OPTIONS = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def json_value(schema: Schema) -> str:
    return f"%json {json.dumps({**enforceable(schema), 'x-guidance': _OPTIONS})}"


def text_without(marker: str) -> str:
    return f"({ANY_TEXT} & ~({ANY_TEXT} {literal(marker)} {ANY_TEXT}))"


def containing(pattern: str) -> str:
    """Return Lark for text that contains a match, as JSON Schema's `pattern` (ASCII classes)."""
    return f"({' | '.join(_anchored(each) for each in _alternatives(pattern))})"


def matching(pattern: str) -> str:
    """Return Lark for text that matches the pattern as a whole."""
    return f"({' | '.join(_anchored(each, whole=True) for each in _alternatives(pattern))})"


def _alternatives(pattern: str) -> list[list[str]]:
    alternatives: list[list[str]] = [[]]
    depth = 0
    for piece in _REGEX_PIECE.findall(pattern):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and not depth:
            alternatives.append([])
        else:
            alternatives[-1].append(piece)
    return alternatives


def _anchored(pieces: list[str], *, whole: bool = False) -> str:
    starts, ends = pieces[:1] == ["^"], pieces[-1:] == ["$"]
    inner = pieces[starts : len(pieces) - ends]
    if whole or {"^", "$", r"\A", r"\z"}.intersection(inner):  # llguidance ignores these
        starts = ends = True
    regex = re.sub(r"(?s)\\.|.", lambda found: _RESPELLED.get(found[0], found[0]), "".join(inner))
    return f"{'' if starts else ANY_TEXT} /(?:{regex})/ {'' if ends else ANY_TEXT}"
