"""Counts the score of every screened request, where review keeps only the high ones."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from gateway.errors import GatewayError
from gateway.moderation.verdicts import Verdict
from gateway.storage.scores import Histogram, ScoreStore, bin_of, day_of

WRITE_SECONDS = 30


class ScoreTally:
    def __init__(self, store: ScoreStore, days: Callable[[], float | None]) -> None:
        self._store, self._days = store, days
        self._unwritten: Counter[tuple[int, float, str, int]] = Counter()
        self._writing = asyncio.Lock()

    def count(self, verdict: Verdict) -> None:
        """By its highest score, which decides whether a request is blocked."""
        if days := self._days():
            index = bin_of(max(verdict.scores))
            self._unwritten[day_of(time.time()), days, verdict.policy.model, index] += 1

    async def histogram(self, model: str) -> Histogram:
        await self.flush()
        return await self._store.histogram(model)

    async def flush(self) -> None:
        """If the disk fails, which the store logs, the counts wait for the next time."""
        async with self._writing:
            counts, self._unwritten = self._unwritten, Counter()
            try:
                if counts:
                    await self._store.add(counts)
            except GatewayError:
                self._unwritten += counts

    async def expire(self) -> None:
        await self._store.expire(self._days())

    async def flush_forever(self) -> None:
        while True:
            await self.flush()
            await asyncio.sleep(WRITE_SECONDS)
