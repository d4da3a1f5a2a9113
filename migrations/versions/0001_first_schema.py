"""The first schema."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "collections",
        Column("id", String(32), primary_key=True),
        Column("name", String(128), nullable=False, unique=True),
        Column("settings", JSON, nullable=False),
        Column("revision", BigInteger, nullable=False),
        Column("version", BigInteger, nullable=False),
        Column("epoch", BigInteger, nullable=False),
        Column("tally", JSON, nullable=False),
    )
    op.create_table(
        "commits",
        Column("collection_id", String(32), primary_key=True),
        Column("version", BigInteger, primary_key=True),
        Column("base", BigInteger, nullable=False),
        Column("written", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("payload", LargeBinary),
        Column("blobs", JSON, nullable=False),
    )
    op.create_table(
        "artifacts",
        Column("collection_id", String(32), primary_key=True),
        Column("kind", String(32), primary_key=True),
        Column("blob", JSON, nullable=False),
        Column("tally", JSON, nullable=False),
        Column("info", JSON, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", String(32), primary_key=True),
        Column("kind", String(32), nullable=False),
        Column("collection", String(128), nullable=False),
        Column("collection_id", String(32)),
        Column("params", JSON, nullable=False),
        Column("automatic", Boolean, nullable=False),
        Column("state", String(16), nullable=False),
        Column("progress", Double, nullable=False),
        Column("result", JSON(none_as_null=True)),
        Column("error", JSON(none_as_null=True)),
        Column("attempt", Integer, nullable=False),
        Column("failures", Integer, nullable=False),
        Column("due_at", Double, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("finished_at", Double),
        Index("jobs_by_state", "state", "due_at"),
        Index("jobs_by_collection", "collection", "kind", "created_at"),
    )
    op.create_table(
        "replies",
        Column("collection", String(128), primary_key=True),
        Column("key", String(64), primary_key=True),
        Column("request", String(64), nullable=False),
        Column("reply", JSON, nullable=False),
        Column("created_at", Double, nullable=False, index=True),
    )
    op.create_table(
        "garbage",
        Column("key", String(128), primary_key=True),
        Column("due_at", Double, nullable=False, index=True),
        Column("job_id", String(32)),
    )
