"""A SQLite file, and the one thread that uses it."""

import asyncio
import logging
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from gateway.errors import GatewayError

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


def data_folder() -> Path:
    folder = os.environ.get("GATEWAY_DATA_DIR") or platformdirs.user_data_dir("gateway")
    return Path(folder).expanduser().absolute()


class Database:
    """It is opened on first use, so a server that stores nothing needs no folder to write in."""

    def __init__(self, path: Path, migrations: list[str]) -> None:
        """The script at index n takes a file from format n to n + 1. Never edit a released one."""
        self.path, self._migrations = path, migrations
        self._thread = ThreadPoolExecutor(1, "storage")
        self._connection: sqlite3.Connection | None = None

    async def run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """One transaction, which is on disk when this returns."""
        try:
            return await asyncio.wrap_future(self._thread.submit(self._run, work))
        except (sqlite3.Error, OSError) as error:
            full = getattr(error, "sqlite_errorname", "") == "SQLITE_FULL"
            message = f"The store in GATEWAY_DATA_DIR failed: {getattr(error, 'strerror', error)}."
            logger.error("%s", message)
            raise GatewayError(message, 507 if full else 500, code="storage_failed") from error

    async def select(self, statement: str, *values: object) -> list[Any]:
        """No rows where there is no file, which a read should not create."""
        if not self.path.exists():
            return []
        return await self.run(lambda db: db.execute(statement, values).fetchall())

    async def flush_log(self) -> None:
        """Deleted text stays in the write-ahead log until then."""
        await self.run(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").close())

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._close))

    def _run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        if not self.path.exists():  # SQLite would go on writing to a file that has been deleted
            self._close()
        self._connection = self._connection or self._open()
        with self._connection:
            return work(self._connection)

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        with ExitStack() as on_failure:
            connection = sqlite3.connect(self.path)
            on_failure.callback(connection.close)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(self._migrations):
                message = f"The store has format {version}, which only a later gateway can read."
                raise GatewayError(message, 500, code="storage_failed")
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
                connection.execute(f"PRAGMA {pragma}")
            for number, script in enumerate(self._migrations[version:], version + 1):
                connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
            on_failure.pop_all()
        return connection
