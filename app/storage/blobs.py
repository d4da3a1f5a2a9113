"""Immutable blobs in a folder or on S3, read through memory maps of local files."""

import logging
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import obstore
import pyarrow as pa
import xxhash
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from app.config import Config
from app.errors import Invalid, Unavailable, disk_full, is_disk_full
from app.storage import disk, garbage, waiting
from app.storage.cache import Cache
from app.storage.database import Database
from app.storage.waiting import Breaker, Outage

_CHUNK = 8 << 20
_RESERVE = 64 << 20  # bytes of the disk that blobs leave free
# Once obstore is given any of its client's options, it no longer takes these from the AWS_* variables by itself.
_CLIENT_OPTIONS = ("allow_http", "allow_invalid_certificates", "proxy_url", "proxy_excludes", "read_timeout")

logger = logging.getLogger("wavekin.storage")


class Blob(TypedDict):
    key: str
    size: int
    checksum: str  # XXH3, 64 bits
    share: NotRequired[list[int]]  # of a part of a commit that is one shard's: which, and of how many


def _checksum_of(path: Path) -> str | None:
    """None if the disk cannot read it."""
    with path.open("rb") as file, suppress(OSError):
        return disk.checksum(file)
    return None


class Damaged(Unavailable):
    """A blob is missing, or is not what was stored."""


def _damaged(blob: Blob, code: str, fault: str) -> Damaged:
    return Damaged(code, f"Blob {blob['key']} {fault}. Restore it from a backup.")


@contextmanager
def reaching_the_store() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        if is_disk_full(error):
            raise disk_full() from error
        logger.warning("The blob store failed: %s", str(error).partition("\n\n")[0])  # it can name hosts
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise Outage("blobs_unavailable", f"The blob store failed ({cause}). Try again shortly.") from error


def _store_of(config: Config) -> Any:
    if not config.blob_url:
        return LocalStore(config.data_dir / "blobs", mkdir=True)
    if config.blob_url.startswith("file://"):
        return LocalStore.from_url(config.blob_url)
    if not config.blob_url.startswith("s3://"):  # obstore knows more, such as memory://, which would keep nothing
        raise ValueError
    # By default a dead server is tried for 3 minutes, and a download may take no more than 30 seconds.
    options: Any = {"read_timeout": f"{waiting.SECONDS:g}s", "timeout": "1day"}
    options |= {name: os.environ[key] for name in _CLIENT_OPTIONS if (key := f"AWS_{name.upper()}") in os.environ}
    retries: Any = {"max_retries": 4, "retry_timeout": timedelta(seconds=waiting.SECONDS / 2)}
    return S3Store.from_url(config.blob_url, client_options=options, retry_config=retries)


class Blobs:
    def __init__(self, config: Config, database: Database) -> None:
        self.database = database
        try:
            self._store = _store_of(config)
        except (BaseError, ValueError) as error:
            message = "WAVEKIN_BLOB_URL must be s3://bucket/prefix, the file:// address of a folder, or unset."
            raise Invalid("bad_setting", message) from error
        self._local = isinstance(self._store, LocalStore)
        self._folder = Path(self._store.prefix or "/") if self._local else config.data_dir / "cache"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._cache = Cache(self._folder, database)
        self._breaker = Breaker("blobs_unavailable", "The blob store")
        self._scratch = config.data_dir

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Only a slow failure trips the breaker, since nobody queues behind a quick one."""
        self._breaker.check()
        started = time.monotonic()
        try:
            with reaching_the_store():
                yield
        except Outage:
            if time.monotonic() > started + waiting.SECONDS / 2:
                self._breaker.trip()
            raise

    def spool(self, *, paced: bool = False) -> Any:
        """A file to write and then `put`. It has no name, so that a crash leaves nothing behind."""
        if self._local:
            with suppress(AttributeError, OSError):  # not every system has drafts
                return disk.Draft(self._folder, paced=paced)
        return tempfile.TemporaryFile(dir=self._scratch)

    def _copy(self, file: Any, key: str) -> str:
        """Returns the checksum."""
        digest, size = xxhash.xxh3_64(), file.seek(0, os.SEEK_END)

        def chunks() -> Iterator[bytes]:
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
                yield chunk

        file.seek(0)
        content = chunks() if size > _CHUNK else b"".join(chunks())  # an upload in parts takes three calls at least
        obstore.put(self._store, key, content, chunk_size=_CHUNK, max_concurrency=4)
        return digest.hexdigest()

    def _leave_room(self, unwritten: int) -> None:
        """For the database, without which no job could even fail and no blob be removed."""
        usage = shutil.disk_usage(self._folder)
        if usage.free - unwritten < min(_RESERVE, usage.total // 10):
            raise disk_full()

    def put(self, file: Any, job_id: str | None = None) -> Blob:
        """Store a spooled file durably. It is garbage until a transaction calls `garbage.keep`."""
        key = uuid.uuid4().hex
        if self._local:
            with reaching_the_store():
                self._leave_room(min(file.tell(), disk.UNWRITTEN))
        with garbage.expected(self.database, key, job_id), self._calling():
            checksum = file.publish(key) if isinstance(file, disk.Draft) else self._copy(file, key)
            if self._local:  # either way the file is in place, but nothing is synced
                disk.sync(self._folder / key)
                disk.sync(self._folder)
        return Blob(key=key, size=file.tell(), checksum=checksum)

    def unchecked_path(self, blob: Blob) -> Path:
        """A local file. Nothing that is read from it may count until `path` or a whole `scan` has passed it."""
        path = self._folder / blob["key"]
        with reaching_the_store():
            if path.exists():
                return path
            if self._local:
                self._folder.stat()  # without it, the disk is away and the blob may well be sound
                raise _damaged(blob, "blob_missing", "is missing")
        self.prune_cache()
        with self._calling():
            try:
                download = obstore.get(self._store, blob["key"])
            except FileNotFoundError:
                raise _damaged(blob, "blob_missing", "is missing") from None
            self._cache.add(blob["key"], download.stream())
        return path

    def _check(self, blob: Blob, checksum: str | None) -> None:
        if checksum != blob["checksum"]:
            if not self._local:
                (self._folder / blob["key"]).unlink(missing_ok=True)
            raise _damaged(blob, "blob_damaged", "does not match its checksum")

    def path(self, blob: Blob) -> Path:
        """A local file with the blob's bytes."""
        with reaching_the_store():
            if not self._local and (copy := self._folder / blob["key"]).exists():
                if _checksum_of(copy) == blob["checksum"]:
                    return copy
                logger.warning("The cached copy of blob %s is damaged, and is fetched again", blob["key"])
                copy.unlink(missing_ok=True)
            self._check(blob, _checksum_of(path := self.unchecked_path(blob)))
        return path

    def scan(self, blob: Blob, on_sound: Callable[[], None]) -> Generator[memoryview, None, None]:
        """For a blob that is read once. It is checked in the same pass, so damage shows only at its end."""

        def at_end(checksum: str) -> None:
            self._check(blob, checksum)
            on_sound()

        return disk.scan(self.unchecked_path(blob), at_end)

    def read(self, blob: Blob) -> pa.Buffer:
        with reaching_the_store(), pa.memory_map(str(self.path(blob))) as file:
            return file.read_buffer()

    def prune_cache(self) -> None:
        if not self._local:
            with suppress(Unavailable, OSError):  # it is tried again soon, and nothing waits on it
                self._cache.prune()

    def collect_garbage(self) -> None:
        with self.database.writing() as tx:
            keys = garbage.condemn(tx)
        for key in keys:
            with self._calling():
                with suppress(FileNotFoundError):
                    obstore.delete(self._store, key)
                for name in (key, f"{key}#1"):  # the second is what obstore leaves when a process dies in a local put
                    (self._folder / name).unlink(missing_ok=True)
            with self.database.writing() as tx:
                garbage.forget(tx, key)
        self.prune_cache()

    def ping(self) -> None:
        """Raise unless the store answers. A listing, since a missing bucket looks like a missing key."""
        with reaching_the_store():
            if self._local:
                self._folder.stat()
            else:
                obstore.list_with_delimiter(self._store, "ping")
