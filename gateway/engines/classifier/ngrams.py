"""Logistic regression over hashed character n-grams. Stored weights depend on `features`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from gateway.errors import GatewayError

BITS = 18
LONGEST = 5
DAMPING = 0.35  # the usual 0.5 lets the text around an ad dilute it more

_DIGIT = re.compile(r"\d")
_ROLL, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def features(window: str) -> tuple[NDArray[np.intp], float]:
    """The buckets of the window's n-grams of 2 to 5 characters, and the value that each has."""
    folded = f" {_DIGIT.sub('0', window.casefold())} "
    hashes = characters = np.frombuffer(folded.encode("utf-32-le"), "<u4").astype(np.uint64)
    grams = []
    for length in range(2, LONGEST + 1):
        hashes = hashes[:-1] * _ROLL + characters[length - 1 :]
        grams.append(hashes)
    buckets = np.unique(np.concatenate(grams) * _MIX >> np.uint64(64 - BITS)).astype(np.intp)
    return buckets, len(buckets) ** -DAMPING


@dataclass(frozen=True)
class NgramModel:
    weights: NDArray[np.float32]
    bias: float

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            tensors = load_file(path)
            return cls(tensors["weights"].reshape(2**BITS), float(tensors["bias"][0]))
        except (SafetensorError, LookupError, ValueError) as error:
            raise GatewayError(f"{path} is damaged: {error}") from error

    def save(self, path: Path) -> None:
        save_file({"weights": self.weights, "bias": np.array([self.bias])}, path)

    def score(self, window: str) -> float:
        buckets, value = features(window)
        logit = self.bias + value * float(self.weights[buckets].sum())
        return 0.5 + 0.5 * math.tanh(logit / 2)  # the logistic function, which cannot overflow
