"""Finds the labelled text that a new one repeats, and what the new one adds to it."""

from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from gateway.engines.classifier.learning.phrase_list import contacts, fold, without_contacts
from gateway.engines.classifier.pieces import blocks, pieces
from gateway.neutral.requests import Label

# Shares of three-letter runs: of both texts' for an ad, and of the label's for a normal text.
AD_SIMILARITY, NORMAL_SHARE = 0.55, 0.7
SHORTEST = 8  # letters, below which only the text itself counts
MOST_REPLACED, MOST_DROPPED = 12, 6  # bytes of an ad's letters: a word or two, and half of that
HASHES, CANDIDATES = 64, 8

_NOISE, _NUMBER = regex.compile(r"[^\p{L}\p{N}]+"), regex.compile(r"\p{N}+")
_LETTER = regex.compile(r"\p{L}")
_SEEDS = np.random.default_rng(0).integers(2**63, size=HASHES, dtype=np.uint64) * np.uint64(2) + 1


def _letters(folded: str) -> str:
    return _NUMBER.sub("0", _NOISE.sub("", folded))


def _shingles(folded: str) -> NDArray[np.uint64]:
    letters = _letters(folded)
    if len(letters) < SHORTEST:
        return np.empty(0, np.uint64)
    codes = np.frombuffer(letters.encode("utf-32-le"), "<u4").astype(np.uint64)
    return np.unique(codes[:-2] << 42 | codes[1:-1] << 21 | codes[2:])


def _signature(shingles: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Return the MinHash: two signatures agree in about the share of shingles in common."""
    mixed = shingles * _SEEDS[0]
    mixed ^= mixed >> 29
    if len(mixed) > 1024:  # a hash at a time, so that memory does not grow 64-fold
        return np.array([(mixed * seed).min() >> 32 for seed in _SEEDS], np.uint32)
    return np.asarray((mixed[:, None] * _SEEDS).min(axis=0) >> 32, np.uint32)


@dataclass(frozen=True, eq=False, slots=True)
class KnownText:
    label: Label
    folded: str
    signature: NDArray[np.uint32] | None

    @classmethod
    def of(cls, label: Label) -> "KnownText":
        folded = fold(label.text)
        shingles = _shingles(folded)
        return cls(label, folded, _signature(shingles) if len(shingles) else None)


class NearCopies:
    def __init__(self, known: list[KnownText]) -> None:
        """Index `known`, given oldest first. Of two labels that fit equally, the later one wins."""
        self._exact = {each.label.text: each for each in known}
        self._folded = {each.folded: each for each in known}
        self._long = [each for each in known if each.signature is not None]
        self._signatures = np.array([each.signature for each in self._long], np.uint32)

    def __bool__(self) -> bool:
        return bool(self._exact)

    def find(self, text: str, folded: str) -> KnownText | None:
        """Return the ad that this is a near copy of, or the normal text that it mostly holds."""
        if known := self._exact.get(text) or self._folded.get(folded):
            return known
        if not self._long or not len(shingles := _shingles(folded)):
            return None
        agreeing = (self._signatures == _signature(shingles)).mean(axis=1)
        nearest = np.argsort(agreeing, kind="stable")[-CANDIDATES:]
        best, found = 0.0, None
        for known in (self._long[i] for i in nearest if agreeing[i] > AD_SIMILARITY / 2):
            theirs = _shingles(known.folded)
            shared = len(np.intersect1d(shingles, theirs, assume_unique=True))
            similarity = shared / (len(shingles) + len(theirs) - shared)
            if similarity < best:
                continue
            if known.label.is_ad:
                is_copy = similarity >= AD_SIMILARITY and _holds_all_of(known, folded)
            else:
                is_copy = shared >= NORMAL_SHARE * len(theirs)
            if is_copy:
                best, found = similarity, known
        return found


def added_to(known: KnownText, text: str) -> str:
    """Return the stretches of the text, as it was typed, whose letters the known text lacks.

    A word that only takes the place of another is no addition.
    """
    letters = {char: fold(char)[:1] for char in set(text)}
    places = [place for place, char in enumerate(text) if _LETTER.match(letters[char])]
    theirs = "".join(_LETTER.findall(known.folded))
    own = "".join(letters[text[place]] for place in places)
    covered = _covered(own, theirs)
    new = "".join(letter for letter, is_known in zip(own, covered, strict=True) if not is_known)
    if _size(new) <= MOST_REPLACED and _size(own) <= _size(theirs) + MOST_DROPPED:
        return ""
    edges = [-1, *(place for place, is_known in zip(places, covered, strict=True) if is_known)]
    gaps = (text[a + 1 : b] for a, b in zip(edges, [*edges[1:], len(text)], strict=True))
    return " ".join(gap.strip() for gap in gaps if _LETTER.search(fold(gap) if gap else ""))


def _holds_all_of(ad: KnownText, folded: str) -> bool:
    """Return whether a copy keeps each part of an ad, since any part may be what made it one."""
    if len(contacts(folded)) < len(contacts(ad.folded)):
        return False
    copy, original = (_letters(without_contacts(each)) for each in (folded, ad.folded))
    if _size(copy) < _size(original) - MOST_DROPPED:
        return False
    marked = zip(original, _covered(original, copy), strict=True)
    gaps = "".join(" " if is_kept else letter for letter, is_kept in marked).split()
    if any(_size(gap) > MOST_REPLACED for gap in gaps):
        return False
    parts = [part for piece in pieces(ad.label.text) for part in blocks(piece) or [piece]]
    for part in parts if len(parts) > 1 else ():  # a short ad in a long wrapper is a whole part
        letters = _letters(without_contacts(fold(part)))
        if 2 * sum(_covered(letters, copy)) < len(letters):
            return False
    return True


def _size(text: str) -> int:
    return len(text.encode())


def _covered(letters: str, other: str) -> list[bool]:
    """Say of each letter whether it is in a run that `other` has too, and too long for chance."""
    length = min(3 if _size(letters) > 2.5 * len(letters) else 6, len(letters))
    runs = {other[start : start + length] for start in range(len(other) - length + 1)}
    covered = [False] * len(letters)
    for start in range(len(letters) - length + 1):
        if letters[start : start + length] in runs:
            covered[start : start + length] = [True] * length
    return covered
