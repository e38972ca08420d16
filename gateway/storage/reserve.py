"""Disk space that is held back, because SQLite must write in order to delete."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

BLOCK_BYTES = 2**16


class Reserve:
    """A file of zeros. It keeps the largest size that was asked of it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def hold(self, size: int) -> None:
        """All of it, or an OSError and no more than before."""
        before = self._size()
        try:
            self._grow(size)
        except OSError:
            with suppress(OSError):
                os.truncate(self._path, before)
            raise

    @contextmanager
    def released(self) -> Iterator[None]:
        size = self._size()
        if size:
            os.truncate(self._path, 0)
        try:
            yield
        finally:
            with suppress(OSError):  # it takes back as much as there is
                self._grow(size)

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def _grow(self, size: int) -> None:
        if self._size() < size:
            self._path.touch(0o600)
            with self._path.open("ab", buffering=0) as file:
                while file.tell() < size:
                    file.write(bytes(BLOCK_BYTES))
