"""The normalisation of format 2, which also sees through disguised spelling.

Stored weights depend on it: a change here needs a new format.
"""

import unicodedata
from contextlib import suppress
from string import ascii_uppercase

import regex

from gateway.engines.classifier.lookalikes import fold_lookalikes
from gateway.engines.classifier.text import visible
from gateway.unicode import normalised

_DECORATIONS = regex.compile(r"[\u0300-\u036f\u20d0-\u20ff]+")  # what NFKC found no letter for
_LIGATURES = "\ufdfa\ufdfb"  # NFKC makes up to 18 characters of each
_SEPARATOR = r"[ .·•_*|/,~\-]"
_ALONE = r"(?<![\p{L}\p{N}\p{M}]|\p{L}['’])"
# One separator between single characters. Another one, or a second space, is where a word ends.
# Runs are bounded, since backtracking over an endless one takes quadratic time.
_SPELLED_OUT = regex.compile(
    rf"(?<!\S)\S(?P<gap>{_SEPARATOR})(?:\S(?P=gap)){{0,254}}\S(?!\S)"  # punctuation too
    rf"|{_ALONE}[\p{{L}}\p{{N}}](?P<gap>{_SEPARATOR}|\. )"
    r"(?:[\p{L}\p{N}](?P=gap)){0,254}[\p{L}\p{N}](?![\p{L}\p{N}\p{M}])"
)
_BETWEEN_HAN = regex.compile(r"(?<=\p{Han})[ .·•_*|/~\-丨]{1,3}(?=\p{Han})")
_FEWEST_SPELLED_LETTERS = 3


def _styled_letters() -> dict[int, str]:
    """Map small capitals and letters in filled shapes, which NFKC keeps, to plain letters."""
    table = dict.fromkeys(map(ord, _LIGATURES), " ")
    for letter in ascii_uppercase:
        for style in ("NEGATIVE CIRCLED", "NEGATIVE SQUARED"):
            table[ord(unicodedata.lookup(f"{style} LATIN CAPITAL LETTER {letter}"))] = letter
        with suppress(KeyError):  # X has none
            table[ord(unicodedata.lookup(f"LATIN LETTER SMALL CAPITAL {letter}"))] = letter.lower()
    return table


_STYLED = _styled_letters()


def undisguise(text: str) -> str:
    text = normalised("NFKC", visible(text).translate(_STYLED))
    text = _join_spelled_out(_DECORATIONS.sub("", text))
    return fold_lookalikes(_BETWEEN_HAN.sub("", " ".join(text.split())))


def _join_spelled_out(text: str) -> str:
    """Join spelled-out words. Short runs such as "e.g" join only if the text has a longer one."""
    runs = (found[0] for found in _SPELLED_OUT.finditer(text))
    if not any(sum(map(str.isalpha, run)) >= _FEWEST_SPELLED_LETTERS for run in runs):
        return text
    return _SPELLED_OUT.sub(lambda found: found[0][:: 1 + len(found["gap"])], text)
