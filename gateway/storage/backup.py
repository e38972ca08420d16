"""Backups: a SQLite file with the store's tables, then a line with its SHA-256."""

import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, NullPool, Table, create_engine, delete, insert, select
from sqlalchemy.exc import DBAPIError

from gateway.errors import GatewayError
from gateway.storage import migrations, schema
from gateway.storage.database import Database
from gateway.storage.statements import announce

MARK = b"\ngateway backup 1 "
TRAILER_BYTES = len(MARK) + 64
BATCH_ROWS = 100  # a row may hold megabytes
# The others say what has happened to one database, and stay with it.
TABLES = [
    t for t in schema.metadata.sorted_tables if t.name not in ("erasures", "versions", "imports")
]
WATCHED = [schema.keys, schema.labels, schema.standings]

Counts = dict[str, int]


async def back_up(database: Database, path: Path) -> Counts:
    """Write one moment of the database to a file, which appears only once it is whole."""
    if not await database.open():
        raise GatewayError(f"There is nothing to back up: {database.backend.name} does not exist.")
    for failure in database.unimported.values():
        raise failure

    def copy(source: Connection) -> Counts:
        if path.resolve() == Path(database.backend.name).resolve():
            raise GatewayError(f"{path} is the database itself.")
        try:
            with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as folder:
                (partial := Path(folder, "partial")).touch(0o600)
                with _connected(partial, "mode=rw") as target:
                    target.exec_driver_sql("PRAGMA journal_mode = OFF")
                    migrations.upgrade(target, str(path))
                    counts = {table.name: _copy(table, source, target) for table in TABLES}
                _seal(partial)
                partial.replace(path)
        except (OSError, DBAPIError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise GatewayError(f"{path} was not written: {cause}.") from error
        return counts

    return await database.read(copy, Counts(), patient=True)


async def restore(database: Database, path: Path, *, overwrite: bool) -> Counts:
    """Put a backup in the database's place, in one transaction."""
    _check_seal(path)

    def copy(target: Connection) -> Counts:
        filled = [table for table in TABLES if target.execute(select(table).limit(1)).first()]
        if filled and not overwrite:
            names = ", ".join(table.name for table in filled)
            message = f"{database.backend.name} already has data ({names}). --force replaces it."
            raise GatewayError(message)
        with _connected(path, "immutable=1") as source:
            if (revision := migrations.revision_of(source)) != schema.REVISION:
                raise GatewayError(f"{path} has format {revision}, which this gateway cannot read.")
            for table in WATCHED:
                if table in filled or source.execute(select(table).limit(1)).first():
                    announce(target, table)
            for table in reversed(TABLES):
                target.execute(delete(table))
            return {table.name: _copy(table, source, target) for table in TABLES}

    counts = await database.write(copy, alone=True, patient=True)
    await database.scrub()
    return counts


@contextmanager
def _connected(path: Path, options: str) -> Iterator[Connection]:
    address = f"{path.absolute().as_uri()}?{options}"
    engine = create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=NullPool
    )
    with engine.begin() as connection:
        yield connection


def _copy(table: Table, source: Connection, target: Connection) -> int:
    count = 0
    rows = source.execute(select(table).execution_options(yield_per=BATCH_ROWS))
    for batch in rows.partitions():
        target.execute(insert(table), [row._asdict() for row in batch])
        count += len(batch)
    return count


def _seal(path: Path) -> None:
    trailer = MARK + _hash(path, path.stat().st_size)
    with path.open("ab", buffering=0) as file:
        file.write(trailer)
        os.fsync(file.fileno())


def _check_seal(path: Path) -> None:
    size = max(path.stat().st_size - TRAILER_BYTES, 0)
    with path.open("rb") as file:
        file.seek(size)
        trailer = file.read()
    if not trailer.startswith(MARK):
        raise GatewayError(f"{path} was not made by `gateway backup`, or is cut short.")
    if trailer != MARK + _hash(path, size):
        raise GatewayError(f"{path} is damaged: its checksum is wrong.")


def _hash(path: Path, size: int) -> bytes:
    """Hash the file's first `size` bytes."""
    total = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(min(2**20, size - file.tell())):
            total.update(chunk)
    return total.hexdigest().encode()
