"""Unicode normalisation in linear time."""

import unicodedata
from typing import Literal

import regex

# Python sorts a run of combining marks in quadratic time. Real text has runs of at most 30.
_PIECES = regex.compile(r"([\p{M}\uff9e\uff9f]{31})")


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    return "".join(unicodedata.normalize(form, piece) for piece in _PIECES.split(text))
