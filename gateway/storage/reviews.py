"""Texts that are kept for the operator to look at, within a bound on their age and size."""

import json
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass

from gateway.errors import GatewayError
from gateway.storage import terms
from gateway.storage.database import Database
from gateway.storage.ids import new_ids
from gateway.storage.moderation import digest
from gateway.storage.page import Page
from gateway.storage.records import Document
from gateway.storage.scores import EDGES, bin_of

MAX_BYTES = 32 * 2**20  # past it, the oldest go
ROW_BYTES = 600  # what a row and its indexes take besides its text

_FIELDS = [
    "id",
    "created",
    "verdict",
    "score",
    "model",
    "stages",
    "key",
    "user",
    "truncated",
    "text",
]
_LABEL = "(SELECT is_ad FROM labels WHERE labels.digest = reviews.digest)"
_LABEL_ID = "(SELECT id FROM labels WHERE labels.digest = reviews.digest)"
_IS_AD = {"none": None, "normal": 0, "ad": 1}


@dataclass(frozen=True)
class Review:
    text: str
    truncated: bool
    verdict: str
    score: float
    model: str
    stages: list[str]
    key: str
    """A fingerprint."""
    user: str
    expires: float


@dataclass(frozen=True)
class ReviewFilter:
    verdict: str | None = None
    label: str | None = None
    """`ad`, `normal` or `none`."""
    user: str | None = None
    search: str | None = None
    score_from: float | None = None
    score_below: float | None = None

    def conditions(self) -> dict[str, object]:
        """Pieces of a WHERE, each with its one value. The cheapest come first."""
        given = {
            "verdict = ?": self.verdict,
            "user = ?": self.user,
            "score >= ?": self.score_from,
            "score < ?": self.score_below,
        }
        found: dict[str, object] = {sql: value for sql, value in given.items() if value is not None}
        if self.label:
            found[f"{_LABEL} IS ?"] = _IS_AD[self.label]
        if self.search:
            found["contains(CAST(text AS BLOB), ?)"] = self.search.casefold().encode()
        return found


class ReviewStore:
    def __init__(self, database: Database, days: Callable[[], float | None]) -> None:
        self._database, self._days = database, days

    async def add(self, reviews: list[Review]) -> None:
        """A text that one user sends again is kept once, with its latest score."""

        def work(connection: sqlite3.Connection) -> bool:
            for review_id, review in zip(new_ids("review_", len(reviews)), reviews, strict=True):
                _insert(connection, review_id, review)
            return _trim(connection)

        if await self._database.run(work):
            await self._database.flush_log()

    async def page(self, page: Page, wanted: ReviewFilter) -> list[Document]:
        conditions = {terms.LIVE: time.time(), **wanted.conditions()}
        statement = (
            f"SELECT {', '.join(_FIELDS)}, {_LABEL}, {_LABEL_ID} FROM reviews "
            f"WHERE {' AND '.join(conditions)} AND {page.clause}"
        )

        def work(connection: sqlite3.Connection) -> list[tuple[object, ...]]:
            connection.create_function("contains", 2, _contains)
            return connection.execute(statement, [*conditions.values(), *page.values]).fetchall()

        rows = await self._database.run(work) if self._database.path.exists() else []
        names = [*_FIELDS, "label", "label_id"]
        return [_document(dict(zip(names, row, strict=True))) for row in rows]

    async def labelled(self, model: str) -> dict[str, list[int]]:
        """For each label, how many kept texts are in each bin of scores.

        A score that came from a label could only agree with it, so it is left out.
        """
        rows = await self._database.select(
            "SELECT is_ad, max(score) FROM labels CROSS JOIN reviews USING (digest) "
            f"""WHERE {terms.LIVE} AND model = ? AND NOT instr(stages, '"labels"') """
            "GROUP BY labels.digest",
            time.time(),
            model,
        )
        counts = {"ad": [0] * len(EDGES), "normal": [0] * len(EDGES)}
        for is_ad, score in rows:
            counts["ad" if is_ad else "normal"][bin_of(score)] += 1
        return counts

    async def text(self, review_id: str, param: str) -> str:
        statement = f"SELECT text FROM reviews WHERE id = ? AND {terms.LIVE}"
        for (text,) in await self._database.select(statement, review_id, time.time()):
            return str(text)
        raise GatewayError(f"No review has the id {review_id!r}.", 404, param, "not_found")

    async def expire(self) -> None:
        if days := self._days():
            await terms.adopt(self._database, "reviews", days)
        await terms.delete_expired(self._database, "reviews")


def _contains(text: bytes, folded: bytes) -> bool:
    """SQLite folds the case of ASCII alone, and ends a text at a NUL."""
    return folded.decode() in text.decode().casefold()


def _insert(connection: sqlite3.Connection, review_id: str, review: Review) -> None:
    """A repeat keeps its first id, which the operator may be about to label, and its first term."""
    row = vars(review) | {
        "id": review_id,
        "created": time.time(),
        "stages": json.dumps(review.stages),
        "digest": digest(review.text),
        "size": ROW_BYTES + len(review.text.encode()) + 2 * len(review.user.encode()),
    }
    connection.execute(
        f"INSERT INTO reviews ({', '.join(row)}) VALUES ({', '.join(f':{name}' for name in row)}) "
        "ON CONFLICT (digest, key, user) DO UPDATE SET "
        "verdict = :verdict, score = :score, model = :model, stages = :stages",
        row,
    )


def _trim(connection: sqlite3.Connection) -> bool:
    """It frees a tenth more than it must, so that it seldom has to."""
    (size,) = connection.execute("SELECT total(size) FROM reviews").fetchone()
    if size <= MAX_BYTES:
        return False
    newer = "SELECT id, sum(size) OVER (ORDER BY id DESC) AS newer FROM reviews"
    statement = f"DELETE FROM reviews WHERE id IN (SELECT id FROM ({newer}) WHERE newer > ?)"
    connection.execute(statement, [0.9 * MAX_BYTES])
    return True


def _document(row: Document) -> Document:
    return row | {
        "object": "review",
        "created": int(row["created"]),
        "stages": json.loads(row["stages"]),
        "key": row["key"] or None,
        "user": row["user"] or None,
        "truncated": bool(row["truncated"]),
        "label": {None: None, 0: "normal", 1: "ad"}[row["label"]],
    }
