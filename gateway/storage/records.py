"""Stored answers. A key reaches only its own, through `Records`."""

import dataclasses
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from gateway.errors import GatewayError
from gateway.neutral.caller import KEY_FINGERPRINT_LENGTH
from gateway.storage import released, terms
from gateway.storage.database import Database
from gateway.storage.erasures import Erasures, erased_after, record_erasure
from gateway.storage.page import Page
from gateway.storage.schema import record_tags, records, tag_rows

Kind = Literal["completion", "response"]
Document = dict[str, Any]

UNASKED_DAYS = 30  # for a response whose request did not mention `store`, as OpenAI keeps one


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


class AnswerStore:
    def __init__(
        self, database: Database, retention_days: Callable[[], float | None], erasures: Erasures
    ) -> None:
        self.database, self.retention_days, self.erasures = database, retention_days, erasures

    async def check(self) -> None:
        """Reach the database, so that a request which cannot be stored fails before its answer."""
        await self.database.read(lambda connection: connection.scalar(select(1)), None, create=True)

    async def expire(self) -> None:
        await terms.adopt(self.database, records, self.retention_days())
        await terms.delete_expired(self.database, records)

    async def page(self, page: Page, key: str | None, user: str | None) -> list[Document]:
        """List every key's answers, without their text. `key` is a fingerprint."""
        fingerprint = func.substr(records.c.owner, 1, KEY_FINGERPRINT_LENGTH)
        shown = records.c["id", "kind", "user", "model", "created"]
        query = select(*shown, fingerprint.label("key")).where(terms.is_live(records))
        if key is not None:
            query = query.where(fingerprint == key)
        if user is not None:
            query = query.where(records.c.user == user)
        return [row._asdict() for row in await self.database.rows(page.of(query, records.c.id))]


@dataclass(frozen=True)
class Records:
    """One owner's records of one kind, as one request sees them."""

    store: AnswerStore
    owner: str
    kind: Kind
    received: float = field(default_factory=time.time)

    async def add(
        self,
        answer: Document,
        inputs: list[Document],
        link: Link | None = None,
        *,
        user: str = "",
        was_asked: bool = True,
    ) -> None:
        """`was_asked` says whether its request set `store`."""
        days = self.store.retention_days() or (None if was_asked else UNASKED_DAYS)

        def work(connection: Connection) -> None:
            if user and erased_after(connection, self.received)(user, self.received):
                return
            row = {
                "id": answer["id"],
                "kind": self.kind,
                "owner": self.owner,
                "user": user,
                "created": time.time(),
                "expires": terms.expiry(days),
                "model": answer["model"],
                "metadata": json.dumps(answer["metadata"]),
                "link": link and msgspec.json.encode(link),
                "answer": msgspec.json.encode(answer),
                "input": msgspec.json.encode(inputs),
            }
            connection.execute(insert(records), row)
            self._tag(connection, answer["id"], answer["metadata"])

        await self.store.database.write(work, owner=self.owner)

    async def read(self, record_id: str, param: str | None = None) -> Record:
        row = await self._one(record_id, param, "answer", "input", "link", "expires")
        return Record(
            msgspec.json.decode(row.answer, type=Document),
            row.input,
            row.link and msgspec.json.decode(row.link, type=Link),
            math.inf if row.expires is None else row.expires,
        )

    async def answer(self, record_id: str, param: str | None = None) -> Document:
        return _answer(await self._one(record_id, param, "answer", "metadata"))

    async def inputs(self, record_id: str, param: str | None = None) -> list[Document]:
        row = await self._one(record_id, param, "input")
        return msgspec.json.decode(row.input, type=list[Document])

    async def set_metadata(self, record_id: str, metadata: dict[str, str]) -> None:
        def work(connection: Connection) -> None:
            mine = update(records).where(records.c.id == record_id, self._is_mine())
            if connection.execute(mine.values(metadata=json.dumps(metadata))).rowcount:
                connection.execute(delete(record_tags).filter_by(id=record_id))
                self._tag(connection, record_id, metadata)

        await self.store.database.write(work, owner=self.owner)

    async def delete(self, record_id: str, *, any_owner: bool = False) -> None:
        """Delete the record, and erase its conversation from every replica's cache on disk."""
        row = await self._one(record_id, None, "link", any_owner=any_owner)
        conversation = conversation_of(record_id, row.link)

        def work(connection: Connection) -> None:
            connection.execute(delete(records).filter_by(id=record_id))
            record_erasure(connection, conversation)

        await self.store.database.write(work, owner=self.owner)
        await self.store.database.scrub()
        await self.store.erasures.carry_out()

    async def find(self, page: Page, model: str | None, metadata: dict[str, str]) -> list[Document]:
        """Return a page, and one more answer if there is one."""
        query = select(records.c.answer, records.c.metadata).where(self._is_mine())
        if model:
            query = query.where(records.c.model == model)
        for row in tag_rows("", self.owner, metadata):
            query = query.where(
                records.c.id.in_(select(record_tags.c.id).filter_by(tag=row["tag"]))
            )
        rows = await self.store.database.rows(page.of(query, records.c.id), owner=self.owner)
        return list(map(_answer, rows))

    def _is_mine(self, *, any_owner: bool = False) -> ColumnElement[bool]:
        of_kind = (records.c.kind == self.kind) & terms.is_live(records)
        return of_kind if any_owner else of_kind & (records.c.owner == self.owner)

    def _tag(self, connection: Connection, record_id: str, metadata: dict[str, str]) -> None:
        if metadata and self.kind == "completion":  # responses cannot be searched
            connection.execute(insert(record_tags), tag_rows(record_id, self.owner, metadata))

    async def _one(
        self, record_id: str, param: str | None, *columns: str, any_owner: bool = False
    ) -> Row[*tuple[Any, ...]]:
        query = select(*records.c[columns]).where(self._is_mine(any_owner=any_owner))
        database = self.store.database
        if rows := await database.rows(query.where(records.c.id == record_id), owner=self.owner):
            return rows[0]
        if failure := database.unimported.get(released.ANSWERS):  # it may be in that file
            raise dataclasses.replace(failure)
        message = f"No stored {self.kind} has the id {record_id[:256]!r}."
        raise GatewayError(message, 404, param, "not_found")


def conversation_of(record_id: str, link: bytes | None) -> str:
    """Return the name under which a record's text is cached on disk."""
    return msgspec.json.decode(link, type=Link).first_id if link else record_id


def _answer(row: Row[*tuple[Any, ...]]) -> Document:
    return msgspec.json.decode(row.answer, type=Document) | {"metadata": json.loads(row.metadata)}
