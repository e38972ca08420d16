"""Tells every replica what to erase from its own caches, even one that is stopped at the time."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from sqlalchemy import Connection, delete, insert, select

from gateway.neutral.caller import person
from gateway.storage.database import Database
from gateway.storage.schema import erasures
from gateway.storage.statements import announce

KEPT_SECONDS = 7 * 86_400  # no cache file lives longer


def record_erasure(connection: Connection, subject: str) -> None:
    """A subject is a conversation's id, or what `person` gives."""
    version = announce(connection, erasures)
    connection.execute(
        insert(erasures).values(version=version, subject=subject, created=time.time())
    )


def erased_after(connection: Connection, earliest: float) -> Callable[[str, float], bool]:
    """Return a test of whether a user was erased after their request came, at `earliest` or later.

    Such a request must leave no trace. Call it in the transaction that would write one.
    """
    query = select(erasures).where(erasures.c.created >= earliest).order_by(erasures.c.created)
    times = {row.subject: row.created for row in connection.execute(query)}
    return lambda user, received: received <= times.get(person(user), -1)


class Erasures:
    def __init__(
        self, database: Database, erase: Callable[[dict[str, float]], Awaitable[None]]
    ) -> None:
        """`erase` is given subjects, each with the time of its erasure."""
        self._database, self._erase = database, erase
        self._done = 0
        self._lock = asyncio.Lock()  # or a flood of deletes would take every thread

    async def carry_out(self) -> None:
        """Erase from this server's caches whatever it has not yet erased."""
        async with self._lock:
            new = select(erasures).where(erasures.c.version > self._done)
            if rows := await self._database.rows(new.order_by(erasures.c.version)):
                await self._erase({row.subject: row.created for row in rows})
                self._done = rows[-1].version

    async def expire(self) -> None:
        old = erasures.c.created < time.time() - KEPT_SECONDS
        await self._database.change_rows(delete(erasures), old)
