"""The store, in the test's own process."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import AsyncMock, patch

from sqlalchemy import select

from gateway.cli import main
from gateway.storage import schema
from gateway.storage.database import Database
from gateway.storage.erasures import Erasures
from gateway.storage.page import Page
from gateway.storage.records import AnswerStore, Records

ALL = Page(None, 100, newest_first=False)


@dataclass(frozen=True)
class Place:
    folder: Path
    url: str | None = None

    @property
    def env(self):
        url = {"GATEWAY_DATABASE_URL": self.url} if self.url else {}
        return {"GATEWAY_DATA_DIR": str(self.folder), **url}

    def database(self):
        return Database(self.folder, self.url)

    def run(self, work):
        """Give `work` the database, as a server that starts and stops."""

        async def run():
            database = self.database()
            try:
                return await work(database)
            finally:
                await database.close()

        return asyncio.run(run())

    def command(self, *arguments):
        with patch.dict(os.environ, self.env):
            main(list(map(str, arguments)))

    def rows(self, table):
        query = select(table := schema.metadata.tables[table]).order_by(*table.primary_key)
        return [row._asdict() for row in self.run(lambda database: database.rows(query))]

    def on_disk(self):
        return b"".join(path.read_bytes() for path in self.folder.glob("*.sqlite3*"))


def erasures_of(database):
    return Erasures(database, AsyncMock())


def records_of(database, days=None, kind="completion", owner=""):
    return Records(AnswerStore(database, lambda: days, erasures_of(database)), owner, kind)


def answer(name, size=0, **metadata):
    return {"id": name, "model": "m", "metadata": metadata, "text": "a" * size}
