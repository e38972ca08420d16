"""Reads the four SQLite files of earlier releases into the one database, and deletes them.

Each file goes in one transaction, which also records its mark. So a file that is still there after
a crash is either read for the first time, or only deleted.
"""

import json
import logging
import secrets
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, insert, select
from sqlalchemy.exc import DBAPIError, OperationalError

from gateway.errors import GatewayError
from gateway.storage import schema
from gateway.storage.backend import Backend
from gateway.storage.sqlite import locked_folder
from gateway.storage.statements import announce, upsert

ANSWERS, MODERATION = "gateway.sqlite3", "moderation.sqlite3"
NEWEST_FORMAT = 2
BATCH_ROWS = 100

logger = logging.getLogger(__name__)

Values = dict[str, Any]


def files_in(folder: Path) -> list[Path]:
    return [folder / name for name in _READERS if (folder / name).exists()]


def import_files(folder: Path, backend: Backend) -> dict[str, GatewayError]:
    """Import all that can be. A file that cannot is left as it is, and returned with its error."""
    failures: dict[str, GatewayError] = {}
    if not files_in(folder):
        return failures
    with locked_folder(folder):
        for path in files_in(folder):
            try:
                _import_file(path, backend)
            except (sqlite3.Error, DBAPIError, OSError, ValueError) as error:
                cause = getattr(error, "orig", error)
                if isinstance(error, OperationalError) and backend.status_of(cause) == 503:
                    raise  # the database is at fault, and the next use tries again
                words = str(cause).partition("\n")[0]
                message = f"{path} was not moved into the database, and is left as it is: {words}."
                logger.error("%s", message)
                failures[path.name] = GatewayError(message, 500, code="storage_failed")
    backend.scrub()
    return failures


def _import_file(path: Path, backend: Backend) -> None:
    def copy(connection: Connection) -> None:
        if not connection.execute(select(schema.imports).filter_by(file=mark)).first():
            connection.execute(insert(schema.imports).values(file=mark))
            _READERS[path.name](old, connection)

    with closing(sqlite3.connect(path, timeout=0.1, isolation_level=None)) as old:
        old.row_factory = sqlite3.Row
        if (version := old.execute("PRAGMA user_version").fetchone()[0]) > NEWEST_FORMAT:
            raise ValueError(f"it has the unknown format {version}")
        try:
            old.execute("PRAGMA journal_mode = DELETE")  # it also removes the log and its text
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            raise ValueError("an earlier server is still using it. Stop that first") from None
        if version:  # else it was made, and never written to
            if not old.execute("PRAGMA application_id").fetchone()[0]:
                old.execute(f"PRAGMA application_id = {1 + secrets.randbits(30)}")
            mark = f"{path.name} {old.execute('PRAGMA application_id').fetchone()[0]}"
            backend.write(copy)
    for suffix in ("-reserve", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    logger.info("%s was moved into %s", path, backend.name)


def _rows(old: sqlite3.Connection, table: str) -> Iterable[Values]:
    return map(dict, old.execute(f"SELECT * FROM {table}"))


def _add(connection: Connection, table: Table, rows: Iterable[Values], *summed: str) -> None:
    """Insert rows. One that another replica has brought is skipped, or has its counts added."""
    statement = upsert(connection, table)
    if summed:
        sums = {name: table.c[name] + statement.excluded[name] for name in summed}
        statement = statement.on_conflict_do_update(
            index_elements=list(table.primary_key), set_=sums
        )
    else:
        statement = statement.on_conflict_do_nothing()
    remaining = iter(rows)
    while batch := list(islice(remaining, BATCH_ROWS)):
        connection.execute(statement, batch)


def _answers(old: sqlite3.Connection, connection: Connection) -> None:
    _add(connection, schema.records, (row | {"user": ""} for row in _rows(old, "records")))
    tagged = old.execute("SELECT id, owner, metadata FROM records WHERE kind = 'completion'")
    tags = (tag for row in tagged for tag in schema.tag_rows(row[0], row[1], json.loads(row[2])))
    _add(connection, schema.record_tags, tags)


def _moderation(old: sqlite3.Connection, connection: Connection) -> None:
    announce(connection, schema.labels)
    labels = (row | {"size": len(row["text"])} for row in _rows(old, "labels"))
    _add(connection, schema.labels, labels)
    _add(connection, schema.reviews, _rows(old, "reviews"))
    authors = old.execute("SELECT digest, key, user FROM reviews JOIN labels USING (digest)")
    sources = (dict(row) | {"user": schema.digest(row["user"])} for row in authors)
    _add(connection, schema.label_sources, sources)


def _scores(old: sqlite3.Connection, connection: Connection) -> None:
    _add(connection, schema.scores, _rows(old, "scores"), "count")


def _usage(old: sqlite3.Connection, connection: Connection) -> None:
    """A key's row there held its users' counts too. The history gets only the rest."""
    counts = ("requests", "tokens", "flagged")
    rows: list[Values] = [
        row | {"user_fingerprint": row["user"], "user": None} for row in _rows(old, "usage")
    ]
    idle = {"reserved": 0, "reserved_until": 0, "rested_at": 0}
    _add(connection, schema.accounts, [row | idle for row in rows], "tokens")
    of_users: Counter[tuple[int, str, str]] = Counter()
    for row in rows:
        if row["user_fingerprint"]:
            of_users.update({(row["day"], row["key"], name): row[name] for name in counts})
    for row in rows:
        if not row["user_fingerprint"]:
            row |= {n: max(row[n] - of_users[row["day"], row["key"], n], 0) for n in counts}
    _add(connection, schema.usage, [row | {"model": "", "refused": 0} for row in rows], *counts)


_READERS: dict[str, Callable[[sqlite3.Connection, Connection], None]] = {
    ANSWERS: _answers,
    MODERATION: _moderation,
    "scores.sqlite3": _scores,
    "usage.sqlite3": _usage,
}
