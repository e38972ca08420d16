"""One model's blocks on disk. A thread does the reading and writing, so no step waits for it."""

import logging
import os
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from gateway.config.cache import DiskLimits
from gateway.runtime.kv.disk.files import read_block, write_block, write_reference
from gateway.runtime.kv.disk.folder import PrefixFolder
from gateway.runtime.kv.disk.headers import list_blocks
from gateway.runtime.kv.store import BlockStore
from gateway.runtime.kv.tier import Block, BlockSizes, Tier
from gateway.runtime.sequence import Origin

MAX_UNWRITTEN_BYTES = 256 * 2**20
READ_WAIT_SECONDS = 0.005
RETRY_SECONDS = 60  # after a write has failed
ROLE_TOKENS = 8  # at most, before the words of a message
SLACK = 1 / 16  # the part of its size that may be written between two sweeps

logger = logging.getLogger(__name__)


class DiskStore(BlockStore):
    is_persistent = True

    def __init__(self, limits: DiskLimits, model: str, sizes: BlockSizes) -> None:
        """`model` names all that a block's data depends on, other than its tokens."""
        self.limits = limits
        super().__init__(Tier(int(limits.size * (1 - SLACK)), sizes, model))
        self._root = PrefixFolder(Path(limits.folder))
        self._folder = self._root.path / model
        self._thread = ThreadPoolExecutor(1, "cache")
        self._reads: dict[Block, Future[memoryview | None]] = {}
        self._writes: deque[tuple[Future[None], int]] = deque()
        self._lost: SimpleQueue[Block] = SimpleQueue()
        self._room = 0.0  # the bytes that may be written before the next sweep
        self._retry_at = 0.0
        self._sweep(0)
        self._adopt_files()

    def is_writable(self) -> bool:
        while self._writes and self._writes[0][0].done():
            self._writes.popleft()
        is_behind = sum(size for _, size in self._writes) >= MAX_UNWRITTEN_BYTES
        return not (is_behind or self._is_failing())

    def put(self, block: Block, data: memoryview, origin: Origin) -> None:
        self._writes.append((self._thread.submit(self._write, block, data, origin), len(data)))

    def drop(self, block: Block) -> None:
        self._thread.submit((self._folder / block.name).unlink, missing_ok=True)

    def touch(self, block: Block, origin: Origin) -> None:
        super().touch(block, origin)
        path = list(block.path())
        self._thread.submit(self._touch, path)
        if origin.subjects and (first := _first_with(origin.last_message, path[::-1])):
            self._thread.submit(self._refer, first, origin)

    def prefetch(self, blocks: list[Block]) -> None:
        for block in self._reads.keys() - blocks:
            self._reads.pop(block).cancel()
        for block in blocks:
            if block not in self._reads:
                self._reads[block] = self._thread.submit(read_block, self._folder, block)

    def is_ready(self, block: Block) -> bool:
        return block in self._reads and self._reads[block].done()

    def get(self, block: Block) -> memoryview | None:
        return self._reads[block].result()

    def await_read(self) -> None:
        wait(self._reads.values(), READ_WAIT_SECONDS, FIRST_COMPLETED)

    def await_writes(self) -> None:
        wait([write for write, _ in self._writes])

    def forget_lost(self) -> None:
        for _ in range(self._lost.qsize()):
            self.lose(self._lost.get())

    def close(self) -> None:
        self._thread.shutdown()

    def _is_failing(self) -> bool:
        return time.monotonic() < self._retry_at

    def _adopt_files(self) -> None:
        """Add the existing files to the tier. Delete orphans, and second files for one place."""
        blocks: dict[str, Block] = {}
        listed = [file for file in list_blocks(self._folder.glob("*")) if file.is_whole]
        for file in sorted(listed, key=lambda file: file.header.start):
            start, tokens, name = file.header.start, file.header.tokens, file.header.parent
            parent = blocks.get(name) if start else self.tier.root_named(name)
            if parent and not (tokens and (start, tokens[0]) in parent.children):
                blocks[file.path.name] = self.tier.add(parent, start, tokens, file.header.person)
            else:
                self._thread.submit(file.path.unlink, missing_ok=True)
        for file in sorted(listed, key=lambda file: file.last_used):
            if block := blocks.get(file.path.name):
                self.tier.touch(block)

    def _write(self, block: Block, data: memoryview, origin: Origin) -> None:
        # A block that many share may end in one user's words, so no later use renews it.
        expires = min(origin.received, time.time()) + self.limits.max_age
        if self._is_failing() or expires <= time.time() or not self._may_keep(origin):
            self._lost.put(block)
            return
        size = self.tier.size_of(block)
        if size > self._room:
            self._sweep(size)
        self._room -= size
        try:
            write_block(self._folder, block, data, expires=expires, origin=origin)
            if not self._may_keep(origin):  # it was erased during the write
                (self._folder / block.name).unlink(missing_ok=True)
                self._lost.put(block)
        except OSError as error:
            logger.warning("cache_disk is not being written to: %s", error.strerror)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._lost.put(block)

    def _refer(self, block: Block, origin: Origin) -> None:
        """Link a block to the conversation, since an earlier try may have written the same text."""
        with suppress(OSError):
            expires = time.time() + self.limits.max_age
            write_reference(self._folder, block, expires=expires, origin=origin)
            if erased := [
                s for s in origin.subjects if origin.received <= self._root.erased_at([s])
            ]:
                self._root.delete_files_of(erased)

    def _may_keep(self, origin: Origin) -> bool:
        return origin.received > max(self.limits.since, self._root.erased_at(origin.subjects))

    def _sweep(self, needed: int) -> None:
        self._room = max(needed, self.limits.size * SLACK)
        self._root.sweep(self.limits.size - self._room)

    def _touch(self, path: list[Block]) -> None:
        """Mark the path's files as used, parents most recently, so a sweep takes leaves first."""
        now = time.time_ns()
        for height, block in enumerate(path):
            used = now + 1000 * height
            try:
                os.utime(self._folder / block.name, ns=(used, used))
            except FileNotFoundError:
                self._lost.put(block)


def _first_with(message: range, path: list[Block]) -> Block | None:
    """Return the first block that holds the message's words, not only what precedes them."""
    for block, child in zip(path, [*path[1:], None], strict=True):
        used = child.start if child else block.end
        is_used_up = used == block.end and used > message.start + ROLE_TOKENS
        if block.tokens and message and (is_used_up or used >= message.stop):
            return block
    return None
