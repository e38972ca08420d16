"""How long rows are kept. Each has its own `expires`, so no server's settings end another's rows.

Rows from a file of format 1 have none until `adopt` gives them one.
"""

import math
import time

from sqlalchemy import ColumnElement, Table, case, delete, func, update

from gateway.storage.database import Database

DAY_SECONDS = 86_400


def expiry(days: float | None) -> float:
    """Return when a row that is written now expires. With no `days`, that is never."""
    return time.time() + days * DAY_SECONDS if days else math.inf


def is_live(table: Table) -> ColumnElement[bool]:
    return func.coalesce(table.c.expires, math.inf) > time.time()


async def delete_expired(database: Database, table: Table) -> None:
    await database.change_rows(delete(table), table.c.expires <= time.time())


async def delete_older(database: Database, table: Table, days: float) -> int:
    """Delete the rows that were written over `days` ago, whatever their term, and count them."""
    before = time.time() - days * DAY_SECONDS
    return await database.change_rows(delete(table), table.c.created <= before)


async def adopt(database: Database, table: Table, days: float | None) -> None:
    """Give this term to the rows that have none.

    It may not be the one that they were written under, so a row that it would end at once gets
    all of it from now.
    """
    term, now = days * DAY_SECONDS if days else math.inf, time.time()
    start = case((table.c.created > now - term, table.c.created), else_=now)
    change = update(table).values(expires=start + term)
    await database.change_rows(change, table.c.expires.is_(None))
