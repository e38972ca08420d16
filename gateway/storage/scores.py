"""How many requests got each score, by day. It holds no text."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from gateway.storage import terms
from gateway.storage.database import Database
from gateway.storage.schema import scores
from gateway.storage.statements import greatest, upsert
from gateway.storage.terms import DAY_SECONDS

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
            {
                "created": day,
                "expires": day + (1 + days) * DAY_SECONDS,
                "model": model,
                "bin": index,
                "count": count,
            }
            for (day, days, model, index), count in sorted(counts.items())
        ]

        def work(connection: Connection) -> None:
            statement = upsert(connection, scores)
            added = {
                "count": scores.c["count"] + statement.excluded["count"],
                "expires": greatest(scores.c.expires, statement.excluded.expires),
            }
            connection.execute(
                statement.on_conflict_do_update(
                    index_elements=list(scores.primary_key), set_=added
                ),
                rows,
            )

        await self._database.write(work, durable=False, patient=True)

    async def histogram(self, model: str) -> Histogram:
        query = select(scores.c.bin, func.sum(scores.c["count"]), func.min(scores.c.created))
        rows = await self._database.rows(query.filter_by(model=model).group_by(scores.c.bin))
        counts = [0] * len(EDGES)
        for index, count, _ in rows:
            counts[index] = int(count)
        return Histogram(counts, min((int(day) for *_, day in rows), default=None))

    async def expire(self, days: float | None) -> None:
        """`days` is for the counts that have no term yet."""
        if days:
            await terms.adopt(self._database, scores, 1 + days)
        await terms.delete_expired(self._database, scores)
