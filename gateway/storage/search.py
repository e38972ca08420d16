"""A search for words. It runs here, since the two databases fold case differently."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Row, Select


def find(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    search: str | None,
    searched: Callable[[Row[*tuple[Any, ...]]], str],
    limit: int,
) -> list[Row[*tuple[Any, ...]]]:
    """Return the first rows whose `searched` text has every word of `search`, in any case."""
    words = set((search or "").casefold().split())

    def matches(row: Row[*tuple[Any, ...]]) -> bool:
        folded = searched(row).casefold()
        return all(word in folded for word in words)

    with connection.execute(query.execution_options(yield_per=128)) as rows:
        return list(islice(filter(matches, rows), limit))
