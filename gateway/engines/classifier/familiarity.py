"""Whether a text is like those that the n-grams were trained on.

They score what they have never seen as surely normal, so there their confidence means nothing.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray

BITS = 2**22
FAMILIAR_SHARE = 0.8

_WORD = regex.compile(r"(?V1)[\p{Han}\p{Hiragana}\p{Katakana}\p{So}]|[[\p{L}\p{M}]--\p{Han}]+")


def _terms(window: str) -> NDArray[np.intp]:
    """Hash the window's word pairs. Single words would make any ad in plain words familiar."""
    words = _WORD.findall(window.casefold())
    terms: Iterable[str] = map(" ".join, pairwise(words)) if len(words) > 1 else words
    return np.array([zlib.crc32(term.encode()) % BITS for term in terms], np.intp)


@dataclass(frozen=True, eq=False)
class SeenTerms:
    bits: NDArray[np.uint8]

    @classmethod
    def of(cls, windows: Iterable[str]) -> Self:
        seen = np.zeros(BITS, bool)
        for window in windows:
            seen[_terms(window)] = True
        return cls(np.packbits(seen, bitorder="little"))

    def covers(self, window: str) -> bool:
        terms = _terms(window)
        seen = self.bits[terms // 8] >> (terms % 8) & 1
        return bool(len(terms)) and float(seen.mean()) >= FAMILIAR_SHARE
