"""A server's one background loop on the database: it follows changes, writes behind and expires.

All of it has one policy on failure. Requests go on from memory, and what is unwritten waits.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Protocol

from sqlalchemy import Table, select

from gateway.errors import GatewayError
from gateway.logs import without_message
from gateway.storage.database import Database
from gateway.storage.schema import versions

POLL_SECONDS = 0.25
WRITE_POLLS, EXPIRY_POLLS = 4, 16  # once in so many polls
CLOSING_SECONDS = 5

logger = logging.getLogger(__name__)

Chore = Callable[[], Awaitable[object]]


class Writer(Protocol):
    async def flush(self) -> None: ...


class Expiring(Protocol):
    async def expire(self) -> None: ...


class Upkeep:
    def __init__(
        self,
        database: Database,
        followers: Mapping[Table, Chore],
        writers: list[Writer],
        expiring: list[Expiring],
    ) -> None:
        """A follower is called at the start, and whenever a server or command changes its table."""
        self._database = database
        self._followers = {table.name: reload for table, reload in followers.items()}
        self._writers: list[Chore] = [each.flush for each in writers]
        self._expiries: list[Chore] = [each.expire for each in expiring]
        self._seen: dict[str, int] = {}
        self._running: dict[object, asyncio.Task[None]] = {}

    async def load(self) -> None:
        """Open the database, and call every follower."""
        await self._database.open()
        for topic, version in await self._changed():
            await self._reload(topic, version)

    async def run_forever(self) -> None:
        """Each job has a task of its own, so a slow one holds up no revocation or ban."""
        for polls in count():
            with suppress(GatewayError):  # the database has logged it
                for topic, version in await self._changed():
                    self._start(topic, partial(self._reload, topic, version))
                for chores, period in [
                    (self._writers, WRITE_POLLS),
                    (self._expiries, EXPIRY_POLLS),
                ]:
                    if polls % period == 0:
                        for chore in chores:
                            self._start(chore, chore)
            await asyncio.sleep(POLL_SECONDS)

    async def close(self) -> None:
        """Write what is left. A write that has begun is never cancelled, which could lose it."""
        for job, task in self._running.items():
            if job not in self._writers:
                task.cancel()
        last = [asyncio.create_task(_logged(flush)) for flush in self._writers]
        await asyncio.wait(last, timeout=CLOSING_SECONDS)

    async def _changed(self) -> list[tuple[str, int]]:
        stored = {row.topic: row.version for row in await self._database.rows(select(versions))}
        now = {topic: stored.get(topic, 0) for topic in self._followers}
        return [
            (topic, version) for topic, version in now.items() if version != self._seen.get(topic)
        ]

    async def _reload(self, topic: str, version: int) -> None:
        await self._followers[topic]()
        self._seen[topic] = version

    def _start(self, job: object, chore: Chore) -> None:
        if job not in self._running or self._running[job].done():
            self._running[job] = asyncio.create_task(_logged(chore))


async def _logged(chore: Chore) -> None:
    try:
        await chore()
    except GatewayError:
        return  # its source has logged it
    except Exception as error:
        logger.error("The database's upkeep failed: %s", without_message(error))
