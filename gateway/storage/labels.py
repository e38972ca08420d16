"""The operator's labels. A text has one: a later label replaces it."""

import sqlite3
import time

from gateway.errors import GatewayError, invalid
from gateway.neutral.requests import Label
from gateway.storage.database import Database
from gateway.storage.ids import new_ids
from gateway.storage.moderation import digest
from gateway.storage.page import Page
from gateway.storage.records import Document

MAX_LABELS = 20_000
MAX_CHARACTERS = 8_000_000  # of all together


class LabelStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[Label]:
        """Oldest first."""
        rows = await self._database.select("SELECT id, text, is_ad FROM labels ORDER BY id")
        return [Label(label_id, text, bool(is_ad)) for label_id, text, is_ad in rows]

    async def page(self, page: Page) -> list[Document]:
        statement = f"SELECT id, text, is_ad, created FROM labels WHERE {page.clause}"
        return [_document(*row) for row in await self._database.select(statement, *page.values)]

    async def add(self, texts: dict[str, bool]) -> list[Document]:
        """All of them, or none."""
        ids, now = new_ids("label_", len(texts)), time.time()
        rows = [(new, text, texts[text], now) for new, text in zip(ids, texts, strict=True)]

        def work(connection: sqlite3.Connection) -> None:
            connection.executemany(
                "REPLACE INTO labels (id, text, is_ad, created, digest) VALUES (?, ?, ?, ?, ?)",
                [(*row, digest(row[1])) for row in rows],
            )
            totals = connection.execute("SELECT count(*), total(length(text)) FROM labels")
            count, characters = totals.fetchone()
            if count > MAX_LABELS or characters > MAX_CHARACTERS:
                limit = f"{MAX_LABELS:,} labels or {MAX_CHARACTERS:,} characters"
                advice = "Export them, train on the file, and delete them here"
                raise invalid("data", f"This would pass the limit of {limit}. {advice}")

        await self._database.run(work)
        return [_document(*row) for row in rows]

    async def delete(self, ids: list[str]) -> None:
        """All of them, or none."""

        def work(connection: sqlite3.Connection) -> None:
            for label_id in dict.fromkeys(ids):
                if not connection.execute("DELETE FROM labels WHERE id = ?", [label_id]).rowcount:
                    message = f"No label has the id {label_id[:256]!r}."
                    raise GatewayError(message, 404, code="not_found")

        await self._database.run(work)
        await self._database.flush_log()


def _document(label_id: str, text: str, is_ad: bool, created: float) -> Document:
    label = "ad" if is_ad else "normal"
    return {
        "id": label_id,
        "object": "label",
        "created": int(created),
        "text": text,
        "label": label,
    }
