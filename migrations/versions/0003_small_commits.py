"""Postgres keeps a commit of up to 8 kB in its row. By default it tries to compress one of 2 kB, and moves it out."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE commits SET (toast_tuple_target = 8160)")
