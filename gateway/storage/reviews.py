"""Texts that are kept for the operator to look at, within a bound on their age and size."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, select

from gateway.errors import GatewayError
from gateway.storage import terms
from gateway.storage.database import Database, counting
from gateway.storage.erasures import erased_after
from gateway.storage.ids import new_ids
from gateway.storage.page import Page
from gateway.storage.records import Document
from gateway.storage.schema import digest, labels, reviews
from gateway.storage.scores import EDGES, bin_of
from gateway.storage.search import find
from gateway.storage.statements import upsert

MAX_BYTES = 32 * 2**20
ROW_BYTES = 600  # what a row and its indexes take besides its text
SHARES = 512  # users who hold less than one such part of the room count as equals

_SHOWN = (
    *("id", "created", "last_seen", "count", "verdict", "score", "model", "stages"),
    *("key", "user", "truncated", "text"),
)
_IS_AD = {"none": None, "normal": False, "ad": True}
_SAME_TEXT = labels.c.digest == reviews.c.digest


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
    created: float
    """When its request came."""


@dataclass(frozen=True)
class ReviewFilter:
    verdict: str | None = None
    label: str | None = None
    """`ad`, `normal` or `none`."""
    user: str | None = None
    search: str | None = None
    score_from: float | None = None
    score_below: float | None = None

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        """Yield all but the search."""
        if self.verdict is not None:
            yield reviews.c.verdict == self.verdict
        if self.user is not None:
            yield reviews.c.user == self.user
        if self.score_from is not None:
            yield reviews.c.score >= self.score_from
        if self.score_below is not None:
            yield reviews.c.score < self.score_below
        if self.label:
            yield labels.c.is_ad.is_(_IS_AD[self.label])


class ReviewStore:
    def __init__(self, database: Database, days: Callable[[], float | None]) -> None:
        self._database, self._days = database, days

    async def add(self, added: list[Review]) -> None:
        """A text that one user repeats keeps its first id, term and score, and is counted."""

        def work(connection: Connection) -> bool:
            is_erased = erased_after(connection, min(each.created for each in added))
            if not (kept := [each for each in added if not is_erased(each.user, each.created)]):
                return False
            distinct: dict[tuple[bytes, str, str], dict[str, Any]] = {}
            for row in map(_row, new_ids("review_", len(kept)), kept):
                first = distinct.setdefault((row["digest"], row["key"], row["user"]), row)
                first |= {"count": first["count"] + (row is not first), "last_seen": row["created"]}
            statement = upsert(connection, reviews)
            later = {
                "count": reviews.c["count"] + statement.excluded["count"],
                "last_seen": statement.excluded.last_seen,
            }
            statement = statement.on_conflict_do_update(
                index_elements=["digest", "key", "user"], set_=later
            )
            connection.execute(statement, [distinct[each] for each in sorted(distinct)])
            return _trim(connection)

        if await self._database.write(work):
            await self._database.scrub()

    async def page(self, page: Page, wanted: ReviewFilter) -> list[Document]:
        query = select(*reviews.c[_SHOWN], labels.c.is_ad, labels.c.id.label("label_id"))
        query = query.outerjoin(labels, _SAME_TEXT)
        query = query.where(terms.is_live(reviews), *wanted.conditions())
        query = page.ordered(query, reviews.c.id)

        def work(connection: Connection) -> list[Document]:
            rows = find(connection, query, wanted.search, _text_and_user, page.limit + 1)
            return list(map(_document, rows))

        return await self._database.read(work, [], owner="admin")

    async def labelled(self, model: str) -> dict[str, list[int]]:
        """Count, for each label, the kept texts in each bin of scores.

        A score that came from a label could only agree with it, so it is left out.
        """
        query = select(labels.c.is_ad, func.max(reviews.c.score)).join(reviews, _SAME_TEXT)
        query = query.where(terms.is_live(reviews), reviews.c.model == model)
        query = query.where(~reviews.c.stages.contains('"labels"'))
        counts = {"ad": [0] * len(EDGES), "normal": [0] * len(EDGES)}
        for is_ad, score in await self._database.rows(query.group_by(labels.c.digest)):
            counts["ad" if is_ad else "normal"][bin_of(score)] += 1
        return counts

    async def text(self, review_id: str, param: str) -> str:
        query = select(reviews.c.text).where(reviews.c.id == review_id, terms.is_live(reviews))
        if rows := await self._database.rows(query):
            return str(rows[0].text)
        raise _not_found(review_id, param)

    async def delete(self, review_id: str) -> None:
        if not await self._database.write(counting(delete(reviews).filter_by(id=review_id))):
            raise _not_found(review_id, None)
        await self._database.scrub()

    async def expire(self) -> None:
        if days := self._days():
            await terms.adopt(self._database, reviews, days)
        await terms.delete_expired(self._database, reviews)


def _text_and_user(row: Row[*tuple[Any, ...]]) -> str:
    return f"{row.text} {row.user}"


def _not_found(review_id: str, param: str | None) -> GatewayError:
    return GatewayError(f"No review has the id {review_id[:256]!r}.", 404, param, "not_found")


def _row(review_id: str, review: Review) -> dict[str, Any]:
    return vars(review) | {
        "id": review_id,
        "count": 1,
        "stages": json.dumps(review.stages),
        "digest": digest(review.text),
        "size": ROW_BYTES + len(review.text.encode()) + 3 * len(review.user.encode()),
    }


def _trim(connection: Connection) -> bool:
    """Past the bound, delete the oldest texts of whoever holds the most. Return whether any went.

    It frees a tenth more than it must, so that it seldom has to.
    """
    if connection.execute(select(func.sum(reviews.c.size))).scalar_one() <= MAX_BYTES:
        return False
    own = func.sum(reviews.c.size).over(
        partition_by=[reviews.c.user, reviews.c.key], order_by=reviews.c.id.desc()
    )
    depths = select(
        reviews.c.id, reviews.c.size, (own * SHARES // MAX_BYTES).label("depth")
    ).subquery()
    ahead = func.sum(depths.c.size).over(order_by=[depths.c.depth, depths.c.id.desc()])
    ranked = select(depths.c.id, ahead.label("ahead")).subquery()
    surplus = select(ranked.c.id).where(ranked.c.ahead > MAX_BYTES * 9 // 10)
    connection.execute(delete(reviews).where(reviews.c.id.in_(surplus)))
    return True


def _document(row: Row[*tuple[Any, ...]]) -> Document:
    document = row._asdict()
    is_ad = document.pop("is_ad")
    return document | {
        "object": "review",
        "created": int(row.created),
        "last_seen": int(row.last_seen or row.created),
        "stages": json.loads(row.stages),
        "user": row.user or None,
        "label": {None: None, False: "normal", True: "ad"}[is_ad],
    }
