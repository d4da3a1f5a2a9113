"""Making a backup. The rows are copied in one short transaction, and a pin keeps their blobs until they are saved."""

from contextlib import closing
from typing import IO

import sqlalchemy as sql

from app.config import Config
from app.errors import Conflict, NotFound, Unavailable, WavekinError, quoted
from app.storage import archive, garbage, log, rows, tables
from app.storage.archive import Contents
from app.storage.blobs import Blobs
from app.storage.database import Database


def _check_schema(config: Config, database: Database, like: Database) -> None:
    """A backup migrates nothing, since an older release may be serving."""
    with database.reading() as tx, like.reading() as model:
        found, wanted = rows.schema_version(tx), rows.schema_version(model)
    if found is None:
        where = "at WAVEKIN_DATABASE_URL" if config.database_url else f"in {config.data_dir}"
        raise NotFound("no_store", f"There is no store {where}. Give this command the server's WAVEKIN_* variables.")
    if found != wanted:
        message = (
            f"The store has schema {found}, and this release {wanted}. Back it up with the release that serves it."
        )
        raise Conflict("other_release", message)


def _unsaved(collection: str, error: WavekinError) -> Unavailable:
    return Unavailable(error.code, f"No backup was made, because of collection {quoted(collection)}. {error.message}")


def back_up(config: Config, sink: IO[bytes]) -> Contents:
    """It raises rather than save anything damaged. What `sink` got until then cannot be restored."""
    names: dict[str, str] = {}

    def check(table: sql.Table, row: rows.Row) -> None:
        if table is tables.commits and row["payload"]:
            try:
                log.Commit(**{name: value for name, value in row.items() if name != "collection_id"}).inline()
            except Unavailable as error:
                raise _unsaved(names[row["collection_id"]], error) from None

    with closing(Database(config)) as database, archive.scratch() as scratch:
        scratch.database.migrate()
        _check_schema(config, database, scratch.database)
        # Remote blobs come from the store and not from a server's cache, and each leaves the disk once it is saved.
        blobs = Blobs(config.model_copy(update={"data_dir": scratch.folder}) if config.blob_url else config, database)
        with garbage.pinned(database), archive.writing(sink) as writer:
            with database.reading(patient=True) as source, scratch.database.writing() as copy:
                made_at, names = archive.now(), rows.names(source)
                rows.copy(source, copy, check)
            contents = scratch.contents(made_at)
            scratch.database.close()  # which leaves everything in the one file
            writer.add_rows(scratch.file, made_at)
            for blob, collection in contents.blobs:
                try:
                    path = blobs.path(blob)
                except Unavailable as error:
                    raise _unsaved(collection, error) from None
                writer.add_blob(blob, path)
                if path.is_relative_to(scratch.folder):
                    path.unlink()
    return contents
