"""The operator's labels. A text has one: a later label replaces it."""

import time
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, delete, func, select

from gateway.errors import GatewayError, invalid
from gateway.neutral.requests import Label
from gateway.storage.database import Database
from gateway.storage.ids import new_ids
from gateway.storage.page import Page
from gateway.storage.records import Document
from gateway.storage.schema import digest, label_sources, labels, reviews
from gateway.storage.search import find
from gateway.storage.statements import announce, upsert

MAX_LABELS = 20_000
MAX_CHARACTERS = 8_000_000  # of all together


class LabelStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[Label]:
        """Return every label, oldest first."""
        query = select(labels.c.id, labels.c.text, labels.c.is_ad).order_by(labels.c.id)
        return await self._database.read(lambda db: [Label(*row) for row in db.execute(query)], [])

    async def page(self, page: Page, is_ad: bool | None, search: str | None) -> list[Document]:
        query = page.ordered(select(labels), labels.c.id)
        if is_ad is not None:
            query = query.where(labels.c.is_ad.is_(is_ad))

        def work(connection: Connection) -> list[Document]:
            rows = find(connection, query, search, lambda row: row.text, page.limit + 1)
            return [_document(row._asdict()) for row in rows]

        return await self._database.read(work, [], owner="admin")

    async def of_text(self, text: str) -> Document | None:
        rows = await self._database.rows(select(labels).filter_by(digest=digest(text)))
        return _document(rows[0]._asdict()) if rows else None

    async def counts(self) -> dict[bool, int]:
        """Count the labels by whether they say that a text is an ad."""
        query = select(labels.c.is_ad, func.count().label("total")).group_by(labels.c.is_ad)
        return {row.is_ad: row.total for row in await self._database.rows(query)}

    async def add(self, texts: dict[str, bool], review_ids: Mapping[str, str]) -> list[Document]:
        """Add all of them, or none. `review_ids` has the reviews that texts were named by."""

        def work(connection: Connection) -> list[Document]:
            announce(connection, labels)
            ids, now = new_ids("label_", len(texts)), time.time()
            rows: list[dict[str, Any]] = [
                {
                    "id": new,
                    "digest": digest(text),
                    "created": now,
                    "is_ad": texts[text],
                    "size": len(text),
                    "text": text,
                }
                for new, text in zip(ids, texts, strict=True)
            ]
            sources = _sources(connection, texts, review_ids)
            statement = upsert(connection, labels)
            later = {name: statement.excluded[name] for name in ("id", "created", "is_ad")}
            connection.execute(
                statement.on_conflict_do_update(index_elements=["digest"], set_=later), rows
            )
            if sources:
                connection.execute(
                    upsert(connection, label_sources).on_conflict_do_nothing(), sources
                )
            _check_limits(*connection.execute(select(func.count(), func.sum(labels.c.size))).one())
            return list(map(_document, rows))

        _check_limits(len(texts), 0)
        return await self._database.write(work, patient=True) if texts else []

    async def delete(self, ids: list[str]) -> None:
        """Delete all of them, or none."""

        def work(connection: Connection) -> None:
            announce(connection, labels)
            gone = delete(labels).where(labels.c.id.in_(ids)).returning(labels.c.id)
            if absent := set(ids) - set(connection.scalars(gone)):
                message = f"No label has the id {min(absent, key=ids.index)[:256]!r}."
                raise GatewayError(message, 404, code="not_found")

        await self._database.write(work)
        await self._database.scrub()


def _sources(
    connection: Connection, texts: dict[str, bool], review_ids: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Find whose reviews the texts come from: the one named, or else all of a new text."""
    named = {digest(text): review_ids.get(text) for text in texts}
    is_new = reviews.c.digest.not_in(select(labels.c.digest)).label("is_new")
    query = select(*reviews.c["id", "digest", "key", "user"], is_new)
    return [
        {"digest": row.digest, "key": row.key, "user": digest(row.user)}
        for row in connection.execute(query.where(reviews.c.digest.in_(list(named))))
        if named[row.digest] == row.id or (row.is_new and not named[row.digest])
    ]


def _check_limits(count: int, characters: int) -> None:
    if count > MAX_LABELS or characters > MAX_CHARACTERS:
        limit = f"{MAX_LABELS:,} labels or {MAX_CHARACTERS:,} characters"
        advice = "Export them, train on the file, and delete them here"
        raise invalid("data", f"This would pass the limit of {limit}. {advice}")


def _document(row: Mapping[str, Any]) -> Document:
    return {
        "id": row["id"],
        "object": "label",
        "created": int(row["created"]),
        "text": row["text"],
        "label": "ad" if row["is_ad"] else "normal",
    }
