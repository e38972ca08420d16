"""Which tokens a sequence has used, as the penalties see it."""

import copy
from collections import Counter, deque
from collections.abc import Sequence


class Usage:
    def __init__(self, prompt: Sequence[int], window: int | None) -> None:
        """With a window, only that many of the latest tokens count."""
        self.counts: Counter[int] = Counter()
        """Of the answer's tokens."""
        self._seen: set[int] = set()
        self._prompt, self._window = prompt, window
        self._latest: deque[int] = deque()

    def add(self, token: int) -> None:
        self.counts[token] += 1
        if self._window is None:
            self._seen.add(token)
            return
        self._latest.append(token)
        if len(self._latest) > self._window:
            self.counts -= Counter([self._latest.popleft()])

    def seen(self) -> set[int]:
        """In the prompt or the answer. An image's tokens are negative, and are left out."""
        if self._window is None:
            self._seen.update(token for token in self._prompt if token >= 0)
            self._prompt = ()
            return self._seen
        start = max(len(self._prompt) - (self._window - len(self._latest)), 0)
        return {token for token in self._prompt[start:] if token >= 0}.union(self.counts)

    def copy(self) -> "Usage":
        twin = copy.copy(self)
        twin.counts, twin._seen = self.counts.copy(), self._seen.copy()
        twin._latest = self._latest.copy()
        return twin
