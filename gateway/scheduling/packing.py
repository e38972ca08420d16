"""Micro-batching for an encoder: which of the queued texts are packed into the next batch."""

import heapq
from collections import OrderedDict
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)


class Packer(Generic[Item]):
    """Batches take the shortest texts, so most callers wait least. Nothing waits for company.

    Every second batch takes the oldest texts instead, so that a long one never starves.
    """

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._lengths: OrderedDict[Item, int] = OrderedDict()  # oldest first
        self._shortest: list[tuple[int, int, Item]] = []  # a heap; it may hold items that are gone
        self._arrivals = count()
        self._by_age = True

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, item: Item, length: int) -> None:
        self._lengths[item] = length
        heapq.heappush(self._shortest, (length, next(self._arrivals), item))

    def discard(self, item: Item) -> None:
        self._lengths.pop(item, None)
        if len(self._shortest) > 2 * len(self._lengths):
            self._shortest = sorted(each for each in self._shortest if each[2] in self._lengths)

    def take(self) -> list[Item]:
        """Texts of at most the budget in all, or a single longer one."""
        self._by_age = not self._by_age
        batch: list[Item] = []
        room = self._budget
        for first in (self._oldest, self._least) if self._by_age else (self._least,):
            while self._lengths and (self._lengths[item := first()] <= room or not batch):
                batch.append(item)
                room -= self._lengths[item]
                self.discard(item)
        return batch

    def _oldest(self) -> Item:
        return next(iter(self._lengths))

    def _least(self) -> Item:
        while self._shortest[0][2] not in self._lengths:
            heapq.heappop(self._shortest)
        return self._shortest[0][2]
