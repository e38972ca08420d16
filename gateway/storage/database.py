"""A SQLite file, and the one thread that uses it."""

import asyncio
import errno
import fcntl
import logging
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from gateway.errors import GatewayError
from gateway.storage.reserve import Reserve

Result = TypeVar("Result")

LOCK_WAIT_MS = 5000  # for another process that is writing
FLUSH_RETRY_SECONDS = 1.0
SPARE_BYTES = 2**18  # for the log's index, and for the pages of tables that a delete changes
LOG_OVERHEAD = 1.01  # each page has a header there
BATCH_ROWS = 1000  # in one transaction

logger = logging.getLogger(__name__)


class Database:
    """It is opened on first use, so a server that stores nothing needs no folder to write in."""

    def __init__(self, path: Path, migrations: list[str]) -> None:
        """The script at index n takes a file from format n to n + 1. Never edit a released one."""
        self.path, self._migrations = path, migrations
        self._thread = ThreadPoolExecutor(1, "storage")
        self._connection: sqlite3.Connection | None = None
        self._reserve = Reserve(path.with_name(f"{path.name}-reserve"))
        self._flushing: asyncio.Task[None] | None = None

    async def run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """One transaction, which is on disk when this returns. A full disk has it tried twice."""
        try:
            return await asyncio.wrap_future(self._thread.submit(self._run, work))
        except (sqlite3.Error, OSError) as error:
            message = f"The store in GATEWAY_DATA_DIR failed: {getattr(error, 'strerror', error)}."
            logger.error("%s", message)
            status = 507 if _is_full(error) else 500
            raise GatewayError(message, status, code="storage_failed") from error

    async def select(self, statement: str, *values: object) -> list[Any]:
        """No rows where there is no file, which a read should not create."""
        if not self.path.exists():
            return []
        return await self.run(lambda db: db.execute(statement, values).fetchall())

    async def change_rows(self, table: str, change: str, where: str, **values: object) -> int:
        """Run a DELETE or an UPDATE in batches, until no row matches `where`. It counts them.

        It writes only if there are any, and leaves no old text in the log.
        """
        batch = f"SELECT rowid FROM {table} WHERE {where} LIMIT :rows"
        statement = f"{change} WHERE rowid IN ({batch})"
        values["rows"] = rows = BATCH_ROWS

        def work(connection: sqlite3.Connection) -> int:
            if not connection.execute(batch, values).fetchone():
                return 0
            return connection.execute(statement, values).rowcount

        total = 0
        while self.path.exists():
            try:
                changed = await self.run(work)
            except GatewayError as error:
                if error.status != 507 or rows == 1:
                    raise
                values["rows"] = rows = max(1, rows // 10)  # fewer need less room in the log
                continue
            if not changed:
                break
            total += changed
            await self.flush_log()
        return total

    async def flush_log(self) -> None:
        """Deleted text stays in the write-ahead log until then.

        While another process reads the log, this returns at once and keeps trying by itself.
        """
        if not await self._try_flush() and (not self._flushing or self._flushing.done()):
            self._flushing = asyncio.create_task(self._flush_later())

    async def flushed(self) -> None:
        """Wait for a flush that another process has held up."""
        if self._flushing:
            await self._flushing

    async def close(self) -> None:
        if self._flushing:
            self._flushing.cancel()
        await asyncio.wrap_future(self._thread.submit(self._close))

    async def _try_flush(self) -> bool:
        return await asyncio.wrap_future(self._thread.submit(self._flush))

    async def _flush_later(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_RETRY_SECONDS)
            if await self._try_flush():
                return

    def _flush(self) -> bool:
        try:
            return self._with_room(self._checkpoint)
        except (sqlite3.Error, OSError):
            return False

    def _run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        return self._with_room(lambda: self._transact(work))

    def _with_room(self, action: Callable[[], Result]) -> Result:
        """On a full disk, try again with the space of the reserve and of the log."""
        try:
            return action()
        except sqlite3.Error as error:
            # SQLite reports a quota, and no room for the log's index, as errors of input or output.
            if not _error_name(error).startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise
        with self._reserve.released():
            with suppress(sqlite3.Error):
                self._checkpoint()
            try:
                return action()
            finally:
                with suppress(sqlite3.Error):
                    self._checkpoint()

    def _transact(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        if not self.path.exists():  # SQLite would go on writing to a file that has been deleted
            self._close()
        connection = self._connection = self._connection or self._open()
        with connection:
            before = _size(connection)
            result = work(connection)
            if connection.in_transaction and (size := _size(connection)) > before:
                # The file grows only if there is room to move the log into it, and to delete.
                growth = size - self.path.stat().st_size
                self._reserve.hold(int(LOG_OVERHEAD * growth) + SPARE_BYTES)
            return result

    def _checkpoint(self) -> bool:
        return not self._connection or _empty_log(self._connection)

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as lock, ExitStack() as on_failure:
            # Servers that share the folder take turns. SQLite's locks do not span these steps.
            folder = os.open(self.path.parent, os.O_RDONLY)
            lock.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not self.path.exists():
                self.path.touch(0o600)
            connection = sqlite3.connect(self.path, timeout=LOCK_WAIT_MS / 1000)
            on_failure.callback(connection.close)
            self._migrate(connection)
            with suppress(sqlite3.Error):  # an earlier server may have left deleted text there
                _empty_log(connection)
            on_failure.pop_all()
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > len(self._migrations):
            message = f"The store has format {version}, which only a later gateway can read."
            raise GatewayError(message, 500, code="storage_failed")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        for number, script in enumerate(self._migrations[version:], version + 1):
            connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
        with suppress(OSError):  # a file can be read without it
            self._reserve.hold(SPARE_BYTES)


def _empty_log(connection: sqlite3.Connection) -> bool:
    """False if another process is using it. To wait for that one would stall all storage."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    finally:
        connection.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}")
    return not busy


def _size(connection: sqlite3.Connection) -> int:
    (pages,) = connection.execute("PRAGMA page_count").fetchone()
    (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
    return int(pages * page_bytes)


def _error_name(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


def _is_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return _error_name(error) == "SQLITE_FULL"
