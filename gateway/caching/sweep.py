"""Bounds the files of all models together. Any process may delete any of them at any time."""

import math
import time
from contextlib import suppress
from pathlib import Path


def sweep(root: Path, *, max_age: float, max_bytes: float = math.inf) -> None:
    """Delete the files that were written too long ago, then the least recently used.

    Age counts from the write, because a block that many share may end in one user's words.
    """
    oldest = time.time() - max_age
    files = []
    with suppress(OSError):
        for path in root.glob("*/*"):
            with suppress(OSError):
                files.append((path, path.lstat()))
    kept = 0
    for path, status in sorted(files, key=lambda file: -file[1].st_atime_ns):
        expired = status.st_mtime < oldest
        kept += 0 if expired else status.st_size
        if expired or kept > max_bytes:
            with suppress(OSError):
                path.unlink()
