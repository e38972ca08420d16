"""Micro-batching for an encoder: which of the queued texts are packed into the next batch."""

import heapq
from collections import OrderedDict
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

Text = TypeVar("Text", bound=Hashable)


class Packer(Generic[Text]):
    """Batches take the shortest texts, so most callers wait least. Nothing waits for company.

    Every second batch takes the oldest texts instead, so that a long one never starves.
    """

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._lengths: OrderedDict[Text, int] = OrderedDict()  # oldest first
        self._shortest: list[tuple[int, int, Text]] = []  # a heap; it may hold texts that are gone
        self._arrivals = count()
        self._by_age = True

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, text: Text, length: int) -> None:
        self._lengths[text] = length
        heapq.heappush(self._shortest, (length, next(self._arrivals), text))

    def discard(self, text: Text) -> None:
        self._lengths.pop(text, None)
        if len(self._shortest) > 2 * len(self._lengths):
            self._shortest = sorted(each for each in self._shortest if each[2] in self._lengths)

    def take(self) -> list[Text]:
        """Texts of at most the budget in all, or a single longer one."""
        self._by_age = not self._by_age
        batch: list[Text] = []
        room = self._budget
        for first in (self._oldest, self._least) if self._by_age else (self._least,):
            while self._lengths and (self._lengths[text := first()] <= room or not batch):
                batch.append(text)
                room -= self._lengths[text]
                self.discard(text)
        return batch

    def _oldest(self) -> Text:
        return next(iter(self._lengths))

    def _least(self) -> Text:
        while self._shortest[0][2] not in self._lengths:
            heapq.heappop(self._shortest)
        return self._shortest[0][2]
