"""Stored answers. Every query names their owner."""

import json
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from gateway.errors import GatewayError
from gateway.storage import terms
from gateway.storage.database import Database
from gateway.storage.page import Page

Kind = Literal["completion", "response"]
Document = dict[str, Any]

FILE_NAME = "gateway.sqlite3"
MIGRATIONS = [
    """
    CREATE TABLE records (
        id TEXT PRIMARY KEY, kind TEXT NOT NULL, owner TEXT NOT NULL, created REAL NOT NULL,
        model TEXT NOT NULL, metadata TEXT NOT NULL, answer BLOB NOT NULL, input BLOB NOT NULL
    );
    CREATE INDEX records_by_owner ON records (owner, kind, id);
    CREATE INDEX records_by_age ON records (created);
    """,
    """
    ALTER TABLE records ADD COLUMN expires REAL;
    ALTER TABLE records ADD COLUMN link BLOB;
    CREATE INDEX records_by_expiry ON records (expires);
    """,
]

UNASKED_DAYS = 30  # for a response whose request did not mention `store`, as OpenAI keeps one

_MINE = f"owner = ? AND kind = ? AND {terms.LIVE}"
_HAS_PAIR = "EXISTS (SELECT 1 FROM json_each(metadata) WHERE key = ? AND value = ?)"


class Link(msgspec.Struct, frozen=True):
    """What came before a response in its chain, so that a later one need not read it all."""

    first_id: str
    earlier_messages: int = 0
    """Not counting system messages."""
    with_instructions: list[str] = []
    """The ids of the earlier responses whose input has a system message, oldest first.

    It stops growing once there are too many for truncation to keep them.
    """
    expires: float | None = None
    """When the first of the earlier responses expires. None is never."""


@dataclass(frozen=True)
class Record:
    answer: Document
    inputs: bytes
    """As JSON."""
    link: Link | None
    """None for a completion, and for a response of format 1."""
    expires: float


class Store:
    def __init__(
        self,
        database: Database,
        retention_days: Callable[[], float | None],
        erase_cached: Callable[[str], Awaitable[None]],
    ) -> None:
        """`erase_cached` takes a conversation out of the prefix cache's files."""
        self.database, self.retention_days = database, retention_days
        self.erase_cached = erase_cached

    async def query(self, statement: str, *values: object) -> list[Any]:
        return await self.database.run(lambda db: db.execute(statement, values).fetchall())

    async def check(self) -> None:
        """Open it, so that a request which cannot be stored fails before it is answered."""
        await self.query("SELECT 1")

    async def expire(self) -> None:
        await terms.adopt(self.database, "records", self.retention_days())
        await terms.delete_expired(self.database, "records")


@dataclass(frozen=True)
class Records:
    """One owner's records of one kind."""

    store: Store
    owner: str
    kind: Kind

    async def add(
        self,
        answer: Document,
        inputs: list[Document],
        link: Link | None = None,
        *,
        was_asked: bool = True,
    ) -> None:
        """`was_asked` says whether its request set `store`."""
        days = self.store.retention_days() or (None if was_asked else UNASKED_DAYS)
        await self.store.query(
            "INSERT INTO records "
            "(id, kind, owner, created, expires, model, metadata, answer, input, link) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            answer["id"],
            self.kind,
            self.owner,
            time.time(),
            terms.expiry(days),
            answer["model"],
            json.dumps(answer["metadata"]),
            msgspec.json.encode(answer),
            msgspec.json.encode(inputs),
            link and msgspec.json.encode(link),
        )

    async def read(self, record_id: str, param: str | None = None) -> Record:
        answer, inputs, link, expires = await self._one(
            "answer, input, link, expires", record_id, param
        )
        return Record(
            msgspec.json.decode(answer, type=Document),
            inputs,
            link and _link(link),
            math.inf if expires is None else expires,
        )

    async def answer(self, record_id: str, param: str | None = None) -> Document:
        return _answer(await self._one("answer, metadata", record_id, param))

    async def inputs(self, record_id: str, param: str | None = None) -> list[Document]:
        (inputs,) = await self._one("input", record_id, param)
        return msgspec.json.decode(inputs, type=list[Document])

    async def set_metadata(self, record_id: str, metadata: dict[str, str]) -> None:
        statement = f"UPDATE records SET metadata = ? WHERE {_MINE} AND id = ?"
        await self.store.query(statement, json.dumps(metadata), *self._mine(), record_id)

    async def delete(self, record_id: str) -> None:
        (link,) = await self._one("link", record_id, None)
        await self.store.erase_cached(_link(link).first_id if link else record_id)
        statement = f"DELETE FROM records WHERE {_MINE} AND id = ?"
        await self.store.query(statement, *self._mine(), record_id)
        await self.store.database.flush_log()

    async def find(self, page: Page, model: str | None, metadata: dict[str, str]) -> list[Document]:
        """One more than the page's limit, if there is one."""
        conditions, values = [_MINE], self._mine()
        if model:
            conditions.append("model = ?")
            values.append(model)
        for key, value in metadata.items():
            conditions.append(_HAS_PAIR)
            values += [key, value]
        where = " AND ".join([*conditions, page.clause])
        statement = f"SELECT answer, metadata FROM records WHERE {where}"
        rows = await self.store.query(statement, *values, *page.values)
        return list(map(_answer, rows))

    def _mine(self) -> list[object]:
        return [self.owner, self.kind, time.time()]

    async def _one(self, columns: str, record_id: str, param: str | None) -> Any:
        statement = f"SELECT {columns} FROM records WHERE {_MINE} AND id = ?"
        if rows := await self.store.query(statement, *self._mine(), record_id):
            return rows[0]
        message = f"No stored {self.kind} has the id {record_id[:256]!r}."
        raise GatewayError(message, 404, param, "not_found")


def _answer(row: tuple[bytes, str]) -> Document:
    return msgspec.json.decode(row[0], type=Document) | {"metadata": json.loads(row[1])}


def _link(stored: bytes) -> Link:
    return msgspec.json.decode(stored, type=Link)
