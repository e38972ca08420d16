"""The folder of all models' block files, which servers and workers share with no lock.

Any of them may delete a file at any time. They tell one another of erasures and sizes through
empty files, called marks, in a folder beside it.
"""

import fcntl
import hashlib
import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from gateway.runtime.kv.disk.headers import MAX_AGE_SECONDS, REFERENCE, BlockFile, list_blocks

EVERYTHING = "*"  # in place of a conversation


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

    def erase(self, conversation: str) -> int:
        """Delete a conversation's files and those that go on from them, and count them.

        The mark comes first. A worker that still holds the text looks for it after each write.
        """
        mark, now = self._erasure_mark(conversation), time.time()
        self._marks.mkdir(0o700, parents=True, exist_ok=True)
        mark.touch()
        os.utime(mark, (now, now))  # the file system's own clock lags
        return self.delete_files_of(conversation)

    def delete_files_of(self, conversation: str) -> int:
        files = sorted(self._files(), key=lambda file: file.header.start)
        own = [file for file in files if conversation in (EVERYTHING, file.header.conversation)]
        going = {file.path for file in own}
        going |= {file.parent for file in own if file.path.name.startswith(REFERENCE)}
        erased = 0
        for file in files:
            if file.path in going or file.parent in going:
                file.path.unlink(missing_ok=True)
                going.add(file.path)
                erased += 1
        return erased

    def erased_at(self, conversation: str) -> float:
        """Return when the conversation was last erased, or 0."""
        times = [0.0]
        for name in (conversation, EVERYTHING):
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

    def _files(self) -> list[BlockFile]:
        return list_blocks(self.path.glob("*/*"))

    def _erasure_mark(self, conversation: str) -> Path:
        return self._marks / f"erased-{hashlib.sha256(conversation.encode()).hexdigest()[:32]}"
