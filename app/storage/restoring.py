"""Restoring a backup. Its blobs are stored as garbage, and one transaction then adds all the rows and names them.

Blobs get new keys, so a restored store that shares a folder or bucket with its original cannot clean up the other's.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO

import sqlalchemy as sql
from sqlalchemy import Connection

from app.errors import Conflict, Invalid, Unavailable
from app.storage import archive, garbage, rows, tables
from app.storage.archive import Contents, Reader, Scratch
from app.storage.blobs import Blobs
from app.storage.database import Database, take_turns

_OTHERS = """
    SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


def _has_others(database: Database) -> bool:
    """Servers and workers keep connections open while they idle."""
    database.close()
    if not database.embedded:
        with database.reading() as tx:
            return tx.execute(sql.text(_OTHERS)).first() is not None
    with database.reading():  # which says clearly if the file cannot be opened
        pass
    with closing((cursor := database.bare_cursor()).connection):
        try:
            cursor.executescript("PRAGMA busy_timeout=0; PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _check_unused(database: Database) -> None:
    deadline = time.monotonic() + 1  # a connection that was just closed takes a moment to go
    while _has_others(database):
        if time.monotonic() > deadline:
            raise Conflict("store_in_use", "Another program has the store open. Stop its API and workers first.")
        time.sleep(0.1)


def _check_empty(tx: Connection) -> None:
    present = sql.inspect(tx).get_table_names()
    if held := [table.name for table in rows.KEPT if table.name in present and rows.count(tx, table)]:
        message = (
            f"The store has data ({', '.join(held)}), and a restore replaces nothing. Use a new folder or database."
        )
        raise Conflict("store_not_empty", message)


@contextmanager
def _opened(source: IO[bytes]) -> Iterator[tuple[Reader, Scratch, Contents]]:
    """With the rows brought up to this release's schema, and the blobs still to be read."""
    with archive.scratch() as scratch:
        (reader := Reader(source)).copy_rows(scratch.file)
        try:
            scratch.database.migrate()
        except Unavailable as error:
            if error.code == "newer_format":
                raise Invalid(error.code, "A newer Wavekin made the backup. Restore it with that release.") from None
            raise
        yield reader, scratch, scratch.contents(reader.made_at)


def verify(source: IO[bytes]) -> Contents:
    with _opened(source) as (reader, _, contents):
        for blob, _name in contents.blobs:
            reader.copy_blob(blob, lambda _piece: None)
    return contents


def _add_rows(source: Connection, tx: Connection, new_keys: dict[str, str]) -> None:
    unclaimed = set(new_keys.values())

    def adapt(table: sql.Table, row: rows.Row) -> None:
        for blob in rows.blobs_in(table, row):
            key = blob["key"] = new_keys[blob["key"]]
            if table is tables.jobs:
                garbage.hold_for(tx, key, row["id"])
            elif key in unclaimed:
                garbage.keep(tx, [key])
                unclaimed.remove(key)
        if table is tables.jobs and row["state"] == "running":  # its worker is not here, through no fault of the job
            row.update(state="queued", progress=0, due_at=time.time())

    take_turns(tx, "wavekin restore")
    _check_empty(tx)
    rows.copy(source, tx, adapt)


def _discard(database: Database, blobs: Blobs, keys: list[str]) -> None:
    """If this fails too, a worker removes them later. If the rows were committed after all, their blobs stay."""
    with suppress(Unavailable):
        with database.writing() as tx:
            for key in keys:
                garbage.give_up(tx, key)
        blobs.collect_garbage()


def restore(database: Database, blobs: Blobs, source: IO[bytes]) -> Contents:
    _check_unused(database)
    with database.reading() as tx:
        _check_empty(tx)
    with _opened(source) as (reader, scratch, contents):
        database.migrate()
        new_keys: dict[str, str] = {}
        try:
            for blob, _ in contents.blobs:
                with blobs.spool() as file:
                    reader.copy_blob(blob, file.write)
                    new_keys[blob["key"]] = blobs.put(file)["key"]
            with scratch.database.reading() as saved, database.writing(patient=True) as tx:
                _add_rows(saved, tx, new_keys)
        except BaseException:
            _discard(database, blobs, list(new_keys.values()))
            raise
    return contents
