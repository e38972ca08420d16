"""Finds the labelled text that a new one repeats, with small changes or none."""

from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from gateway.engines.classifier.learning.phrase_list import contacts, fold
from gateway.neutral.requests import Label

# The share of three-character runs that two texts have in common. Passing a text takes more than
# stopping one, or an ad could ride on a text that is labelled normal.
AD_SIMILARITY, NORMAL_SIMILARITY = 0.55, 0.7
SHORTEST = 8  # letters, below which only the text itself counts
MOST_ADDED = 24  # runs that a copy of a normal text may add: a word or two, and no sentence
HASHES, CANDIDATES = 64, 8

_NOISE, _NUMBER = regex.compile(r"[^\p{L}\p{N}]+"), regex.compile(r"\p{N}+")
_SEEDS = np.random.default_rng(0).integers(2**63, size=HASHES, dtype=np.uint64) * np.uint64(2) + 1


def _shingles(folded: str) -> NDArray[np.uint64]:
    letters = _NUMBER.sub("0", _NOISE.sub("", folded))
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
        self._exact = {each.label.text: each.label for each in known}
        self._folded = {each.folded: each.label for each in known}
        self._long = [each for each in known if each.signature is not None]
        self._signatures = np.array([each.signature for each in self._long], np.uint32)

    def __bool__(self) -> bool:
        return bool(self._exact)

    def find(self, text: str, folded: str) -> Label | None:
        if label := self._exact.get(text) or self._folded.get(folded):
            return label
        if not self._long or not len(shingles := _shingles(folded)):
            return None
        agreeing = (self._signatures == _signature(shingles)).mean(axis=1)
        nearest = np.argsort(agreeing, kind="stable")[-CANDIDATES:]
        best, found = 0.0, None
        for known in (self._long[i] for i in nearest if agreeing[i] > AD_SIMILARITY / 2):
            similarity = _similarity(shingles, folded, known)
            if similarity and similarity >= best:
                best, found = similarity, known.label
        return found


def _similarity(shingles: NDArray[np.uint64], folded: str, known: KnownText) -> float:
    """Return the Jaccard similarity to the known text, or 0 if this is not a near copy of it."""
    theirs = _shingles(known.folded)
    shared = len(np.intersect1d(shingles, theirs, assume_unique=True))
    similarity = shared / (len(shingles) + len(theirs) - shared)
    if known.label.is_ad:
        return similarity if similarity >= AD_SIMILARITY else 0
    adds_little = len(shingles) - shared <= MOST_ADDED
    adds_contact = bool(contacts(folded) - contacts(known.folded))
    return similarity if similarity >= NORMAL_SIMILARITY and adds_little and not adds_contact else 0
