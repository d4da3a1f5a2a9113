"""Commands that act on the store itself, which WAVEKIN_DATA_DIR, WAVEKIN_DATABASE_URL and WAVEKIN_BLOB_URL name."""

import io
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, cast

import typer

from app.cli import display
from app.cli.arguments import STANDARD
from app.cli.outputs import Force, cannot_use, whole
from app.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from app.storage.archive import Contents
    from app.storage.blobs import Blobs
    from app.storage.database import Database


@contextmanager
def _store() -> Iterator[tuple["Database", "Blobs"]]:
    from app.config import Config
    from app.storage.blobs import Blobs
    from app.storage.database import Database

    with closing(Database(config := Config())) as database:
        yield database, Blobs(config, database)


def migrate() -> None:
    """Create the store, or bring it up to this release. `serve` and `worker` do so too.

    Examples:
      WAVEKIN_DATABASE_URL=postgresql://wavekin@db/wavekin wavekin migrate
    """
    with _store() as (database, blobs):
        database.migrate()
        try:
            blobs.ping()
        except Unavailable:
            blobs.put(io.BytesIO(b"first"))  # SeaweedFS makes a bucket when it is first written to
    display.note("The store is ready.")


def check() -> None:
    """Fail unless the database and the blob store answer.

    Examples:
      WAVEKIN_BLOB_URL=s3://bucket/wavekin wavekin check
    """
    with _store() as (database, blobs), database.reading():
        blobs.ping()
    display.note("The database and the blob store answer.")


class _StandardOutput(io.RawIOBase):
    """As a file that fails as every command's output does."""

    def write(self, data: Any) -> int:
        display.write(data)
        return len(data)


@contextmanager
def _writing(file: Path, force: bool) -> Iterator[BinaryIO]:
    """The file appears only once it is whole and on the disk, and only its owner may read it."""
    from app.storage import disk

    if file == STANDARD:
        yield cast(BinaryIO, _StandardOutput())
        return
    with whole(file, force=force, private=True) as partial:
        try:
            with partial.open("wb") as sink:
                yield sink
        except OSError as error:  # which may be the store's fault, and not this file's
            raise cannot_use(error) from None
        disk.sync(partial)
    disk.sync(file.resolve().parent)


def _report(what: str, contents: "Contents") -> None:
    size = sum(blob["size"] for blob, _ in contents.blobs)
    counts = f"collections: {contents.collections}, blobs: {len(contents.blobs)}, their bytes: {size:,}"
    display.note(f"{what} the store as of {contents.made_at} ({counts}).")


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A tar file to write, or - for standard output.")],
    force: Force = False,
) -> None:
    """Save the whole store as it is at one moment. The service can go on meanwhile.

    Examples:
      wavekin backup monday.tar
      wavekin backup - | gzip > monday.tar.gz
    """
    from app.config import Config
    from app.storage import waiting
    from app.storage.backup import back_up

    waiting.be_patient()
    if file == STANDARD and sys.stdout.isatty():
        raise Invalid("cannot_write", "A backup is not for a terminal. Name a file, or redirect the output.")
    with _writing(file, force) as sink:
        contents = back_up(Config(), sink)
    _report("Saved", contents)


def restore(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A backup, or - for standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check that the backup is whole.")] = False,
) -> None:
    """Fill an empty store from a backup, all or nothing. The two need not have the same kind of storage.

    Examples:
      WAVEKIN_DATA_DIR=restored wavekin restore monday.tar
      wavekin restore monday.tar.gz --dry-run
    """
    from app.storage import restoring, waiting

    waiting.be_patient()
    if dry_run:
        _report("The backup is whole. It has", restoring.verify(file))
    else:
        with _store() as (database, blobs):
            _report("Restored", restoring.restore(database, blobs, file))
