"""The few statements that SQLite and PostgreSQL spell differently, or that several tables share."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, case
from sqlalchemy.dialects import sqlite

from gateway.storage.schema import versions


def upsert(connection: Connection, table: Table) -> sqlite.Insert:
    """Begin an INSERT that can say what happens on a conflict. Both kinds have the same methods."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


def greatest(one: Any, other: Any) -> ColumnElement[Any]:
    return case((one > other, one), else_=other)


def least(one: Any, other: Any) -> ColumnElement[Any]:
    return case((one < other, one), else_=other)


def announce(connection: Connection, table: Table) -> int:
    """Tell every server that this table has changed, and return its new version.

    Call it first in a transaction: it also makes other writers of the table wait.
    """
    now = time.time_ns() // 1000  # so that a database which is made anew repeats no version
    statement = upsert(connection, versions).values(topic=table.name, version=now)
    later = greatest(versions.c.version + 1, statement.excluded.version)
    statement = statement.on_conflict_do_update(index_elements=["topic"], set_={"version": later})
    return int(connection.execute(statement.returning(versions.c.version)).scalar_one())
