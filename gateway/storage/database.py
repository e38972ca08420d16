"""The one database: SQLite in the data folder, or PostgreSQL. Its work runs on threads."""

import asyncio
import logging
import math
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Delete, Executable, Row, Update, select, tuple_
from sqlalchemy.exc import DBAPIError

from gateway.config.folders import data_folder
from gateway.errors import GatewayError
from gateway.fairness.executor import FairExecutor
from gateway.storage import migrations, released, schema
from gateway.storage.backend import Backend, Result, Work
from gateway.storage.postgres import Postgres
from gateway.storage.sqlite import Sqlite

FILE_NAME = "store.sqlite3"
READERS = 4
OURSELVES = "server"  # the owner of work that is no key's
BATCH_ROWS = 1000  # in one transaction
SCRUB_RETRY_SECONDS = 1.0
LOG_SECONDS = 60  # between two lines about one outage

logger = logging.getLogger(__name__)


class Database:
    """It is opened and migrated on first use. Reads never wait for writes, or for other keys'."""

    def __init__(self, folder: Path, url: str | None = None, *, logs_failures: bool = True) -> None:
        self.backend: Backend = Sqlite(folder / FILE_NAME) if url is None else Postgres(url)
        self.unimported: dict[str, GatewayError] = {}
        """The files of an earlier release that could not be read in, by name."""
        self._folder = folder
        self._readers = FairExecutor("storage", READERS, most_threads=(READERS // 2,))
        self._writers = FairExecutor("storage", self.backend.writers)
        self._opening, self._is_open = threading.Lock(), False
        self._scrubbing: asyncio.Task[None] | None = None
        self._next_log = 0 if logs_failures else math.inf

    @classmethod
    def from_environment(cls, *, logs_failures: bool = True) -> "Database":
        return cls(
            data_folder(), os.environ.get("GATEWAY_DATABASE_URL"), logs_failures=logs_failures
        )

    async def open(self) -> bool:
        """Open it, however long a migration takes, and return whether there is one."""
        return await self._run(
            self._writers, OURSELVES, lambda: self._open(create=False), patient=True
        )

    async def read(
        self,
        work: Work[Result],
        empty: Result,
        *,
        owner: str = OURSELVES,
        create: bool = False,
        patient: bool = False,
    ) -> Result:
        """Run `work` on one snapshot, or return `empty` if nothing was ever stored."""

        def run() -> Result:
            return self.backend.read(work) if self._open(create=create) else empty

        return await self._run(self._readers, owner, run, patient=patient)

    async def rows(
        self, statement: Executable, *, owner: str = OURSELVES
    ) -> Sequence[Row[*tuple[Any, ...]]]:
        return await self.read(
            lambda connection: connection.execute(statement).all(), [], owner=owner
        )

    async def write(
        self,
        work: Work[Result],
        *,
        owner: str = OURSELVES,
        durable: bool = True,
        alone: bool = False,
        patient: bool = False,
    ) -> Result:
        """Run `work` in one transaction, twice if the disk is full. Owners share the writers."""

        def run() -> Result:
            self._open(create=True)
            return self.backend.write(work, durable=durable, alone=alone)

        return await self._run(self._writers, owner, run, patient=patient)

    async def change_rows(self, change: Delete | Update, where: ColumnElement[bool]) -> int:
        """Run a DELETE or an UPDATE in batches until no row matches, and count the rows.

        It writes only if there are any, and leaves no old text in the log.
        """
        key, size, total = list(change.table.primary_key), BATCH_ROWS, 0
        while await self.rows(select(*key).where(where).limit(1)):
            batch = change.where(tuple_(*key).in_(select(*key).where(where).limit(size)))
            try:
                total += await self.write(counting(batch), owner="batches")
            except GatewayError as error:
                if error.status != 507 or size == 1:
                    raise
                size = max(1, size // 10)  # fewer need less room in the log
                continue
            await self.scrub()
        return total

    async def scrub(self) -> None:
        """Take deleted text out of the log. If a reader is in the way, retry in the background."""
        if not await self._try_scrub() and (not self._scrubbing or self._scrubbing.done()):
            self._scrubbing = asyncio.create_task(self._scrub_later())

    async def scrubbed(self) -> None:
        """Wait for a scrub that a reader has held up."""
        if self._scrubbing:
            await self._scrubbing

    async def close(self) -> None:
        if self._scrubbing:
            self._scrubbing.cancel()
        for threads in (self._readers, self._writers):
            await asyncio.to_thread(threads.close, self.backend.patience)
        self.backend.close()

    async def _run(
        self, threads: FairExecutor, owner: str, job: Callable[[], Result], *, patient: bool = False
    ) -> Result:
        try:
            async with asyncio.timeout(None if patient else self.backend.patience):
                return await asyncio.wrap_future(threads.submit((owner,), job))
        except TimeoutError:
            raise self._failure("it does not answer", 503) from None
        except (DBAPIError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", error)
            # Later lines of PostgreSQL's messages may quote a user's text.
            words = str(getattr(cause, "strerror", cause)).partition("\n")[0]
            raise self._failure(words, self.backend.status_of(cause)) from error

    def _failure(self, cause: str, status: int) -> GatewayError:
        message = f"The database {self.backend.name} failed: {cause.rstrip('.')}."
        if time.monotonic() > self._next_log:
            self._next_log = time.monotonic() + LOG_SECONDS
            logger.error("%s", message)
        retry_after = 5 if status == 503 else None
        return GatewayError(message, status, code="storage_failed", retry_after=retry_after)

    async def _try_scrub(self) -> bool:
        return await self._run(self._writers, OURSELVES, self.backend.scrub)

    async def _scrub_later(self) -> None:
        while True:
            await asyncio.sleep(SCRUB_RETRY_SECONDS)
            if await self._try_scrub():
                return

    def _open(self, *, create: bool) -> bool:
        backend = self.backend
        if self._is_open and backend.exists():
            return True
        with self._opening:
            if self._is_open and backend.exists():
                return True
            self._is_open = False
            if not (create or backend.exists() or released.files_in(self._folder)):
                return False
            with backend.opening():
                if backend.read(migrations.revision_of) != schema.REVISION:
                    backend.write(partial(migrations.upgrade, name=backend.name), alone=True)
            self.unimported = released.import_files(self._folder, backend)
            if isinstance(backend, Postgres) and (file := self._folder / FILE_NAME).exists():
                advice = "Move its data with `gateway backup` and `restore`, and then delete it"
                logger.warning("%s is not in use beside GATEWAY_DATABASE_URL. %s.", file, advice)
            self._is_open = True
            return True


def counting(statement: Executable) -> Work[int]:
    """Make work that runs the statement, and counts the rows that it changes."""
    return lambda connection: connection.execute(statement).rowcount
