"""Counts each request in the history of use. No request waits for the write."""

import asyncio
import time
from collections import Counter

from gateway.access.ledger import DAY_SECONDS
from gateway.errors import GatewayError
from gateway.neutral.caller import Caller
from gateway.storage.usage import Place, Tally, UsageStore

MAX_UNWRITTEN = 200_000  # in an outage. Past it, new users are counted under their key alone
BATCH_ROWS = 500


class History:
    def __init__(self, store: UsageStore) -> None:
        self.store = store
        self._unwritten: dict[Place, Tally] = {}
        self._writing = asyncio.Lock()

    def add(self, caller: Caller, model: str, received: float, counts: Counter[str]) -> None:
        day = int(time.time() // DAY_SECONDS)
        place = Place(
            day, caller.key_fingerprint, caller.user_fingerprint, model, caller.user or None
        )
        if place not in self._unwritten and len(self._unwritten) >= MAX_UNWRITTEN:
            place = place.without_user()
        self._add(place, received, counts)

    async def flush(self) -> None:
        async with self._writing:
            places = list(self._unwritten)
            for start in range(0, len(places), BATCH_ROWS):
                await self._write(places[start : start + BATCH_ROWS])

    async def expire(self) -> None:
        await self.store.expire(int(time.time() // DAY_SECONDS))

    def _add(self, place: Place, received: float, counts: Counter[str]) -> None:
        first, total = self._unwritten.get(place, (received, Counter()))
        self._unwritten[place] = Tally(min(first, received), total + counts)

    async def _write(self, places: list[Place]) -> None:
        taken = {place: self._unwritten.pop(place) for place in places}
        try:
            await self.store.add(taken)
        except GatewayError:
            for place, (received, counts) in taken.items():
                self._add(place, received, counts)
            raise
