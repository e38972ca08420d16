"""The history of use, by day, key, end user and model."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, delete, func, literal, select, tuple_

from gateway.storage.database import Database
from gateway.storage.erasures import erased_after
from gateway.storage.records import Document
from gateway.storage.schema import usage
from gateway.storage.statements import upsert

COUNTS = "requests", "tokens", "flagged", "refused"
KEPT_DAYS = 90
EXPORTED_ROWS = 2000  # at a time


class Place(NamedTuple):
    """Where a request is counted. `key` is a fingerprint."""

    day: int
    key: str
    user_fingerprint: str
    model: str
    user: str | None

    def without_user(self) -> "Place":
        return self._replace(user_fingerprint="", user=None)


class Tally(NamedTuple):
    received: float
    """When the first of its requests came."""
    counts: Counter[str]


@dataclass(frozen=True)
class UsageFilter:
    days: range
    key: str | None = None
    user: str | None = None
    model: str | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        given = {"key": self.key, "user": self.user, "model": self.model}
        equal = [usage.c[name] == value for name, value in given.items() if value is not None]
        return [usage.c.day >= self.days.start, usage.c.day < self.days.stop, *equal]


class UsageStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, tallies: Mapping[Place, Tally]) -> None:
        def work(connection: Connection) -> None:
            is_erased = erased_after(connection, min(each.received for each in tallies.values()))
            counts: dict[Place, Counter[str]] = defaultdict(Counter)
            for place, tally in tallies.items():
                is_nameless = is_erased(place.user or "", tally.received)
                counts[place.without_user() if is_nameless else place] += tally.counts
            places = sorted(counts, key=lambda place: place[:4])  # or two replicas could deadlock
            rows = [each._asdict() | {n: counts[each][n] for n in COUNTS} for each in places]
            statement = upsert(connection, usage)
            added: dict[str, Any] = {n: usage.c[n] + statement.excluded[n] for n in COUNTS}
            added["user"] = statement.excluded.user
            connection.execute(
                statement.on_conflict_do_update(index_elements=list(usage.primary_key), set_=added),
                rows,
            )

        await self._database.write(work, durable=False, patient=True)

    async def totals(self, wanted: UsageFilter, by: str) -> list[Document]:
        """Sum the counts for each day, key or model."""
        query = select(usage.c[by], *_sums()).where(*wanted.conditions())
        rows = await self._database.rows(query.group_by(by).order_by(by), owner="admin")
        return [row._asdict() for row in rows]

    async def heaviest_users(
        self, wanted: UsageFilter, order_by: str, limit: int
    ) -> list[Document]:
        who, sums = [usage.c.key, usage.c.user_fingerprint], _sums()
        query = select(*who, func.max(usage.c.user).label("user"), *sums).group_by(*who)
        query = query.where(*wanted.conditions(), usage.c.user_fingerprint != "")
        query = query.order_by(sums[COUNTS.index(order_by)].desc(), *who).limit(limit)
        return [row._asdict() for row in await self._database.rows(query, owner="admin")]

    async def export(self, wanted: UsageFilter) -> AsyncIterator[list[Document]]:
        """Yield every row, oldest first, some at a time."""
        key = list(usage.primary_key)
        query = select(usage).order_by(*key).limit(EXPORTED_ROWS)
        start, *others = wanted.conditions()
        while rows := await self._database.rows(query.where(start, *others), owner="admin"):
            yield [row._asdict() for row in rows]
            last = (literal(rows[-1]._mapping[column], column.type) for column in key)
            start = tuple_(*key) > tuple_(*last)

    async def expire(self, today: int) -> None:
        await self._database.change_rows(delete(usage), usage.c.day <= today - KEPT_DAYS)


def _sums() -> list[ColumnElement[int]]:
    return [func.sum(usage.c[name]).cast(BigInteger).label(name) for name in COUNTS]
