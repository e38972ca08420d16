"""The ledger of the KV pool: which tokens each slot holds, and which cells slots share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from gateway.scheduling.plan import Share, Truncate


@dataclass(eq=False, slots=True)
class Slot:
    """One of the model's sequence ids."""

    id: int
    tokens: list[int] = field(default_factory=list)
    runs: list[tuple[int, int]] = field(default_factory=list)
    """(claim, start): the cells from `start` to the next run were computed under that claim.

    Slots share a cell exactly when they have the same claim at the same position.
    """


@dataclass(frozen=True, slots=True)
class Prefix:
    slot: Slot
    length: int


class KvPool:
    """A released slot keeps its tokens as a cached prefix until its room is needed."""

    def __init__(self, cells: int, slots: int, *, rewindable: bool) -> None:
        self.capacity = cells
        self.rewindable = rewindable
        self.used = 0
        self._slots = [Slot(index) for index in range(slots)]
        self._idle = list(self._slots)  # least recently used first
        self._claims = count()
        self._edits: list[Truncate | Share] = []

    def longest_prefix(self, tokens: list[int]) -> Prefix:
        """The most of `tokens` that any slot can supply, short of the last, which gives logits."""
        wanted = tokens[:-1]
        prefixes = []
        for slot in self._slots:
            length = common_length(slot.tokens, wanted)
            usable = self.rewindable or length == len(slot.tokens)
            prefixes.append(Prefix(slot, length if usable else 0))
        return max(prefixes, key=lambda prefix: (prefix.length, -len(prefix.slot.tokens)))

    def cells(self, slots: Iterable[Slot], prefix: Prefix | None = None) -> int:
        """How many distinct cells these slots, and this prefix, hold between them."""
        held = [(slot, len(slot.tokens)) for slot in slots]
        if prefix:
            held.append((prefix.slot, prefix.length))
        lengths: dict[int, int] = {}
        for slot, end in held:
            for claim, start in reversed(slot.runs):
                if start < end:
                    lengths[claim] = max(lengths.get(claim, 0), end - start)
                    end = start
        return sum(lengths.values())

    def claim(self, prefix: Prefix) -> Slot:
        """Take an idle slot, and start it with this prefix."""
        source, length = prefix.slot, prefix.length
        if source in self._idle and length == len(source.tokens):
            slot = source  # a conversation's next turn: nothing is lost by going on in place
        else:
            slot = min(self._idle, key=lambda idle: bool(idle.tokens))  # empty, else the oldest
        self._idle.remove(slot)
        self._truncate(slot, length if slot is source else 0)
        if slot is not source and length:
            slot.tokens = source.tokens[:length]
            slot.runs = [run for run in source.runs if run[1] < length]
            self._edits.append(Share(source.id, slot.id, length))
        slot.runs.append((next(self._claims), length))
        return slot

    def release(self, slot: Slot) -> None:
        self._idle.append(slot)

    def extend(self, slot: Slot, tokens: list[int]) -> None:
        """Record new cells, dropping the least recently used prefixes to make room."""
        slot.tokens += tokens
        self.used += len(tokens)
        for idle in self._idle:
            if self.used <= self.capacity:
                break
            self._truncate(idle, 0)

    def take_edits(self) -> list[Truncate | Share]:
        """What the model must do, in order, for its pool to match this ledger."""
        edits, self._edits = self._edits, []
        return edits

    def _truncate(self, slot: Slot, length: int) -> None:
        slot.runs = [run for run in slot.runs if run[1] < length]
        if length < len(slot.tokens):
            del slot.tokens[length:]
            self._edits.append(Truncate(slot.id, length))
            self.used = self.cells(self._slots)


def common_length(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
