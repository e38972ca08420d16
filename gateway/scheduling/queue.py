"""The sequences that wait, in a line for each caller."""

from collections import Counter, OrderedDict
from collections.abc import Iterable

from gateway.scheduling.sequence import Sequence


class FairQueue:
    def __init__(self) -> None:
        self._lines: dict[str, OrderedDict[Sequence, None]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def add(self, sequence: Sequence, *, first: bool = False) -> None:
        line = self._lines.setdefault(sequence.caller, OrderedDict())
        line[sequence] = None
        line.move_to_end(sequence, last=not first)

    def discard(self, sequence: Sequence) -> None:
        if sequence in self._lines.get(sequence.caller, ()):
            line = self._lines.pop(sequence.caller)
            del line[sequence]
            if line:
                self._lines[sequence.caller] = line  # behind the other callers

    def next(self, running: Iterable[Sequence]) -> Sequence:
        """The oldest of the caller who has the fewest running. Callers that tie take turns."""
        counts = Counter(sequence.caller for sequence in running)
        return next(iter(self._lines[min(self._lines, key=counts.__getitem__)]))
