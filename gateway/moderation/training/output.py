"""Replaces a trained classifier's folder only once its successor is whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gateway.engines.classifier.folder import ENCODER_FILES, MANIFEST, OWN_FILES
from gateway.errors import GatewayError

OUR_FILES = {*ENCODER_FILES, *OWN_FILES, "model.safetensors"}


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `target` if the block succeeds."""
    target = target.resolve()
    _check_replaceable(target)
    partial, previous, lock = (
        target.with_name(f".{target.name}.{suffix}") for suffix in ("partial", "previous", "lock")
    )
    try:
        with FileLock(lock, timeout=0):
            if previous.exists() and not target.exists():  # killed between the renames below
                previous.rename(target)
            for leftover in (partial, previous):
                shutil.rmtree(leftover, ignore_errors=True)
            partial.mkdir()
            try:
                yield partial
                for path in partial.iterdir():
                    path.chmod(partial.stat().st_mode & 0o666)  # safetensors writes private files
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
                _check_replaceable(target)
                if target.exists():
                    target.rename(previous)
                partial.rename(target)
                shutil.rmtree(previous, ignore_errors=True)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
                lock.unlink(missing_ok=True)
    except Timeout:
        raise GatewayError(f"another training run is writing {target}") from None


def _check_replaceable(target: Path) -> None:
    if target == Path.cwd():
        raise GatewayError("the output folder is replaced whole, so it cannot be the current one")
    names = {path.name for path in target.iterdir()} - {".DS_Store"} if target.exists() else set()
    if foreign := sorted(names - OUR_FILES if MANIFEST in names else names):
        raise GatewayError(f"{target} holds {foreign[0]}, which would be lost. Name another folder")
