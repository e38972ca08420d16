"""The tables, as they are today. A change here needs a script in `migrations/versions`."""

import hashlib
import json
import re

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

REVISION = "1"

_ESCAPED = re.compile("\x01[01]")


class AnyText(TypeDecorator[str]):
    """Text that sorts by its bytes and may hold NUL, which PostgreSQL refuses."""

    impl = Text().with_variant(Text(collation="C"), "postgresql")
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\x01", "\x011").replace("\0", "\x010")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _ESCAPED.sub(lambda found: chr(int(found[0][1])), value)


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def tag_rows(record_id: str, owner: str, pairs: dict[str, str]) -> list[dict[str, object]]:
    """Return the rows of `record_tags` for a completion's metadata."""
    return [{"id": record_id, "tag": digest(json.dumps([owner, *pair]))} for pair in pairs.items()]


metadata = MetaData()

records = Table(
    "records",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("kind", AnyText, nullable=False),
    Column("owner", AnyText, nullable=False),
    Column("user", AnyText, nullable=False, index=True),
    Column("created", Double, nullable=False, index=True),
    Column("expires", Double, index=True),
    Column("model", AnyText, nullable=False),
    Column("metadata", AnyText, nullable=False),
    Column("link", LargeBinary),
    Column("answer", LargeBinary, nullable=False),
    Column("input", LargeBinary, nullable=False),
    Index("records_by_owner", "owner", "kind", "id"),
)
# A digest of each pair in a completion's metadata, so that a search reads only what it finds.
record_tags = Table(
    "record_tags",
    metadata,
    Column("tag", LargeBinary, primary_key=True),
    Column(
        "id", AnyText, ForeignKey("records.id", ondelete="CASCADE"), primary_key=True, index=True
    ),
)
labels = Table(
    "labels",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("created", Double, nullable=False),
    Column("is_ad", Boolean, nullable=False),
    Column("size", Integer, nullable=False),
    Column("text", AnyText, nullable=False),
)
# Whose reviews a label was made from. `user` is a digest of the id.
label_sources = Table(
    "label_sources",
    metadata,
    Column(
        "digest", LargeBinary, ForeignKey("labels.digest", ondelete="CASCADE"), primary_key=True
    ),
    Column("user", LargeBinary, primary_key=True),
    Column("key", AnyText, primary_key=True),
)
reviews = Table(
    "reviews",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("created", Double, nullable=False),
    Column("expires", Double, index=True),
    Column("key", AnyText, nullable=False),
    Column("user", AnyText, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("size", Integer, nullable=False),
    Column("verdict", AnyText, nullable=False),
    Column("score", Double, nullable=False),
    Column("model", AnyText, nullable=False),
    Column("stages", AnyText, nullable=False),
    Column("truncated", Boolean, nullable=False),
    Column("count", BigInteger, nullable=False, server_default="1"),
    Column("last_seen", Double),
    Column("text", AnyText, nullable=False),
    UniqueConstraint("digest", "key", "user"),
    Index("reviews_by_user", "user", "key", "id", "size"),
)
scores = Table(
    "scores",
    metadata,
    Column("created", Double, primary_key=True),
    Column("model", AnyText, primary_key=True),
    Column("bin", Integer, primary_key=True),
    Column("count", BigInteger, nullable=False),
    Column("expires", Double, index=True),
)
# The history. A day is counted from 1970, and `key` is a fingerprint.
usage = Table(
    "usage",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("key", AnyText, primary_key=True),
    Column("user_fingerprint", AnyText, primary_key=True),
    Column("model", AnyText, primary_key=True),
    Column("user", AnyText, index=True),
    Column("requests", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("flagged", BigInteger, nullable=False),
    Column("refused", BigInteger, nullable=False),
)
# What today's quotas are held against. A key's own account has an empty user.
accounts = Table(
    "accounts",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("key", AnyText, primary_key=True),
    Column("user_fingerprint", AnyText, primary_key=True),
    Column("tokens", BigInteger, nullable=False),
    Column("reserved", BigInteger, nullable=False),
    Column("reserved_until", Double, nullable=False),
    Column("rested_at", Double, nullable=False),
)
# A revoked key has no secret. Its row stays, since what it stored belongs to its name.
keys = Table(
    "keys",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("owner", AnyText, nullable=False, unique=True),
    Column("created", Double, nullable=False),
    Column("secret_hash", AnyText),
    Column("old_secret_hash", AnyText),
    Column("old_secret_until", Double),
    Column("hashes", AnyText, nullable=False),
    Column("settings", AnyText, nullable=False),
)
# Found by a digest of the id, so that a ban outlives the erasure of `user`.
standings = Table(
    "standings",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("key", AnyText, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("user", AnyText),
    Column("standing", AnyText, nullable=False),
    Column("until", Double),
    Column("rate_limits", AnyText),
    Column("rate_limits_until", Double),
)
# What each replica must take out of its own caches.
erasures = Table(
    "erasures",
    metadata,
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("subject", AnyText, nullable=False),
    Column("created", Double, nullable=False, index=True),
)
# A counter for each table that servers hold in memory. They poll it.
versions = Table(
    "versions",
    metadata,
    Column("topic", AnyText, primary_key=True),
    Column("version", BigInteger, nullable=False),
)
# The files of earlier releases that have been read in.
imports = Table("imports", metadata, Column("file", AnyText, primary_key=True))
