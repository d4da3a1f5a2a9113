"""API keys, the request behind a job, and replies that outlast their collection."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, String

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "keys",
        Column("id", String(32), primary_key=True),
        Column("digest", String(64), nullable=False),
        Column("name", String(128)),
        Column("role", String(16), nullable=False),
        Column("collections", JSON(none_as_null=True)),
        Column("revision", BigInteger, nullable=False, index=True),
        Column("created_at", Double, nullable=False),
        Column("revoked_at", Double),
    )
    op.add_column("jobs", Column("request_id", String(64)))
    op.add_column("replies", Column("lasting", Boolean))
