"""How long rows are kept. Each has its own `expires`, so no server's settings end another's rows.

Rows of format 1 have none until `adopt` gives them one.
"""

import math
import time

from gateway.storage.database import Database

DAY_SECONDS = 86_400
LIVE = "(+expires IS NULL OR +expires > ?)"  # takes the time. The + keeps SQLite off this index


def expiry(days: float | None) -> float:
    """When a row that is written now expires. None is never."""
    return time.time() + days * DAY_SECONDS if days else math.inf


async def delete_expired(database: Database, table: str) -> None:
    await database.change_rows(table, f"DELETE FROM {table}", "expires <= :now", now=time.time())


async def delete_older(database: Database, table: str, days: float) -> int:
    """Delete the rows that were written over `days` ago, whatever their term, and count them."""
    before = time.time() - days * DAY_SECONDS
    return await database.change_rows(
        table, f"DELETE FROM {table}", "created <= :before", before=before
    )


async def adopt(database: Database, table: str, days: float | None) -> None:
    """Give this term to the rows that have none.

    It may not be the one that they were written under, so a row that it would end at once gets
    all of it from now.
    """
    await database.change_rows(
        table,
        f"UPDATE {table} SET expires = iif(created + :term > :now, created, :now) + :term",
        "expires IS NULL",
        term=days * DAY_SECONDS if days else math.inf,
        now=time.time(),
    )
