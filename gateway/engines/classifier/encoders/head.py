"""Our own small network over a sentence encoder's embedding and the n-grams' logit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from gateway.engines.classifier.tensors import reading

Vector = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Head:
    mean: Vector
    deviation: Vector
    hidden_weights: Vector
    hidden_bias: Vector
    weights: Vector
    bias: Vector
    ngram_weight: Vector

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path) as tensors:
            return cls(**{name: tensors[name].astype(np.float32) for name in cls.__annotations__})

    def save(self, path: Path) -> None:
        tensors = vars(self) | {"hidden_weights": self.hidden_weights.astype(np.float16)}
        save_file({name: np.ascontiguousarray(each) for name, each in tensors.items()}, path)

    def read(self, embedding: Vector, ngram_logit: float) -> tuple[float, Vector]:
        """Return the logit, and the features (of norm about 1) that a correction may weigh."""
        inputs = (embedding - self.mean) / self.deviation
        hidden = np.maximum(self.hidden_weights @ inputs + self.hidden_bias, 0)
        logit = self.weights @ hidden + self.bias[0] + self.ngram_weight[0] * ngram_logit
        return float(logit), (inputs / np.sqrt(len(inputs))).astype(np.float32)
