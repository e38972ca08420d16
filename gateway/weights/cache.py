"""Prepared weights in the user's cache folder. A file there is always whole."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def cache_path(folder: Path, files: list[Path], suffix: str) -> Path:
    """Where the prepared form of these files belongs. It changes when any of them does.

    A hub folder's path holds its commit, so each revision has a place of its own.
    """
    state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    place = user_cache_path("gateway") / "weights" / _digest(str(folder.resolve()))
    return place / f"{_digest(repr(state))}{suffix}"


def write_once(target: Path, write: Callable[[Path], None]) -> None:
    """Have `write` make the file, unless it exists or another process is making it."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name("partial")  # one name, so that a killed writer's file is replaced
    with FileLock(target.with_name("lock")):
        if target.exists():
            return
        outdated = list(target.parent.glob(f"*{target.suffix}"))
        try:
            write(partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        for path in outdated:
            path.unlink()


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
