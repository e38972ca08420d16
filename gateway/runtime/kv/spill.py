"""Copies cells and recurrent states from the KV pool to the block stores."""

from collections.abc import Iterator, Mapping

from gateway.runtime.kv.pool import KvPool
from gateway.runtime.kv.store import BlockStore
from gateway.runtime.kv.tier import BLOCK_TOKENS, Block, block_end
from gateway.runtime.runner import ModelRunner
from gateway.runtime.sequence import Origin


class Spiller:
    """Memory takes what is about to leave the pool. The disk takes all, since a worker may end.

    Cells are copied ahead, a few in each step, so that little is left to copy at an eviction.
    """

    def __init__(self, model: ModelRunner, pool: KvPool, *, recurrent: bool) -> None:
        self.stores: list[BlockStore] = []
        self._model, self._pool, self._recurrent = model, pool, recurrent
        self._origins: dict[int, Origin] = {}
        self._offered: dict[int, dict[BlockStore, int]] = {}
        """For each slot, the length up to which each store has been offered its cells."""
        if not recurrent:  # cells past a recurrent model's last saved state are of no use
            pool.before_eviction = self._spill_whole

    def begin(self, slot: int, origin: Origin) -> None:
        """Note that the slot has gone to a new sequence."""
        self._origins[slot], self._offered[slot] = origin, {}

    def person(self, slot: int) -> str:
        return self._origins[slot].person

    def spill_ahead(self, running: Mapping[int, int], most: int) -> int:
        """Copy about `most` cells to each store, and count them. `running` has slots' lengths."""
        copied = 0
        for store in self.stores:
            left = most
            for slot, length in self._due(store, running):
                if left <= 0:
                    break
                left -= self._spill(store, slot, length, left, whole_blocks=slot in running)
            copied += most - left
        return copied

    def save_state(self, slot: int) -> None:
        """Save the recurrent state at the slot's end, with the cells that lead to it."""
        pool, length = self._pool, self._pool.length(slot)
        self._spill_whole(slot)
        for store in self.stores:
            path = store.tier.match(pool.tokens(slot), pool.namespace(slot))
            if path and path[-1].end == length and store.is_writable():
                parent = path[-1].block
                if state := parent.states.get(length) or self._add(store, slot, parent, length, []):
                    store.touch(state, self._origins[slot])

    def _due(self, store: BlockStore, running: Mapping[int, int]) -> Iterator[tuple[int, int]]:
        """Yield each slot with cells that this store should get soon, and its length."""
        pool = self._pool
        if not self._recurrent:
            leaving = pool.idle if store.is_persistent else pool.next_evicted()
            for slot in leaving:
                if pool.length(slot) > self._offered[slot].get(store, 0):
                    yield slot, pool.length(slot)
        preemption_is_near = 4 * pool.pinned > 3 * pool.capacity
        if store.is_persistent or self._recurrent or preemption_is_near:
            for slot, length in running.items():
                if length >= self._offered[slot].get(store, 0) + BLOCK_TOKENS:
                    yield slot, length

    def _spill_whole(self, slot: int) -> None:
        length = self._pool.length(slot)
        for store in self.stores:
            self._spill(store, slot, length, length)

    def _spill(
        self, store: BlockStore, slot: int, length: int, most: int, *, whole_blocks: bool = False
    ) -> int:
        """Copy the blocks that the store lacks, until `most` cells are passed, and count those."""
        if not store.is_writable():
            return 0
        tokens, namespace = self._pool.tokens(slot)[:length], self._pool.namespace(slot)
        while tokens and tokens[-1] < 0:  # that image may be only partly computed
            tokens.pop()
        path = store.tier.match(tokens, namespace)
        parent, first = (path[-1].block, path[-1].end) if path else (store.tier.root(namespace), 0)
        if whole_blocks and length - first < BLOCK_TOKENS:
            self._offered[slot][store] = first  # it is still growing into a whole block
            return 0
        start = first
        while start < len(tokens):
            if start - first >= most:
                self._offered[slot][store] = start
                return start - first
            block = self._add(store, slot, parent, start, tokens[start : block_end(tokens, start)])
            if not block:
                break
            parent, start = block, block.end
        self._offered[slot][store] = length
        if slot in self._pool.idle:
            store.touch(parent, self._origins[slot])
        return start - first

    def _add(
        self, store: BlockStore, slot: int, parent: Block, start: int, tokens: list[int]
    ) -> Block | None:
        if not store.tier.fits(parent, tokens):
            return None
        block = store.tier.add(parent, start, tokens, self.person(slot))
        store.resize(store.tier.capacity)
        store.put(block, self._model.save(slot, block), self._origins[slot])
        return block
