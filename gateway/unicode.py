"""Unicode text, in linear time."""

import unicodedata
from typing import Literal

import regex

# Python sorts a run of combining marks in quadratic time. Real text has runs of at most 30.
_PIECES = regex.compile(r"([\p{M}\uff9e\uff9f]{31})")
_VISIBLE = regex.compile(r"[^\s\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}\u2800]")


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    return "".join(unicodedata.normalize(form, piece) for piece in _PIECES.split(text))
