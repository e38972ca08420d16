"""Reads the small tensor files of a classifier's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from gateway.errors import GatewayError


@contextmanager
def reading(path: Path) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield the file's tensors. A missing or misshapen one in the block is reported as damage."""
    try:
        yield load_file(path)
    except (SafetensorError, LookupError, ValueError) as error:
        raise GatewayError(f"{path} is damaged: {error}") from error
