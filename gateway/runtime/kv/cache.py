"""The one owner of a model's KV cells, of their copies in the tiers, and of its recurrent states.

It has no clock and does no I/O of its own: the model and the stores are given to it.
"""

from collections import deque
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import islice

from gateway.runtime.kv.pool import KvPool, Prefix
from gateway.runtime.kv.radix_tree import outside_images
from gateway.runtime.kv.spill import Spiller
from gateway.runtime.kv.store import BlockStore
from gateway.runtime.kv.tier import Piece
from gateway.runtime.runner import ModelRunner, Span
from gateway.runtime.sequence import Origin, Sequence

WORTH_RESTORING = 8  # tokens
WORTH_SHARING = 16  # tokens that justify waiting for another's prefill, or a saved state
BLOCKS_A_STEP = 8  # to load a cell is a hundred times as quick as to compute it, or more
CLOSING_CELLS = 512  # copied at a time, when the worker ends
READ_AHEAD = 4  # blocks for each sequence

StoredPiece = tuple[BlockStore, Piece]


@dataclass(frozen=True, slots=True)
class Match:
    """The part of a prompt that need not be computed: cells in the pool, then pieces to load."""

    shared: Prefix
    pieces: list[StoredPiece]
    known: int
    """How many prompt tokens are cached anywhere. Without a recurrent state, not all are usable."""

    @property
    def length(self) -> int:
        return self.pieces[-1][1].end if self.pieces else self.shared.length


class KvCache:
    """A sequence is matched, acquires a slot, is extended and rewound, and is released.

    Its cells then stay as a cached prefix, until `extend` needs them for another sequence.
    """

    def __init__(
        self, model: ModelRunner, cells: int, slots: int, *, recurrent: bool, sharing: bool = True
    ) -> None:
        """A `recurrent` model can go on only from the end of a slot, or from a saved state."""
        self.capacity = cells
        self._model, self._recurrent, self._sharing = model, recurrent, sharing
        self._pool = KvPool(cells, slots, model.edit)
        self._spiller = Spiller(model, self._pool, recurrent=recurrent)
        self._slots: dict[Sequence, int] = {}
        self._forgotten: set[Sequence] = set()
        self._restoring: dict[Sequence, deque[StoredPiece]] = {}

    @property
    def stores(self) -> list[BlockStore]:
        """The tiers behind the pool, the fastest first."""
        return self._spiller.stores

    @stores.setter
    def stores(self, stores: list[BlockStore]) -> None:
        self._spiller.stores = stores

    @property
    def in_use(self) -> int:
        """The number of cells that running sequences hold."""
        return self._pool.pinned

    @property
    def cached(self) -> int:
        """The number of cells that only cached prefixes hold."""
        return self._pool.used - self._pool.pinned

    def match(self, tokens: list[int], namespace: str) -> Match:
        """Find the longest cached prefix, short of the last token, which gives the logits."""
        self._forget_lost()
        tokens = tokens if self._sharing else []
        in_pool = self._pool.longest_prefix(tokens, namespace, resumable=self._recurrent)
        stored = [
            (store, piece)
            for store in self.stores
            for piece in store.tier.match(tokens[:-1], namespace)
        ]
        in_tiers = outside_images(tokens, max((piece.end for _, piece in stored), default=0))
        known = max(in_pool.matched, in_tiers)
        if not self._recurrent and in_tiers >= in_pool.length + WORTH_RESTORING:
            return Match(in_pool, _between(stored, in_pool.length, in_tiers), known)
        if (state := _last_state(stored)) and (length := state[1].end) > in_pool.length:
            shared = self._pool.longest_prefix(tokens[: length + 1], namespace, resumable=False)
            # The state goes last, because loading cells clears it.
            return Match(shared, [*_between(stored, shared.length, length), state], known)
        return Match(in_pool, [], known)

    def shareable(self, sequence: Sequence) -> int:
        """Count the tokens that it may reuse: its own person's, and others' up to a boundary."""
        tokens, person = sequence.tokens, sequence.origin.person
        if sequence.boundaries is None:
            return len(tokens)
        self._forget_lost()
        own = agreed = ended = 0
        for length, slots, is_end in self._pool.agreements(tokens, sequence.namespace):
            agreed, ended = max(agreed, length), max(ended, length if is_end else 0)
            if length > own and person in map(self._spiller.person, slots):
                own = length
        for store in self.stores:
            if pieces := store.tier.match(tokens, sequence.namespace):
                agreed = max(agreed, pieces[-1].end)
                own = max(own, store.tier.sent_by(person, pieces, to_a_state=self._recurrent))
        return max(own, sequence.boundaries.shareable(agreed, ended))

    def cells_needed(self, sequence: Sequence, match: Match) -> int:
        """Count the cells that would come into use, were all of the sequence's tokens computed."""
        return len(sequence.tokens) - match.shared.length + self._pool.unpinned(match.shared)

    def acquire(self, sequence: Sequence, match: Match) -> None:
        """Give the sequence a slot with the shared cells. `restore` then loads the rest."""
        for store, piece in dict(match.pieces).items():  # each store's last
            store.touch(piece.block, Origin())
        slot = self._slots[sequence] = self._pool.claim(match.shared)
        self._spiller.begin(slot, sequence.origin)
        if match.pieces:
            self._restoring[sequence] = deque(match.pieces)
        if not self._saves_states:
            sequence.checkpoints = set()
        elif match.known >= match.length + WORTH_SHARING:
            sequence.checkpoints.add(match.known)  # two prompts part here, so a third may too

    def share_later(self, sequence: Sequence, length: int) -> bool:
        """Arrange for others to start from this many of its tokens, and say whether they can."""
        if self._saves_states:
            sequence.checkpoints.add(length)
        return self._sharing and (self._saves_states or not self._recurrent)

    def length(self, sequence: Sequence) -> int:
        """Count the sequence's tokens that have cells."""
        return self._pool.length(self._slots[sequence])

    def next_tokens(self, sequence: Sequence, most: int) -> list[int]:
        """Return up to `most` tokens that lack cells. They stop where a state is to be saved."""
        start = self.length(sequence)
        end = min([start + most, *(length for length in sequence.checkpoints if length > start)])
        return sequence.tokens[start:end]

    def extend(self, sequence: Sequence, tokens: list[int], outputs: int) -> Span:
        """Take cells for the next pass, evicting the least recently used prefixes for them."""
        self._pool.extend(self._slots[sequence], tokens)
        return Span(self._slots[sequence], tokens, outputs)

    def save_checkpoints(self, computed: Iterable[Sequence]) -> None:
        """After a pass, save the recurrent state of each sequence that stands at a checkpoint."""
        for sequence in computed:
            if self.length(sequence) in sequence.checkpoints:
                self._spiller.save_state(self._slots[sequence])

    def rewind(self, sequence: Sequence, length: int) -> None:
        """Free the cells of wrong guesses."""
        self._pool.rewind(self._slots[sequence], length)

    def release(self, sequence: Sequence, *, will_return: bool = False) -> None:
        """Take the sequence's slot back. Its cells stay as a cached prefix, if they are whole."""
        slot, unloaded = self._slots.pop(sequence), self._restoring.pop(sequence, None)
        if will_return and self._saves_states and not unloaded:
            self._spiller.save_state(slot)
        self._pool.release(slot, keep=self._sharing and not (self._recurrent and unloaded))
        if sequence in self._forgotten:
            self._forgotten.remove(sequence)
            self.forget({sequence.origin.person})

    def forget(self, people: Container[str]) -> None:
        """Free all that these people have cached. Their running answers go on, and are not kept."""
        for slot in [slot for slot in self._pool.idle if self._spiller.person(slot) in people]:
            self._pool.discard(slot)
        for store in self.stores:
            store.forget(people)
        self._forgotten |= {each for each in self._slots if each.origin.person in people}

    def restore(self) -> dict[Sequence, bool]:
        """Load a few of the blocks that sequences wait for, and return those that wait no more.

        One that maps to False lacked a block. It has been released, and must start again.
        """
        ended, loaded = {}, 0
        while loaded < BLOCKS_A_STEP and (ready := self._ready_to_load()):
            loaded += len(ready)
            for sequence in ready:
                if not self._load_piece(sequence):
                    del self._restoring[sequence]
                    self._pool.release(self._slots.pop(sequence), keep=False)
                    ended[sequence] = False
                elif not self._restoring[sequence]:
                    del self._restoring[sequence]
                    ended[sequence] = True
        return ended

    def await_restore(self) -> None:
        """Wait briefly for a slow store, in a step that has nothing to compute."""
        for store in self.stores:
            store.await_read()

    def spill_ahead(self, most: int) -> int:
        """Copy about `most` cells to each tier that wants them, and count them."""
        if not self.stores:
            return 0
        self._forget_lost()
        return self._spiller.spill_ahead(self._running_lengths(), most)

    def close(self) -> None:
        """Copy what is left in the pool to the stores that outlive the worker, and close them."""
        self.stores = [store for store in self.stores if store.is_persistent]
        for store in self.stores:
            store.await_writes()
            while self._spiller.spill_ahead(self._running_lengths(), CLOSING_CELLS):
                store.await_writes()
            store.close()

    @property
    def _saves_states(self) -> bool:
        return self._recurrent and bool(self.stores)

    def _running_lengths(self) -> dict[int, int]:
        """Map each slot in use to the length that is safe to copy, which leaves out drafts."""
        return {
            slot: min(self._pool.length(slot), len(sequence.tokens))
            for sequence, slot in self._slots.items()
            if sequence not in self._restoring
        }

    def _forget_lost(self) -> None:
        for store in self.stores:
            store.forget_lost()

    def _ready_to_load(self) -> list[Sequence]:
        pieces = self._restoring.values()
        coming = [each for queue in pieces for each in islice(queue, READ_AHEAD)]
        for store in self.stores:
            store.prefetch([piece.block for owner, piece in coming if owner is store])
        ready = []
        for sequence, queue in self._restoring.items():
            store, piece = queue[0]
            if store not in self.stores or store.is_ready(piece.block):
                ready.append(sequence)
        return ready

    def _load_piece(self, sequence: Sequence) -> bool:
        store, piece = self._restoring[sequence].popleft()
        if store not in self.stores:  # the limits have changed
            return False
        if (data := store.get(piece.block)) is not None:
            if tokens := piece.tokens:
                self._spiller.spill_ahead({}, most=2 * len(tokens))  # as beside a prefill
                self._pool.extend(self._slots[sequence], tokens)
            if self._model.load(self._slots[sequence], piece, data):
                return True
        store.lose(piece.block)
        return False


def _last_state(stored: list[StoredPiece]) -> StoredPiece | None:
    states = [
        (store, Piece(state, length, length))
        for store, piece in stored
        for length, state in piece.block.states.items()
        if length <= piece.end
    ]
    return max(states, key=lambda state: state[1].end, default=None)


def _between(stored: list[StoredPiece], start: int, end: int) -> list[StoredPiece]:
    """Cover this range with pieces, each from the fastest store that has it."""
    pieces = []
    for store, piece in stored:
        if start < (stop := min(piece.end, end)):
            pieces.append((store, Piece(piece.block, start, stop)))
            start = stop
    return pieces
