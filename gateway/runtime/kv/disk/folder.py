"""The folder of all models' block files, which servers and workers share with no lock.

Any of them may delete a file at any time. They tell one another of erasures and sizes through
empty files, called marks, in a folder beside it.
"""

import fcntl
import hashlib
import math
import os
import time
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from gateway.runtime.kv.disk.headers import MAX_AGE_SECONDS, REFERENCE, BlockFile, list_blocks

EVERYTHING = "*"  # in place of a conversation or a person
CLOCK_ROUNDING = 1e-6


class PrefixFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._marks = path.with_name(f"{path.name}-marks")

    def sweep(self, max_bytes: float = math.inf) -> None:
        """Delete the files that have expired, then the least recently used, down to this size."""
        now, kept = time.time(), 0
        for file in sorted(self._files(), key=lambda file: -file.last_used):
            expired = file.expires <= now
            kept += 0 if expired else file.size
            if expired or kept > max_bytes:
                with suppress(OSError):
                    file.path.unlink()
        for mark in self._marks.glob("erased-*"):
            with suppress(OSError):
                if mark.stat().st_mtime < now - MAX_AGE_SECONDS:  # no older request is written
                    mark.unlink()

    def erase(self, subjects: Mapping[str, float]) -> int:
        """Delete the files of conversations or people, and those that go on from them. Count them.

        Each comes with the time of its erasure. Its mark is made first: a worker that still holds
        the text looks for that after each write. The mark is filled once the files are gone, so
        that no server carries out the same erasure again.
        """
        due = {name: moment for name, moment in subjects.items() if not self._is_done(name, moment)}
        if not due:
            return 0
        self._marks.mkdir(0o700, parents=True, exist_ok=True)
        self._mark(due, done=False)
        count = self.delete_files_of(due)
        self._mark(due, done=True)
        return count

    def delete_files_of(self, subjects: Container[str]) -> int:
        files = sorted(self._files(), key=lambda file: file.header.start)
        own = [
            file
            for file in files
            if any(
                each in subjects
                for each in (EVERYTHING, file.header.conversation, file.header.person)
            )
        ]
        going = {file.path for file in own}
        going |= {file.parent for file in own if file.path.name.startswith(REFERENCE)}
        erased = 0
        for file in files:
            if file.path in going or file.parent in going:
                file.path.unlink(missing_ok=True)
                going.add(file.path)
                erased += 1
        return erased

    def erased_at(self, subjects: list[str]) -> float:
        """Return when any of these was last erased, or 0."""
        times = [0.0]
        for name in (*subjects, EVERYTHING):
            with suppress(OSError):
                times.append(self._erasure_mark(name).stat().st_mtime)
        return max(times)

    def claim_size(self, size: int) -> IO[str]:
        """Tell other servers of this one's `cache_disk`, until the returned file is closed."""
        self._marks.mkdir(0o700, parents=True, exist_ok=True)
        claim = (self._marks / f"size-{size}").open("a")
        fcntl.flock(claim, fcntl.LOCK_SH)
        return claim

    def claimed_size(self) -> int:
        """Return the largest `cache_disk` of the servers that are running."""
        sizes = [0]
        for mark in self._marks.glob("size-*"):
            with suppress(OSError, ValueError), mark.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    sizes.append(int(mark.name.removeprefix("size-")))
        return max(sizes)

    def _is_done(self, subject: str, moment: float) -> bool:
        try:
            mark = self._erasure_mark(subject).stat()
        except FileNotFoundError:
            return False
        return mark.st_size > 0 and mark.st_mtime > moment - CLOCK_ROUNDING

    def _mark(self, subjects: Mapping[str, float], *, done: bool) -> None:
        for subject, moment in subjects.items():
            mark, latest = self._erasure_mark(subject), max(moment, self.erased_at([subject]))
            with mark.open("a") as file:
                file.truncate(1 if done else 0)  # it takes no room, even on a full disk
            os.utime(mark, (latest, latest))

    def _files(self) -> list[BlockFile]:
        return list_blocks(self.path.glob("*/*"))

    def _erasure_mark(self, subject: str) -> Path:
        return self._marks / f"erased-{hashlib.sha256(subject.encode()).hexdigest()[:32]}"
