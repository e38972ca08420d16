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
        """Of whichever they hold more of."""
        cells = sum(len(sequence.tokens) for sequence in sequences)
        return max(len(sequences) / self.slots, cells / self.cells)


def heaviest(running: Collection[Sequence], capacity: Capacity) -> Sequence:
    """The youngest sequence of the key with the largest share, and in it of the user, and so on."""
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
    """One whose owner holds more than a fair share, or else one whose time slice is over.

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
        # Where there are more users than slots, equal shares can only be had in turns.
        another_user = level < len(waiter.owner) - 1
        if another_user and not ours and (over := next(filter(_slice_is_over, rivals), None)):
            return over
    return None


def _slice_is_over(sequence: Sequence) -> bool:
    """A time slice is as long as what might have to be computed again, which bounds that waste."""
    return len(sequence.tokens) - sequence.admitted_at >= max(SHORTEST_SLICE, sequence.admitted_at)


def _under(start: Owner, sequences: Collection[Sequence]) -> list[Sequence]:
    return [sequence for sequence in sequences if sequence.owner[: len(start)] == start]
