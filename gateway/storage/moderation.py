"""The file of the operator's labels, and of the texts that are kept for review."""

import hashlib

FILE_NAME = "moderation.sqlite3"
MIGRATIONS = [
    """
    CREATE TABLE labels (
        id TEXT PRIMARY KEY, created REAL NOT NULL, is_ad INTEGER NOT NULL,
        digest BLOB NOT NULL UNIQUE, text TEXT NOT NULL
    );
    CREATE TABLE reviews (
        id TEXT PRIMARY KEY, created REAL NOT NULL, verdict TEXT NOT NULL, score REAL NOT NULL,
        model TEXT NOT NULL, stages TEXT NOT NULL, key TEXT NOT NULL, user TEXT NOT NULL,
        digest BLOB NOT NULL, size INTEGER NOT NULL, truncated INTEGER NOT NULL, text TEXT NOT NULL,
        UNIQUE (digest, key, user)
    );
    CREATE INDEX reviews_by_age ON reviews (created, size);
    """,
    """
    ALTER TABLE reviews ADD COLUMN expires REAL;
    CREATE INDEX reviews_by_expiry ON reviews (expires);
    """,
]


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
