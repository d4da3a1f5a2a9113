"""Immutable blobs in a folder or on S3, read through memory maps of local files."""

import os
import tempfile
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import obstore
import pyarrow as pa
import xxhash
from obstore.exceptions import BaseError
from obstore.store import LocalStore, from_url

from app.config import Config
from app.errors import Invalid, Unavailable
from app.storage import disk, garbage
from app.storage.database import Database


class Blob(TypedDict):
    key: str
    size: int
    checksum: str  # XXH3, 64 bits
    share: NotRequired[list[int]]  # of a part of a commit that is one shard's: which, and of how many


def mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


@contextmanager
def reaching_the_store() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise Unavailable("blobs_unavailable", f"The blob store failed ({cause}). Try again shortly.") from error


class Blobs:
    def __init__(self, config: Config, database: Database) -> None:
        self._database = database
        try:
            self._store = (
                from_url(config.blob_url) if config.blob_url else LocalStore(config.data_dir / "blobs", mkdir=True)
            )
        except (BaseError, ValueError) as error:
            message = "WAVEKIN_BLOB_URL must be s3://bucket/prefix, the file:// address of a folder, or unset."
            raise Invalid("bad_setting", message) from error
        self._local = isinstance(self._store, LocalStore)
        self._folder = (
            Path(self._store.prefix or "/") if isinstance(self._store, LocalStore) else config.data_dir / "cache"
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        self._scratch = config.data_dir

    def spool(self) -> Any:
        """A file to write and then `put`. It has no name, so that a crash leaves nothing behind."""
        with suppress(AttributeError, OSError):
            if self._local:
                return disk.Draft(self._folder)
        return tempfile.TemporaryFile(dir=self._scratch)

    def _copy(self, file: Any, key: str) -> str:
        """Returns the checksum."""
        digest = xxhash.xxh3_64()

        def chunks() -> Iterator[bytes]:
            while chunk := file.read(8 << 20):
                digest.update(chunk)
                yield chunk

        file.seek(0)
        obstore.put(self._store, key, chunks(), chunk_size=8 << 20, max_concurrency=4)
        return digest.hexdigest()

    def put(self, file: Any, job_id: str | None = None) -> Blob:
        """Store a spooled file durably. It is garbage until a transaction calls `garbage.keep`."""
        key = uuid.uuid4().hex
        with self._database.writing() as tx:
            garbage.expect(tx, key, job_id)
        with reaching_the_store():
            checksum = file.publish(key) if isinstance(file, disk.Draft) else self._copy(file, key)
            if self._local:  # either way the file is in place, but nothing is synced
                disk.sync(self._folder / key)
                disk.sync(self._folder)
        return Blob(key=key, size=file.tell(), checksum=checksum)

    def unchecked_path(self, blob: Blob) -> Path:
        """A local file. Nothing that is read from it may count until `path` or a whole `scan` has passed it."""
        path = self._folder / blob["key"]
        with reaching_the_store():
            if not self._local and not path.exists():
                with tempfile.NamedTemporaryFile(dir=self._folder) as partial, suppress(FileExistsError):
                    partial.writelines(obstore.get(self._store, blob["key"]).stream())
                    partial.flush()
                    os.link(partial.name, path)
            path.stat()
        return path

    def _check(self, blob: Blob, checksum: str) -> None:
        if checksum != blob["checksum"]:
            if not self._local:
                (self._folder / blob["key"]).unlink(missing_ok=True)
            raise Unavailable(
                "blob_damaged", f"Blob {blob['key']} does not match its checksum. Restore it from a backup."
            )

    def path(self, blob: Blob) -> Path:
        """A local file with the blob's bytes."""
        path, digest = self.unchecked_path(blob), xxhash.xxh3_64()
        with reaching_the_store(), path.open("rb", buffering=0) as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        self._check(blob, digest.hexdigest())
        return path

    def scan(self, blob: Blob, on_sound: Callable[[], None]) -> Generator[memoryview, None, None]:
        """For a blob that is read once. It is checked in the same pass, so damage shows only at its end."""

        def at_end(checksum: str) -> None:
            self._check(blob, checksum)
            on_sound()

        return disk.scan(self.unchecked_path(blob), at_end)

    def read(self, blob: Blob) -> pa.Buffer:
        return mapped(self.path(blob))

    def collect_garbage(self) -> None:
        with self._database.writing() as tx:
            keys = garbage.condemn(tx)
        for key in keys:
            with reaching_the_store(), suppress(FileNotFoundError):
                obstore.delete(self._store, key)
            for name in (key, f"{key}#1"):  # the second is what obstore leaves when a process dies in a local put
                (self._folder / name).unlink(missing_ok=True)
            with self._database.writing() as tx:
                garbage.forget(tx, key)

    def ping(self) -> None:
        """Raise unless the store answers. A listing, since a missing bucket looks like a missing key."""
        with reaching_the_store():
            if self._local:
                self._folder.stat()
            else:
                obstore.list_with_delimiter(self._store, "ping")
