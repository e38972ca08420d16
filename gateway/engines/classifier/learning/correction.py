"""What the operator's labels add to a classifier's logits. The classifier itself never changes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import save_file

from gateway.engines.classifier.encoders.head import Vector
from gateway.engines.classifier.ngrams import HASHING
from gateway.engines.classifier.tensors import reading


@dataclass(frozen=True, eq=False, slots=True)
class Reading:
    """What the stages made of one window."""

    window: str
    logit: float
    features: Vector | None = None
    """The features from a sentence encoder, if one read the window."""


@dataclass(frozen=True, eq=False)
class Correction:
    ngram_weights: Vector
    feature_weights: Vector
    """Empty where there was no sentence encoder."""

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path) as tensors:
            return cls(tensors["ngram_weights"].reshape(HASHING.size), tensors["feature_weights"])

    def save(self, path: Path) -> None:
        save_file(vars(self), path)

    def scaled(self, factor: float) -> "Correction":
        return Correction(self.ngram_weights * factor, self.feature_weights * factor)

    def of(self, reading: Reading) -> float:
        buckets, value = HASHING.features(reading.window)
        shift = value * float(self.ngram_weights[buckets].sum())
        if reading.features is not None and len(self.feature_weights):
            shift += float(np.dot(self.feature_weights, reading.features))
        return shift
