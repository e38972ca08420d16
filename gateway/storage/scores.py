"""The file of how many requests got each score, by day. It holds no text."""

import sqlite3
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass

from gateway.storage import terms
from gateway.storage.database import Database
from gateway.storage.terms import DAY_SECONDS

FILE_NAME = "scores.sqlite3"
MIGRATIONS = [
    """
    CREATE TABLE scores (
        created REAL NOT NULL, model TEXT NOT NULL, bin INTEGER NOT NULL, count INTEGER NOT NULL,
        UNIQUE (created, model, bin)
    );
    """,
    """
    ALTER TABLE scores ADD COLUMN expires REAL;
    CREATE INDEX scores_by_expiry ON scores (expires);
    """,
]
EDGES = [hundredths / 100 for hundredths in range(101)]
"""Where each bin begins. The last holds the scores of exactly 1."""


def bin_of(score: float) -> int:
    """It compares as a threshold does. `int(score * 100)` would put 0.57 below 0.57."""
    return max(bisect_right(EDGES, score) - 1, 0)


def day_of(seconds: float) -> int:
    """The UTC midnight before."""
    return int(seconds // DAY_SECONDS) * DAY_SECONDS


@dataclass(frozen=True)
class Histogram:
    counts: list[int]
    since: int | None
    """The first day that has a count."""


class ScoreStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, counts: Mapping[tuple[int, float, str, int], int]) -> None:
        """By day, days to keep, model and bin. A day's term begins at its end."""
        rows = [
            (day, day + (1 + days) * DAY_SECONDS, model, index, count)
            for (day, days, model, index), count in counts.items()
        ]

        def work(connection: sqlite3.Connection) -> None:
            connection.executemany(
                "INSERT INTO scores (created, expires, model, bin, count) VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (created, model, bin) DO UPDATE SET count = count + excluded.count, "
                "expires = max(coalesce(expires, 0), excluded.expires)",
                rows,
            )

        await self._database.run(work)

    async def histogram(self, model: str) -> Histogram:
        rows = await self._database.select(
            "SELECT bin, sum(count), min(created) FROM scores WHERE model = ? GROUP BY bin", model
        )
        counts = [0] * len(EDGES)
        for index, count, _ in rows:
            counts[index] = count
        return Histogram(counts, min((int(day) for *_, day in rows), default=None))

    async def expire(self, days: float | None) -> None:
        """`days` is for the counts that have no term yet."""
        if days:
            await terms.adopt(self._database, "scores", 1 + days)
        await terms.delete_expired(self._database, "scores")
