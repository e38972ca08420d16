"""Carries out the scheduler's edits, and moves blocks between the model and the cache tiers."""

from dataclasses import dataclass
from itertools import islice

from gateway.config.cache import CacheLimits
from gateway.runtime.kv.disk.store import DiskStore
from gateway.runtime.kv.tier import Block, BlockSizes, Tier
from gateway.runtime.plan import Drop, Edit, Spill, Touch
from gateway.runtime.runner import ModelRunner
from gateway.runtime.scheduling.scheduler import Scheduler
from gateway.runtime.sequence import Sequence

BLOCKS_A_STEP = 8  # to load a cell is a hundred times as quick as to compute it, or more
READ_AHEAD = 4  # blocks for each sequence
DISK_WAIT_SECONDS = 0.005


@dataclass(frozen=True)
class Cacheable:
    """A model whose cells can be saved."""

    fingerprint: str
    """It names all that they depend on, other than their tokens."""
    sizes: BlockSizes


class Copier:
    def __init__(self, model: ModelRunner, scheduler: Scheduler) -> None:
        self._model, self._scheduler, self._cache = model, scheduler, scheduler.cache
        self._blocks: dict[Block, memoryview] = {}
        self._memory: Tier | None = None
        self._disk: DiskStore | None = None

    @property
    def used(self) -> tuple[int, int]:
        """The bytes in memory, and on disk."""
        return self._memory.used if self._memory else 0, self._disk.tier.used if self._disk else 0

    def set_limits(self, limits: CacheLimits, model: Cacheable) -> None:
        self._memory = self._memory or Tier(limits.memory, model.sizes)
        self._cache.resize(self._memory, limits.memory)
        self._catch_up()
        if self._disk and self._disk.limits != limits.disk:
            self._disk.close()
            self._disk = None
        if limits.disk and not self._disk:
            self._disk = DiskStore(limits.disk, model.fingerprint, model.sizes)
        tiers = [self._memory, *([self._disk.tier] if self._disk else [])]
        self._cache.tiers = [tier for tier in tiers if tier.capacity]

    def apply(self, edits: list[Edit]) -> None:
        disk = self._disk
        for edit in edits:
            match edit:
                case Spill(slot, block, origin) if disk and block.on_disk:
                    disk.put(block, self._model.save(slot, block), origin)
                case Spill(slot, block):
                    self._blocks[block] = self._model.save(slot, block)
                case Drop(block) if disk and block.on_disk:
                    disk.drop(block)
                case Drop(block):
                    del self._blocks[block]
                case Touch(block, origin):
                    assert disk
                    disk.touch(block, origin)
                case _:
                    self._model.edit(edit)

    def restore(self) -> None:
        """Admit sequences, and load the blocks that are at hand. The sequences take turns."""
        self._check_disk()
        if self._scheduler.waiting and self._cache.tiers:
            self._scheduler.admit()
        loaded = 0
        while loaded < BLOCKS_A_STEP and (ready := self._ready()):
            for sequence in ready:
                self._scheduler.restored(sequence, loaded=self._load(sequence))
            loaded += len(ready)

    def await_disk(self) -> None:
        """For a step that has nothing to compute."""
        if self._disk:
            self._disk.await_read(DISK_WAIT_SECONDS)

    def spill_ahead(self) -> bool:
        """Copy a little, between requests. False once there is nothing to copy."""
        self._check_disk()
        self._scheduler.spill_ahead()
        edits = self._scheduler.pool.take_edits()
        self.apply(edits)
        return any(isinstance(edit, Spill) for edit in edits)

    def close(self) -> None:
        if disk := self._disk:
            self._cache.tiers = [disk.tier]
            while self.spill_ahead() or not (disk.tier.writable or disk.is_failing):
                disk.await_writes()
            disk.close()

    def _catch_up(self) -> None:
        self.apply(self._scheduler.pool.take_edits())

    def _check_disk(self) -> None:
        if disk := self._disk:
            disk.tier.writable = not (disk.is_behind or disk.is_failing)
            for block in disk.take_lost():
                self._cache.lose(block)

    def _ready(self) -> list[Sequence]:
        restoring, disk = self._scheduler.restoring, self._disk
        if restoring:
            self._catch_up()  # a block that is wanted may be still to be saved
        if not disk:
            return list(restoring)
        coming = [
            each.block for pieces in restoring.values() for each in islice(pieces, READ_AHEAD)
        ]
        disk.prefetch([block for block in coming if block.on_disk])
        return [
            sequence
            for sequence, pieces in restoring.items()
            if not pieces[0].block.on_disk or disk.is_read(pieces[0].block)
        ]

    def _load(self, sequence: Sequence) -> bool:
        scheduler, disk = self._scheduler, self._disk
        piece = scheduler.restoring[sequence][0]
        block = piece.block
        data = disk.get(block) if disk and block.on_disk else self._blocks.get(block)
        if data is None:
            return False
        scheduler.make_room(sequence)
        self._catch_up()
        return self._model.load(scheduler.running[sequence], piece, data)
