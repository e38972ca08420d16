"""Disk space that is held back, because SQLite must write in order to delete."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

BLOCK_BYTES = 2**16


class Reserve:
    """A file of random bytes, which no file system compresses. It keeps its largest size."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._largest = 0  # of its sizes before a release

    def hold(self, size: int) -> None:
        """So much and all that was released, or an OSError and no more than before."""
        before = self._size()
        try:
            self._grow(max(size, self._largest))
        except OSError:
            with suppress(OSError):
                os.truncate(self._path, before)
            raise

    @contextmanager
    def released(self) -> Iterator[None]:
        if size := self._size():
            self._largest = max(size, self._largest)
            os.truncate(self._path, 0)
        try:
            yield
        finally:
            with suppress(OSError):  # it takes back as much as there is
                self._grow(self._largest)

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def _grow(self, size: int) -> None:
        if self._size() < size:
            self._path.touch(0o600)
            with self._path.open("ab", buffering=0) as file:
                while file.tell() < size:
                    file.write(os.urandom(BLOCK_BYTES))
