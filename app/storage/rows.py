"""The rows of a whole store, and the blobs that they name."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import sqlalchemy as sql
from sqlalchemy import Connection

from app.storage import tables

if TYPE_CHECKING:
    from app.storage.blobs import Blob

Row = dict[str, Any]

# What `garbage` lists belongs to one blob store, and nothing needs it.
KEPT = [table for table in tables.metadata.sorted_tables if table is not tables.garbage]

_AT_ONCE = 200
# As much as `blobs_in` needs. Inline commits and finished jobs are most of a store's bytes.
_NAMING = {
    tables.commits: sql.select(tables.commits.c.collection_id, tables.commits.c.blobs),
    tables.artifacts: sql.select(tables.artifacts.c.collection_id, tables.artifacts.c.blob),
    tables.jobs: tables.jobs.select().filter_by(finished_at=None),
}


def schema_version(tx: Connection) -> str | None:
    """None if there is no store."""
    if not sql.inspect(tx).has_table("alembic_version"):
        return None
    return tx.scalar(sql.text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def blobs_in(table: sql.Table, row: Row) -> "list[Blob]":
    """They are parts of the row, so a change to one changes it."""
    if table is tables.commits:
        return row["blobs"]  # type: ignore[no-any-return]
    if table is tables.artifacts:
        return [row["blob"]]
    if table is tables.jobs and row["kind"] == "import" and row["finished_at"] is None:
        return [row["params"]["file"]]
    return []


def each(tx: Connection, table: sql.Table) -> Iterator[list[Row]]:
    with tx.execute(table.select().execution_options(yield_per=_AT_ONCE)) as result:
        for some in result.mappings().partitions():
            yield [dict(row) for row in some]


def names(tx: Connection) -> dict[str, str]:
    """Of the collections, by id."""
    return {row.id: row.name for row in tx.execute(tables.collections.select())}


def named_blobs(tx: Connection) -> "list[tuple[Blob, str]]":
    """Each once, in the order of their keys, with the name of its collection."""
    by_id = names(tx)
    found = {
        blob["key"]: (blob, row.get("collection") or by_id[row["collection_id"]])
        for table, query in _NAMING.items()
        for row in map(dict, tx.execute(query).mappings())
        for blob in blobs_in(table, row)
    }
    return [found[key] for key in sorted(found)]


def known_blobs(tx: Connection) -> set[str]:
    """The keys of all blobs, be they named or garbage."""
    return {*(blob["key"] for blob, _ in named_blobs(tx)), *tx.scalars(sql.select(tables.garbage.c.key))}


def count(tx: Connection, table: sql.Table) -> int:
    return tx.execute(sql.select(sql.func.count()).select_from(table)).scalar_one()


def copy(source: Connection, target: Connection, see: Callable[[sql.Table, Row], None]) -> None:
    """`see` gets each row on its way, and may change it."""
    for table in KEPT:
        for some in each(source, table):
            for row in some:
                see(table, row)
            target.execute(table.insert(), some)
