"""A checkpoint's tensors, each read only when it is written."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, which most checkpoints use)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from gateway.errors import GatewayError
from gateway.weights.checkpoint import Checkpoint

Values = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Tensor:
    file: Path
    name: str
    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], Values]
    stays_exact: bool = False
    """Whether the tensor is never quantized. Only small ones are kept exact."""


def stored_tensors(checkpoint: Checkpoint) -> list[Tensor]:
    tensors = []
    for file in (checkpoint.folder / name for name in checkpoint.weight_names):
        with _open(file) as weights:
            for name in weights.keys():  # noqa: SIM118 (not a mapping)
                stored = weights.get_slice(name)
                shape, read = tuple(stored.get_shape()), partial(_read, file, name)
                tensors.append(Tensor(file, name, shape, stored.get_dtype(), read))
    return tensors


def _read(file: Path, name: str) -> Values:
    with _open(file) as weights:
        values: Values = weights.get_tensor(name)
    return values


def _open(file: Path) -> Any:
    try:
        return safe_open(file, framework="numpy")
    except SafetensorError as error:
        raise GatewayError(f"{file} is damaged: {error}") from error
