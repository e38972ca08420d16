"""Keeps the ledger on disk, a second behind, so that no request waits for a write."""

import asyncio
import time
from contextlib import suppress

from gateway.errors import GatewayError
from gateway.quotas.ledger import Ledger
from gateway.storage.usage import UsageStore

WRITE_SECONDS, RETRY_SECONDS = 1, 60
MAX_UNWRITTEN = 200_000


class LedgerKeeper:
    """If the disk fails, which the store logs, quotas go on from memory."""

    def __init__(self, ledger: Ledger, store: UsageStore) -> None:
        self._ledger, self._store = ledger, store

    async def restore(self) -> None:
        self._ledger.turn_day(time.time())
        with suppress(GatewayError):
            self._ledger.restore(await self._store.read(self._ledger.day))

    async def write(self) -> bool:
        ledger, day = self._ledger, self._ledger.day
        changed, ledger.changed = ledger.changed, {}
        try:
            if changed:
                await asyncio.shield(self._store.write(day, changed))  # or a stop could lose it
        except GatewayError:
            if day == ledger.day and len(changed) < MAX_UNWRITTEN:
                for account_id, added in changed.items():
                    if added:
                        ledger.note_change(account_id, added)
            return False
        return True

    async def write_forever(self) -> None:
        while True:
            written = await self.write()
            await asyncio.sleep(WRITE_SECONDS if written else RETRY_SECONDS)
