"""From an entry to a GGUF file that llama.cpp can open."""

from contextlib import suppress
from pathlib import Path

from gateway.config.entry import ModelEntry
from gateway.errors import GatewayError
from gateway.progress import Report
from gateway.weights.cache import cache_path, write_once
from gateway.weights.checkpoint import Checkpoint
from gateway.weights.source import locate

IMPORT_VERSION = 1  # raise it when the same checkpoint would convert to a different file


def prepare_gguf(entry: ModelEntry, report: Report, *, update: bool = False) -> Path:
    """Download and import what is missing. Only `update` looks for a newer hub revision."""
    found = None if update else _on_disk(entry)
    found = found or locate(entry, report, offline=False)
    path = _gguf_path(found)
    if isinstance(found, Checkpoint) and not path.exists():
        from gateway.weights.convert import convert  # its imports would stay in every worker

        write_once(path, lambda partial: convert(found, partial, report))
    return path


def is_prepared(entry: ModelEntry) -> bool:
    found = _on_disk(entry)
    return found is not None and _gguf_path(found).exists()


def _on_disk(entry: ModelEntry) -> Path | Checkpoint | None:
    with suppress(GatewayError):
        return locate(entry, lambda _: None, offline=True)
    return None


def _gguf_path(found: Path | Checkpoint) -> Path:
    if isinstance(found, Path):
        return found
    return cache_path(found.folder, found.files(), f"-v{IMPORT_VERSION}.gguf")
