"""Tells every replica what to erase from its own caches, even one that is stopped at the time."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from cachetools import TTLCache
from sqlalchemy import Connection, delete, insert, select

from gateway.neutral.caller import PERSON, person
from gateway.storage.database import Database
from gateway.storage.schema import erasures
from gateway.storage.statements import announce

KEPT_SECONDS = 7 * 86_400  # no cache file lives longer
REMEMBERED_PEOPLE = 100_000


def record_erasure(connection: Connection, subject: str) -> None:
    """A subject is a conversation's id, or what `person` gives."""
    version = announce(connection, erasures)
    connection.execute(
        insert(erasures).values(version=version, subject=subject, created=time.time())
    )


class Erasures:
    def __init__(
        self, database: Database, erase: Callable[[dict[str, float]], Awaitable[None]]
    ) -> None:
        """`erase` is given subjects, each with the time of its erasure."""
        self._database, self._erase = database, erase
        self._seen = 0
        self._due: dict[str, float] = {}
        self._people: TTLCache[str, float] = TTLCache(REMEMBERED_PEOPLE, 86_400)
        self._lock = asyncio.Lock()  # or a flood of deletes would take every thread

    def covers(self, user: str, received: float) -> bool:
        """Whether this user was erased after a request came, which must then leave no trace."""
        return bool(self._people) and received <= self._people.get(person(user), 0)

    async def read_new(self) -> None:
        """Bring `covers` up to date."""
        new = select(erasures).where(erasures.c.version > self._seen).order_by(erasures.c.version)
        for row in await self._database.rows(new):
            if row.version > self._seen:  # another call may have read further meanwhile
                self._seen, self._due[row.subject] = row.version, row.created
                if row.subject.startswith(PERSON):
                    self._people[row.subject] = row.created

    async def carry_out(self) -> None:
        """Erase from this server's caches whatever it has not yet erased."""
        async with self._lock:
            await self.read_new()
            due, self._due = self._due, {}
            try:
                if due:
                    await self._erase(due)
            except BaseException:
                self._due = due | self._due
                raise

    async def expire(self) -> None:
        old = erasures.c.created < time.time() - KEPT_SECONDS
        await self._database.change_rows(delete(erasures), old)
