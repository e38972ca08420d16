"""SQLite, in one file. It goes on deleting when the disk is full, and leaves no deleted text."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from gateway.storage.backend import Backend, Result, Work
from gateway.storage.reserve import Reserve

LOCK_WAIT_MS = 10_000  # for another process that is writing
SPARE_BYTES = 2**18  # for the log's index, and for the pages of tables that a delete changes
LOG_OVERHEAD = 1.01  # each page has a header there
FAILURES = (DBAPIError, sqlite3.Error)


class Sqlite(Backend):
    """The file is made by the first write, so a server that stores nothing needs no folder."""

    writers = 1

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self._reserve = Reserve(path.with_name(f"{path.name}-reserve"))
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, hide_parameters=True
        )

    def exists(self) -> bool:
        return self.path.exists()

    def read(self, work: Work[Result]) -> Result:
        with self._engine.connect() as connection:
            _driver(connection).execute("BEGIN")
            return work(connection)

    def write(self, work: Work[Result], *, durable: bool = True, alone: bool = False) -> Result:
        def transact() -> Result:
            with self._engine.begin() as connection:
                driver = _driver(connection)
                driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                driver.execute("BEGIN IMMEDIATE")
                before = _size(driver)
                result = work(connection)
                if (size := _size(driver)) > before:
                    # The file grows only if there is room to move the log into it, and to delete.
                    growth = size - self.path.stat().st_size
                    self._reserve.hold(int(LOG_OVERHEAD * growth) + SPARE_BYTES)
                return result

        return self._with_room(transact)

    def status_of(self, error: BaseException) -> int:
        if isinstance(error, OSError):
            return 507 if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else 500
        return {"SQLITE_FULL": 507, "SQLITE_BUSY": 503}.get(_error_name(error), 500)

    @contextmanager
    def opening(self) -> Iterator[None]:
        self.close()  # SQLite would go on writing to a file that has been deleted
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with locked_folder(self.path.parent):  # SQLite's own locks do not span these steps
            if not self.path.exists():
                self.path.touch(0o600)
            self._with_room(self._use_log)
            yield
        with suppress(OSError):  # the file can be read without it
            self._reserve.hold(SPARE_BYTES)

    def scrub(self) -> bool:
        try:
            return self._with_room(self._empty_log)
        except (*FAILURES, OSError):
            return False

    def close(self) -> None:
        self._engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        driver = sqlite3.connect(
            self.path, LOCK_WAIT_MS / 1000, isolation_level=None, check_same_thread=False
        )
        driver.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON")
        return driver

    def _use_log(self) -> None:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with suppress(*FAILURES):  # an earlier server may have left deleted text there
            self._empty_log()

    def _with_room(self, action: Callable[[], Result]) -> Result:
        """On a full disk, try again with the space of the reserve and of the log."""
        try:
            return action()
        except FAILURES as error:
            # SQLite reports a quota, and no room for the log's index, as errors of input or output.
            if not _error_name(error).startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise
        with self._reserve.released():
            with suppress(*FAILURES):
                self._empty_log()
            try:
                return action()
            finally:
                with suppress(*FAILURES):
                    self._empty_log()

    def _empty_log(self) -> bool:
        """Return False if a reader is using the log. To wait for it would stall every write."""
        with self._engine.connect() as connection:
            driver = _driver(connection)
            driver.execute("PRAGMA busy_timeout = 0")
            try:
                busy, _, _ = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                driver.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}")
        return not busy


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _size(driver: sqlite3.Connection) -> int:
    (pages,) = driver.execute("PRAGMA page_count").fetchone()
    (page_bytes,) = driver.execute("PRAGMA page_size").fetchone()
    return int(pages * page_bytes)


def _error_name(error: BaseException) -> str:
    return getattr(getattr(error, "orig", error), "sqlite_errorname", "")
