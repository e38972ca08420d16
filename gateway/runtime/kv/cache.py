"""Which cells are copied from the KV pool to the tiers, and which come back for a sequence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gateway.runtime.kv.pool import KvPool, Prefix
from gateway.runtime.kv.radix_tree import outside_images
from gateway.runtime.kv.tier import BLOCK_TOKENS, Block, Piece, Tier, block_end
from gateway.runtime.plan import Drop, Spill, Touch
from gateway.runtime.sequence import Origin

WORTH_RESTORING = 8  # tokens


@dataclass(frozen=True, slots=True)
class Reuse:
    """What a sequence need not compute: cells that it shares in the pool, then pieces to load."""

    shared: Prefix
    pieces: list[Piece]
    matched: int
    """How far its tokens are known anywhere. It is more than `length` where a state is lacking."""

    @property
    def length(self) -> int:
        return self.pieces[-1].end if self.pieces else self.shared.length


class PrefixCache:
    """Memory takes what is about to leave the pool. The disk takes all, since a worker may end.

    Cells are copied ahead, a few in each step, so that little is left to copy at an eviction.
    """

    def __init__(self, pool: KvPool) -> None:
        self.tiers: list[Tier] = []
        """The fastest first."""
        self._pool = pool
        self._spilled: defaultdict[int, dict[Tier, int]] = defaultdict(dict)
        """For each slot, the length up to which a tier has been offered its cells."""
        self._origins: dict[int, Origin] = {}
        pool.before_eviction = self._spill_the_rest

    @property
    def saves_states(self) -> bool:
        return bool(self.tiers) and not self._pool.rewindable

    def find(self, tokens: list[int], namespace: str) -> Reuse:
        """All but the last token can be reused: that one gives the logits."""
        pool = self._pool
        in_pool = pool.longest_prefix(tokens, namespace, resumable=not pool.rewindable)
        paths = [tier.match(tokens[:-1], namespace) for tier in self.tiers]
        in_tiers = outside_images(tokens, max((path[-1].end for path in paths if path), default=0))
        matched = max(in_pool.matched, in_tiers)

        state = None if pool.rewindable else _last_state(paths)
        if pool.rewindable and in_tiers >= in_pool.length + WORTH_RESTORING:
            return Reuse(in_pool, _between(paths, in_pool.length, in_tiers), matched)
        if state and state.start > in_pool.length:
            shared = pool.longest_prefix(tokens[: state.start + 1], namespace, resumable=False)
            pieces = _between(paths, shared.length, state.start)
            # The state goes last, because loading cells clears it.
            return Reuse(shared, [*pieces, Piece(state, state.start, state.start)], matched)
        return Reuse(in_pool, [], matched)

    def claim(self, reuse: Reuse, origin: Origin) -> int:
        """A slot that starts with the shared cells."""
        for tier in self.tiers:
            if used := [piece.block for piece in reuse.pieces if piece.block in tier]:
                self._touch(tier, used[-1], Origin())
        slot = self._pool.claim(reuse.shared)
        self._spilled.pop(slot, None)
        self._origins[slot] = origin
        return slot

    def spill_ahead(self, running: Mapping[int, int], most: int) -> None:
        """Copy about `most` cells to each tier. `running` has slots' lengths, without drafts."""
        for tier in self.tiers:
            budget = most
            for slot, length in self._due(tier, running):
                if budget <= 0:
                    break
                budget -= self._spill(tier, slot, length, budget, whole_blocks=slot in running)

    def checkpoint(self, slot: int) -> None:
        """Keep the recurrent state at the slot's end, with the cells that lead to it."""
        pool = self._pool
        length = pool.length(slot)
        for tier in self.tiers:
            self._spill(tier, slot, length, length)
            path = tier.match(pool.tokens(slot), pool.namespace(slot))
            if path and path[-1].end == length:
                parent = path[-1].block
                if state := parent.states.get(length) or self._add(tier, slot, parent, length, []):
                    self._touch(tier, state, self._origins[slot])

    def resize(self, tier: Tier, capacity: int) -> None:
        tier.capacity = capacity
        self._pool.edits += map(Drop, tier.shrink())

    def lose(self, block: Block) -> None:
        """Its data is gone, or cannot be used."""
        for tier in self.tiers:
            self._pool.edits += map(Drop, tier.remove(block))

    def _due(self, tier: Tier, running: Mapping[int, int]) -> Iterator[tuple[int, int]]:
        """Slots with cells that this tier should get soon, each with its length."""
        pool = self._pool
        if pool.rewindable:  # cells past a hybrid's last state are of no use
            for slot in pool.idle if tier.on_disk else pool.next_evicted():
                if pool.length(slot) > self._spilled[slot].get(tier, 0):
                    yield slot, pool.length(slot)
        preemption_is_near = 4 * pool.pinned > 3 * pool.capacity
        if tier.on_disk or not pool.rewindable or preemption_is_near:
            for slot, length in running.items():
                if length >= self._spilled[slot].get(tier, 0) + BLOCK_TOKENS:
                    yield slot, length

    def _spill_the_rest(self, slot: int) -> None:
        length = self._pool.length(slot)
        for tier in self.tiers if self._pool.rewindable else []:
            self._spill(tier, slot, length, length)

    def _spill(
        self, tier: Tier, slot: int, length: int, most: int, *, whole_blocks: bool = False
    ) -> int:
        """Copy the blocks that the tier lacks, until `most` cells are passed. It counts them."""
        if not tier.writable:
            return 0
        tokens, namespace = self._pool.tokens(slot)[:length], self._pool.namespace(slot)
        while tokens and tokens[-1] < 0:  # that image may be only partly computed
            tokens.pop()
        path = tier.match(tokens, namespace)
        parent, first = (path[-1].block, path[-1].end) if path else (tier.root(namespace), 0)
        if whole_blocks and length - first < BLOCK_TOKENS:
            self._spilled[slot][tier] = first  # it is still growing into a whole block
            return 0
        start = first
        while start < len(tokens):
            if start - first >= most:
                self._spilled[slot][tier] = start
                return start - first
            block = self._add(tier, slot, parent, start, tokens[start : block_end(tokens, start)])
            if not block:
                break
            parent, start = block, block.end
        self._spilled[slot][tier] = length
        if slot in self._pool.idle:
            self._touch(tier, parent, self._origins[slot])
        return start - first

    def _add(
        self, tier: Tier, slot: int, parent: Block, start: int, tokens: list[int]
    ) -> Block | None:
        if not (tier.writable and tier.fits(parent, tokens)):
            return None
        block = tier.add(parent, start, tokens)
        self._pool.edits += [*map(Drop, tier.shrink()), Spill(slot, block, self._origins[slot])]
        return block

    def _touch(self, tier: Tier, block: Block, origin: Origin) -> None:
        tier.touch(block)
        if block.on_disk:
            self._pool.edits.append(Touch(block, origin))


def _last_state(paths: list[list[Piece]]) -> Block | None:
    states = [
        state
        for path in paths
        for piece in path
        for length, state in piece.block.states.items()
        if length <= piece.end
    ]
    return max(states, key=lambda state: state.start, default=None)


def _between(paths: list[list[Piece]], start: int, end: int) -> list[Piece]:
    """Pieces that cover this range, each from the fastest tier that has it."""
    pieces = []
    for piece in (piece for path in paths for piece in path):
        if start < min(piece.end, end):
            pieces.append(Piece(piece.block, start, min(piece.end, end)))
            start = pieces[-1].end
    return pieces
