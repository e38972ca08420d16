"""The sequences that wait for a slot, in a line for each owner."""

from collections import Counter, OrderedDict
from collections.abc import Iterable

from gateway.fairness.shares import Owner, prefixes
from gateway.runtime.sequence import Sequence


class WaitingQueue:
    def __init__(self) -> None:
        self._lines: dict[Owner, OrderedDict[Sequence, None]] = {}
        self._branches: dict[Owner, OrderedDict[Owner, None]] = {}
        """For each prefix of an owner, the longer prefixes that have a line, in queue order."""
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, sequence: Sequence, *, first: bool = False) -> None:
        """Queue a sequence. `first` puts it before its user's others, never another user's."""
        owner = sequence.owner
        line = self._lines.setdefault(owner, OrderedDict())
        line[sequence] = None
        self._length += 1
        for level in range(len(owner)):
            self._branches.setdefault(owner[:level], OrderedDict())[owner[: level + 1]] = None
        if first:
            line.move_to_end(sequence, last=False)
            self._branches[owner[:-1]].move_to_end(owner, last=False)

    def discard(self, sequence: Sequence) -> None:
        """Remove a sequence if queued, and move its owner behind the others at each level."""
        owner = sequence.owner
        if sequence not in self._lines.get(owner, ()):
            return
        del self._lines[owner][sequence]
        self._length -= 1
        if not self._lines[owner]:
            del self._lines[owner]
        for level in reversed(range(len(owner))):
            start, siblings = owner[: level + 1], self._branches[owner[:level]]
            del siblings[start]
            if start in self._lines or start in self._branches:
                siblings[start] = None
            elif not siblings:
                del self._branches[owner[:level]]

    def next(self, running: Iterable[Sequence]) -> Sequence:
        """Return the next sequence of the key, then user, then request with the fewest running."""
        counts = Counter(prefix for sequence in running for prefix in prefixes(sequence.owner))
        path: Owner = ()
        while path not in self._lines:
            branches = self._branches[path]
            idle = next((each for each in branches if not counts[each]), None)
            path = idle or min(branches, key=counts.__getitem__)
        return next(iter(self._lines[path]))
