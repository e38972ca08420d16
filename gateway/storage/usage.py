"""The file of daily counts, so that quotas survive a restart. It holds fingerprints, not names."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass

from gateway.storage.database import Database

FILE_NAME = "usage.sqlite3"
MIGRATIONS = [
    """
    CREATE TABLE usage (
        day INTEGER NOT NULL, key TEXT NOT NULL, user TEXT NOT NULL,
        requests INTEGER NOT NULL, tokens INTEGER NOT NULL, flagged INTEGER NOT NULL,
        PRIMARY KEY (day, key, user)
    ) WITHOUT ROWID;
    """,
]

AccountId = tuple[str, str]
"""The fingerprints of a key and of one of its users. The key's own total has an empty user."""


@dataclass(slots=True)
class Counts:
    requests: int = 0
    tokens: int = 0
    flagged: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.requests + other.requests, self.tokens + other.tokens, self.flagged + other.flagged
        )


class UsageStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, day: int) -> dict[AccountId, Counts]:
        """Lightest first."""
        rows = await self._database.select(
            "SELECT key, user, requests, tokens, flagged FROM usage WHERE day = ? ORDER BY tokens",
            day,
        )
        return {(key, user): Counts(*counts) for key, user, *counts in rows}

    async def write(self, day: int, changed: Mapping[AccountId, Counts | None]) -> None:
        """Add these counts to other servers'. None deletes an account. Earlier days go too."""
        gone = [(day, *account) for account, counts in changed.items() if not counts]
        rows = [
            (day, key, user, counts.requests, counts.tokens, counts.flagged)
            for (key, user), counts in changed.items()
            if counts
        ]

        def work(connection: sqlite3.Connection) -> None:
            connection.execute("DELETE FROM usage WHERE day < ?", [day])
            connection.executemany("DELETE FROM usage WHERE day = ? AND key = ? AND user = ?", gone)
            connection.executemany(
                "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
                "requests = requests + excluded.requests, tokens = tokens + excluded.tokens, "
                "flagged = flagged + excluded.flagged",
                rows,
            )

        await self._database.run(work)
