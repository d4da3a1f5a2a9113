"""The format of a backup: a tar file, written and read in one pass. Unpacked, it is an embedded store.

backup.json    the format's version, and the size and checksum of the next member
wavekin.db     the rows, in SQLite whatever they came from, with the schema's version
blobs/KEY      each blob that the rows name. The rows have its size and checksum
"""

import io
import json
import lzma
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import xxhash

from app.config import Config
from app.errors import Invalid
from app.storage import disk, rows
from app.storage.blobs import Blob
from app.storage.database import Database

FORMAT = 1

_MANIFEST, _ROWS, _BLOBS = "backup.json", "wavekin.db", "blobs/"
_PIECE = 1 << 20


class Contents(NamedTuple):
    made_at: str
    collections: int
    blobs: list[tuple[Blob, str]]  # each with the name of its collection


class Scratch:
    """A temporary embedded store, through which the rows pass on their way in or out."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.file = folder, folder / _ROWS
        self.database = Database(Config(data_dir=folder, database_url=None))

    def contents(self, made_at: str) -> Contents:
        with self.database.reading() as tx:
            return Contents(made_at, len(rows.names(tx)), rows.named_blobs(tx))


@contextmanager
def scratch() -> Iterator[Scratch]:
    with TemporaryDirectory(prefix="wavekin-") as folder, closing((one := Scratch(Path(folder))).database):
        yield one


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def damaged(cause: str) -> Invalid:
    return Invalid("backup_damaged", f"The backup is damaged or cut short: {cause}. Use another copy.")


class Writer:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar

    def _add(self, name: str, size: int, file: IO[bytes]) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = size, 0o600, int(time.time())
        self._tar.addfile(member, file)

    def add_rows(self, path: Path, made_at: str) -> None:
        with path.open("rb") as file:
            entry = Blob(key=_ROWS, size=path.stat().st_size, checksum=disk.checksum(file))
            text = json.dumps({"format": FORMAT, "wavekin": version("wavekin"), "made_at": made_at, "rows": entry})
            self._add(_MANIFEST, len(text), io.BytesIO(text.encode()))
            file.seek(0)
            self._add(_ROWS, entry["size"], file)

    def add_blob(self, blob: Blob, path: Path) -> None:
        with path.open("rb") as file:
            self._add(_BLOBS + blob["key"], blob["size"], file)


@contextmanager
def writing(sink: IO[bytes]) -> Iterator[Writer]:
    with tarfile.open(fileobj=sink, mode="w|") as tar:
        yield Writer(tar)


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        raise damaged(str(error)) from None


class Reader:
    """No name in the file is ever used as a path."""

    def __init__(self, source: IO[bytes]) -> None:
        try:
            self._tar = tarfile.open(fileobj=source, mode="r|*")  # noqa: SIM115 (it holds nothing but `source`)
            manifest = json.loads(self._next(_MANIFEST).read(_PIECE))
            if (found := manifest["format"]) > FORMAT:
                raise Invalid("newer_format", f"The backup has format {found}, which needs a newer Wavekin.")
            self.made_at = datetime.fromisoformat(manifest["made_at"]).isoformat()
            self._rows = Blob(key=_ROWS, size=manifest["rows"]["size"], checksum=manifest["rows"]["checksum"])
        except (tarfile.TarError, LookupError, TypeError, ValueError):
            message = "The file does not begin as a backup does. Give one that `wavekin backup` wrote."
            raise Invalid("not_a_backup", message) from None

    def _next(self, name: str) -> IO[bytes]:
        member = self._tar.next()
        if not (member and member.isfile() and member.name == name and (file := self._tar.extractfile(member))):
            raise tarfile.ReadError(f"{name} is missing")
        return file

    def _copy(self, name: str, blob: Blob, write: Callable[[bytes], Any]) -> None:
        digest = xxhash.xxh3_64()
        with _unpacking():
            file = self._next(name)
            while piece := file.read(_PIECE):
                digest.update(piece)
                write(piece)
        if digest.hexdigest() != blob["checksum"]:
            raise damaged(f"{name} does not match its checksum")

    def copy_rows(self, path: Path) -> None:
        with path.open("wb") as file:
            self._copy(_ROWS, self._rows, file.write)

    def copy_blob(self, blob: Blob, write: Callable[[bytes], Any]) -> None:
        """They come in the order of their keys."""
        self._copy(_BLOBS + blob["key"], blob, write)
