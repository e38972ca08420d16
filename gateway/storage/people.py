"""End users: the standing that the operator has given each, and the erasure of their text."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, or_, select, update

from gateway.errors import invalid
from gateway.neutral.caller import person
from gateway.storage.database import Database
from gateway.storage.erasures import record_erasure
from gateway.storage.ids import new_id
from gateway.storage.page import Page
from gateway.storage.schema import digest, label_sources, labels, records, reviews, standings, usage
from gateway.storage.statements import announce, upsert

EVERY_KEY = "*"
MAX_STANDINGS = 50_000

StandingRow = Row[*tuple[Any, ...]]


class PeopleStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def standings(self) -> dict[tuple[bytes, str], StandingRow]:
        """Return those in force, by the digest of the user's id and the key."""

        def work(connection: Connection) -> dict[tuple[bytes, str], StandingRow]:
            rows = connection.execute(select(standings).where(_in_force()))
            return {(row.digest, row.key): row for row in rows}

        return await self._database.read(work, {})

    async def page(self, page: Page, user: str | None) -> Sequence[StandingRow]:
        query = select(standings).where(_in_force())
        if user is not None:
            query = query.filter_by(digest=digest(user))
        return await self._database.rows(page.of(query, standings.c.id))

    async def set_standing(self, user: str, key: str, changes: dict[str, Any]) -> StandingRow:
        """Change these columns of the user's row. `key` is a fingerprint, or `EVERY_KEY`."""

        def work(connection: Connection) -> StandingRow:
            announce(connection, standings)
            new = {"id": new_id("user_"), "digest": digest(user), "key": key, "standing": "normal"}
            named = changes | {"user": user}
            statement = upsert(connection, standings).values(new | named)
            statement = statement.on_conflict_do_update(
                index_elements=["digest", "key"], set_=named
            )
            row = connection.execute(statement.returning(standings)).one()
            connection.execute(delete(standings).where(~_in_force()))
            count = connection.execute(select(func.count()).select_from(standings)).scalar_one()
            if count > MAX_STANDINGS:
                raise invalid("user", f"{MAX_STANDINGS:,} users already have a standing")
            return row

        return await self._database.write(work)

    async def erase(self, user: str) -> dict[str, int]:
        """Erase a person's text and id under every key, and count the rows of each kind."""

        def work(connection: Connection) -> dict[str, int]:
            for table in (labels, standings):
                announce(connection, table)
            record_erasure(connection, person(user))
            connection.execute(update(standings).filter_by(digest=digest(user)).values(user=None))
            # A fingerprint of a short id could be found by trying, so it goes too.
            nobody = {"user": None, "user_fingerprint": secrets.token_hex(8)}
            return {
                "answers": connection.execute(delete(records).filter_by(user=user)).rowcount,
                "reviews": connection.execute(delete(reviews).filter_by(user=user)).rowcount,
                "labels": _delete_labels(connection, digest(user)),
                "usage": connection.execute(
                    update(usage).filter_by(user=user).values(nobody)
                ).rowcount,
            }

        counts = await self._database.write(work, alone=True, patient=True)
        await self._database.scrub()
        return counts

    async def expire(self) -> None:
        await self._database.change_rows(delete(standings), ~_in_force())


def _in_force() -> ColumnElement[bool]:
    def lasts(until: ColumnElement[float]) -> ColumnElement[bool]:
        return or_(until.is_(None), until > time.time())

    row = standings.c
    has_standing = (row.standing != "normal") & lasts(row.until)
    return has_standing | (row.rate_limits.is_not(None) & lasts(row.rate_limits_until))


def _delete_labels(connection: Connection, user: bytes) -> int:
    """Delete the labels that came from this user's reviews, and from no one else's."""
    sources = select(label_sources.c.digest)
    theirs = labels.c.digest.in_(sources.where(label_sources.c.user == user))
    shared = labels.c.digest.in_(sources.where(label_sources.c.user != user))
    count = connection.execute(delete(labels).where(theirs, ~shared)).rowcount
    connection.execute(delete(label_sources).filter_by(user=user))
    return count
