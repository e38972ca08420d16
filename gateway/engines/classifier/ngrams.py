"""Logistic regression over hashed character n-grams. Stored weights depend on their `Hashing`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from gateway.engines.classifier.familiarity import BITS, SeenTerms
from gateway.engines.classifier.tensors import reading

LONGEST = 5

_DIGIT = re.compile(r"\d")
_ROLL, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)

Features = tuple[NDArray[np.intp], float]
"""The buckets of a window's n-grams, and the value that each has."""


@dataclass(frozen=True)
class Hashing:
    bits: int
    shortest: int
    damping: float

    @property
    def size(self) -> int:
        return 1 << self.bits

    def features(self, window: str) -> Features:
        folded = f" {_DIGIT.sub('0', window.casefold())} "
        hashes = characters = np.frombuffer(folded.encode("utf-32-le"), "<u4").astype(np.uint64)
        grams = [hashes]
        for length in range(2, LONGEST + 1):
            hashes = hashes[:-1] * _ROLL + characters[length - 1 :]
            grams.append(hashes)
        mixed = np.concatenate(grams[self.shortest - 1 :]) * _MIX
        buckets = np.unique(mixed >> np.uint64(64 - self.bits)).astype(np.intp)
        return buckets, len(buckets) ** -self.damping


# By the folder's format. Single characters are words in Chinese, and emoji say much.
HASHING = Hashing(19, shortest=1, damping=0.5)
HASHINGS = {1: Hashing(18, shortest=2, damping=0.35), 2: HASHING, 3: HASHING}


def probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)  # the logistic function, which cannot overflow


def logit_of(probability: float) -> float:
    bounded = min(max(probability, 1e-7), 1 - 1e-7)
    return math.log(bounded / (1 - bounded))


@dataclass(frozen=True, eq=False)
class NgramCounts:
    """Roughly how many normal windows, and how many ads, had each n-gram in training."""

    packed: NDArray[np.uint8]
    """A byte for every two buckets, with the base-2 logarithm of each count in one half."""

    @classmethod
    def of(cls, normal: NDArray[np.float32], ads: NDArray[np.float32]) -> Self:
        paired = np.array([normal, ads]).reshape(2, -1, 2).max(axis=2)
        high, low = np.log2(1 + paired).round().clip(max=15).astype(np.uint8)
        return cls(high << 4 | low)

    def at(self, buckets: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return a row of counts in normal windows, and a row of counts in ads."""
        packed = self.packed[buckets // 2]
        return np.asarray(2.0 ** np.array([packed >> 4, packed & 15], np.float64) - 1)


@dataclass(frozen=True)
class NgramModel:
    weights: NDArray[np.float32]
    bias: float
    hashing: Hashing = HASHING
    vocabulary: SeenTerms | None = None
    """The terms that the model was trained on. Format 1 did not record them."""
    counts: NgramCounts | None = None
    """From format 3."""

    @classmethod
    def load(cls, path: Path, version: int) -> Self:
        with reading(path) as tensors:
            hashing = HASHINGS[version]
            weights = tensors["weights"].astype(np.float32).reshape(hashing.size)
            vocabulary = (
                SeenTerms(tensors["vocabulary"].reshape(BITS // 8)) if version > 1 else None
            )
            counts = (
                NgramCounts(tensors["counts"].reshape(hashing.size // 2)) if version > 2 else None
            )
            return cls(weights, float(tensors["bias"][0]), hashing, vocabulary, counts)

    def save(self, path: Path) -> None:
        tensors = {"weights": self.weights.astype(np.float16), "bias": np.array([self.bias])}
        if self.vocabulary:
            tensors["vocabulary"] = self.vocabulary.bits
        if self.counts:
            tensors["counts"] = self.counts.packed
        save_file(tensors, path)

    def logit(self, window: str) -> float:
        buckets, value = self.hashing.features(window)
        return self.bias + value * float(self.weights[buckets].sum())

    def knows(self, window: str) -> bool:
        return self.vocabulary is None or self.vocabulary.covers(window)
