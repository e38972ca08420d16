"""Which running sequence gives way, when slots or cells run out."""

from collections.abc import Collection
from dataclasses import dataclass

from gateway.fairness.shares import Owner
from gateway.runtime.sequence import Sequence

SHORTEST_SLICE = 256


@dataclass(frozen=True)
class Capacity:
    slots: int
    cells: int

    def share(self, sequences: Collection[Sequence]) -> float:
        """Return the sequences' share of the slots or of the cells, whichever is larger."""
        cells = sum(len(sequence.tokens) for sequence in sequences)
        return max(len(sequences) / self.slots, cells / self.cells)


def heaviest(running: Collection[Sequence], capacity: Capacity) -> Sequence:
    """Return the youngest sequence of the heaviest key's heaviest user's heaviest request."""
    group = list(reversed(list(running)))
    for level in range(len(group[0].owner)):
        rivals: dict[str, list[Sequence]] = {}
        for sequence in group:
            rivals.setdefault(sequence.owner[level], []).append(sequence)
        group = max(rivals.values(), key=capacity.share)
    return group[0]


def victim_for(
    waiter: Sequence, running: Collection[Sequence], capacity: Capacity
) -> Sequence | None:
    """Choose a sequence to preempt: its owner exceeds a fair share, or its time slice is over.

    Two owners are compared at the level where they part. The victim's is left with at least what
    the waiter's then has, so that the two never swap back.
    """
    for level in range(len(waiter.owner)):
        ours = _under(waiter.owner[: level + 1], running)
        wanted = capacity.share([*ours, waiter])
        rivals = [each for each in _under(waiter.owner[:level], running) if each not in ours]
        if not rivals:
            continue
        victim = heaviest(rivals, capacity)
        theirs = _under(victim.owner[: level + 1], rivals)
        if capacity.share([each for each in theirs if each is not victim]) >= wanted:
            return victim
        # With more users than slots, users must alternate to get equal shares.
        another_user = level < len(waiter.owner) - 1
        if another_user and not ours and (over := next(filter(_slice_is_over, rivals), None)):
            return over
    return None


def _slice_is_over(sequence: Sequence) -> bool:
    """Return whether it has generated as much as it may have to recompute, which bounds waste."""
    return len(sequence.tokens) - sequence.admitted_at >= max(SHORTEST_SLICE, sequence.admitted_at)


def _under(start: Owner, sequences: Collection[Sequence]) -> list[Sequence]:
    return [sequence for sequence in sequences if sequence.owner[: len(start)] == start]
