"""A checkpoint's GGUF in the cache folder, at any quantization."""

from collections.abc import Callable
from pathlib import Path

from gateway.config.quantizations import DEFAULT_QUANTIZATION, QUANTIZATIONS, unknown_quantization
from gateway.errors import GatewayError
from gateway.progress import Report
from gateway.weights.cache import cache_path, prepared_folder, write_once
from gateway.weights.checkpoint import Checkpoint

SUFFIX = "-v2.gguf"  # raise it when the same checkpoint would convert to a different file

Quantize = Callable[[Path, Path, str, Report], None]
"""Writes a GGUF again, at a quantization. Only an engine can."""


def import_folder(checkpoint_folder: Path, quantization: str | None) -> Path:
    return prepared_folder(checkpoint_folder, _variant(quantization))


def local_import_path(checkpoint: Checkpoint, quantization: str | None) -> Path:
    return cache_path(checkpoint.folder, checkpoint.files(), SUFFIX, _variant(quantization))


def hub_import_path(folder: Path, quantization: str | None) -> Path:
    """Return the path of a hub import. A commit never changes, so its files are not needed."""
    if quantization and quantization not in QUANTIZATIONS:
        raise GatewayError(unknown_quantization(quantization))
    return import_folder(folder, quantization) / f"import{SUFFIX}"


def import_checkpoint(
    checkpoint: Checkpoint,
    target: Path,
    quantization: str | None,
    quantize: Quantize | None,
    report: Report,
    locate: Callable[[], Path] | None = None,
) -> None:
    def write(partial: Path) -> None:
        from gateway.weights.convert import convert  # its imports would stay in every worker

        if quantization in (None, DEFAULT_QUANTIZATION):
            convert(checkpoint, partial, report)
            return
        assert quantize
        assert quantization
        exact = partial.with_name("exact")
        try:
            convert(checkpoint, exact, report, exact=True)
            quantize(exact, partial, quantization, report)
        finally:
            exact.unlink(missing_ok=True)

    write_once(target, write, locate)


def _variant(quantization: str | None) -> str:
    return "" if quantization in (None, DEFAULT_QUANTIZATION) else f":{quantization}"
