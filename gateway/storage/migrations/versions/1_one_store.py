"""The first schema of the one database."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("user_fingerprint", TEXT, nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("reserved", sa.BigInteger(), nullable=False),
        sa.Column("reserved_until", sa.Double(), nullable=False),
        sa.Column("rested_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day", "key", "user_fingerprint"),
    )
    op.create_table(
        "erasures",
        sa.Column("version", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_index("ix_erasures_created", "erasures", ["created"])
    op.create_table(
        "imports", sa.Column("file", TEXT, nullable=False), sa.PrimaryKeyConstraint("file")
    )
    op.create_table(
        "keys",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("secret_hash", TEXT),
        sa.Column("old_secret_hash", TEXT),
        sa.Column("old_secret_until", sa.Double()),
        sa.Column("hashes", TEXT, nullable=False),
        sa.Column("settings", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sa.UniqueConstraint("owner"),
    )
    op.create_table(
        "labels",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("is_ad", sa.Boolean(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("text", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        sa.UniqueConstraint("id"),
    )
    op.create_table(
        "records",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("user", TEXT, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("expires", sa.Double()),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("metadata", TEXT, nullable=False),
        sa.Column("link", sa.LargeBinary()),
        sa.Column("answer", sa.LargeBinary(), nullable=False),
        sa.Column("input", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_records_created", "records", ["created"])
    op.create_index("ix_records_expires", "records", ["expires"])
    op.create_index("ix_records_user", "records", ["user"])
    op.create_index("records_by_owner", "records", ["owner", "kind", "id"])
    op.create_table(
        "reviews",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("expires", sa.Double()),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("user", TEXT, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("verdict", TEXT, nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("stages", TEXT, nullable=False),
        sa.Column("truncated", sa.Boolean(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False, server_default="1"),
        sa.Column("last_seen", sa.Double()),
        sa.Column("text", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest", "key", "user"),
    )
    op.create_index("ix_reviews_expires", "reviews", ["expires"])
    op.create_index("reviews_by_user", "reviews", ["user", "key", "id", "size"])
    op.create_table(
        "scores",
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("bin", sa.Integer(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("expires", sa.Double()),
        sa.PrimaryKeyConstraint("created", "model", "bin"),
    )
    op.create_index("ix_scores_expires", "scores", ["expires"])
    op.create_table(
        "standings",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("user", TEXT),
        sa.Column("standing", TEXT, nullable=False),
        sa.Column("until", sa.Double()),
        sa.Column("rate_limits", TEXT),
        sa.Column("rate_limits_until", sa.Double()),
        sa.PrimaryKeyConstraint("digest", "key"),
        sa.UniqueConstraint("id"),
    )
    op.create_table(
        "usage",
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("user_fingerprint", TEXT, nullable=False),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("user", TEXT),
        sa.Column("requests", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("flagged", sa.BigInteger(), nullable=False),
        sa.Column("refused", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("day", "key", "user_fingerprint", "model"),
    )
    op.create_index("ix_usage_user", "usage", ["user"])
    op.create_table(
        "versions",
        sa.Column("topic", TEXT, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("topic"),
    )
    op.create_table(
        "label_sources",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("user", sa.LargeBinary(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["digest"], ["labels.digest"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest", "user", "key"),
    )
    op.create_table(
        "record_tags",
        sa.Column("tag", sa.LargeBinary(), nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["id"], ["records.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("tag", "id"),
    )
    op.create_index("ix_record_tags_id", "record_tags", ["id"])
