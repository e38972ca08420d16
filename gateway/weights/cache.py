"""Prepared weights in the user's cache folder. A file there is always whole."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from gateway.errors import GatewayError


def cache_folder() -> Path:
    return user_cache_path("gateway")


def prepared_folder(folder: Path, variant: str = "") -> Path:
    """Return where a folder's prepared files belong. A hub folder's path includes its commit."""
    return cache_folder() / "weights" / digest(f"{folder.resolve()}{variant}")


def cache_path(folder: Path, files: list[Path], suffix: str, variant: str = "") -> Path:
    """Return a cache path that changes whenever any of the files does."""
    state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return prepared_folder(folder, variant) / f"{digest(repr(state))}{suffix}"


def write_once(
    target: Path, write: Callable[[Path], object], locate: Callable[[], Path] | None = None
) -> None:
    """Have `write` make the file, unless it exists or another process is making it.

    `locate` gives the target's `cache_path` again, to show that its sources were not replaced.
    """

    def write_checked(partial: Path) -> None:
        write(partial)
        if locate and locate() != target:
            raise GatewayError("its files changed while they were being read. Try again")

    if target.exists():
        return
    with FileLock(target.with_name("lock")):
        if target.exists():
            return
        outdated = list(target.parent.glob(f"*{target.suffix}"))
        write_whole(target, write_checked)
        for path in outdated:
            path.unlink()


def write_whole(target: Path, write: Callable[[Path], object]) -> None:
    """Write the file atomically. The caller must hold a lock on the folder."""
    partial = target.with_name("partial")  # one name, so that a killed writer's file is replaced
    try:
        write(partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
