"""Collections' rows, their commit logs, and the record of what has been derived from them."""

import uuid
from dataclasses import asdict, dataclass, replace
from typing import Any

import orjson
import sqlalchemy as sql
import xxhash
from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from app.errors import NotFound, Unavailable, quoted
from app.storage import garbage
from app.storage.blobs import Blob
from app.storage.database import Database
from app.storage.drivers import Append
from app.storage.tables import artifacts, collections, commits


@dataclass(frozen=True)
class Tally:
    """Counts that say how far a collection has moved on since something was derived from it."""

    written: int = 0  # series ever written, and so the next one's serial number
    changed: int = 0  # series ever written or deleted
    relabelled: int = 0  # changes that touched a labelled series
    commits: int = 0  # in the log now
    dead: int = 0  # series that were replaced or deleted since the epoch began; a long one counts as many


@dataclass(frozen=True)
class Record:
    id: str
    name: str
    settings: dict[str, Any]
    revision: int
    version: int
    epoch: int
    tally: Tally


@dataclass(frozen=True)
class Commit:
    """Its parts are Arrow tables: one inline, or any number of blobs."""

    version: int
    base: int
    written: int
    size: int
    payload: bytes | None  # a file, and then its checksum in 16 hexadecimal digits
    blobs: list[Blob]

    def inline(self) -> bytes:
        """The file in the payload."""
        payload = self.payload or b""
        if payload.endswith(b"ARROW1"):  # the first stores had no checksum here
            return payload
        if _checksum(file := payload[:-16]) != payload[-16:]:
            message = f"Commit {self.version} does not match its checksum. Restore the database from a backup."
            raise Unavailable("commit_damaged", message)
        return file


def _checksum(file: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(file).encode()


@dataclass(frozen=True)
class Artifact:
    blob: Blob
    tally: Tally
    info: dict[str, Any]


def no_collection(name: str) -> NotFound:
    return NotFound(
        "collection_not_found",
        f"There is no collection {quoted(name)}. Check the name, or create it by an import or a PUT.",
    )


# These are built once, since building a statement takes longer than running it.
_BY_NAME = collections.select().where(collections.c.name == sql.bindparam("name"))
_LOCKED = _BY_NAME.with_for_update()
_SAVE = collections.update().where(collections.c.id == sql.bindparam("collection_id"))
_APPEND = commits.insert()
_ARTIFACTS = artifacts.select().where(artifacts.c.collection_id == sql.bindparam("id"))
_COMMITS_AFTER = (
    sql.select(*(column for column in commits.c if column.name != "collection_id"))
    .where(commits.c.collection_id == sql.bindparam("id"), commits.c.version > sql.bindparam("version"))
    .order_by(commits.c.version)
)


def find(tx: Connection, name: str, *, lock: bool = False) -> Record | None:
    """With `lock`, no other writer can change the collection until the transaction ends."""
    row = tx.execute(_LOCKED if lock else _BY_NAME, {"name": name}).first()
    return None if row is None else replace(Record(*row), tally=Tally(**row.tally))


def revisions(tx: Connection) -> dict[str, tuple[str, int]]:
    rows = tx.execute(sql.select(collections.c.name, collections.c.id, collections.c.revision))
    return {name: (collection_id, revision) for name, collection_id, revision in rows}


def create(tx: Connection, name: str, settings: dict[str, Any]) -> Record | None:
    """None if the name is taken."""
    record = Record(uuid.uuid4().hex, name, settings, 0, 0, 0, Tally())
    try:
        with tx.begin_nested():
            tx.execute(collections.insert(), asdict(record))
    except IntegrityError:
        return None
    return record


def save(tx: Connection, record: Record) -> Record:
    """Store a locked collection's record under the next revision."""
    record = replace(record, revision=record.revision + 1)
    values = {name: getattr(record, name) for name in ("settings", "revision", "version", "epoch")}
    tx.execute(_SAVE, values | {"collection_id": record.id, "tally": vars(record.tally)})
    return record


def _insert(tx: Connection, record: Record, commit: Commit) -> None:
    garbage.keep(tx, [blob["key"] for blob in commit.blobs])
    tx.execute(_APPEND, vars(commit) | {"collection_id": record.id})


def _remove(tx: Connection, record: Record, after: int, through: int) -> int:
    span = commits.c.collection_id == record.id, commits.c.version > after, commits.c.version <= through
    removed = tx.scalars(commits.delete().where(*span).returning(commits.c.blobs)).all()
    garbage.retire(tx, (blob["key"] for blobs in removed for blob in blobs))
    return len(removed)


def _size(payload: bytes | None, blobs: list[Blob]) -> int:
    return len(payload or b"") + sum(blob["size"] for blob in blobs)


def append(tx: Connection, record: Record, file: bytes | None, blobs: list[Blob]) -> tuple[Record, Commit]:
    """Add a commit to a locked collection, whose `record` has the settings and tally that follow from it."""
    payload = file and file + _checksum(file)
    commit = Commit(record.version + 1, record.version, record.tally.written, _size(payload, blobs), payload, blobs)
    _insert(tx, record, commit)
    return save(tx, replace(record, version=commit.version)), commit


def append_if_unchanged(database: Database, record: Record, file: bytes, keys_revision: int) -> bool:
    """As `append`, but with no lock taken first, and `record` has its new revision and version already.

    False if the collection or the API keys have moved on, or another writer has the collection.
    """
    payload, tally = file + _checksum(file), orjson.dumps(record.tally).decode()
    values = Append(
        record.id, record.revision, record.version, tally, keys_revision, record.tally.written, len(payload), payload
    )
    return database.append_if_unchanged(values)


def fold(tx: Connection, record: Record, base: int, as_of: Record, blobs: list[Blob]) -> Record:
    """Replace the commits of a locked collection, from after `base` to the version of `as_of`, by one."""
    count = record.tally.commits - _remove(tx, record, base, as_of.version)
    if as_of.version:  # else nothing was ever written, and only the number of shards changes
        _insert(tx, record, Commit(as_of.version, base, as_of.tally.written, _size(None, blobs), None, blobs))
        count += 1
    tally = replace(record.tally, commits=count)
    if base == 0:  # the whole log is rewritten, without its dead rows
        record, tally = replace(record, epoch=record.epoch + 1), replace(tally, dead=tally.dead - as_of.tally.dead)
    return save(tx, replace(record, tally=tally))


def commits_after(tx: Connection, collection_id: str, version: int) -> list[Commit]:
    return [Commit(*row) for row in tx.execute(_COMMITS_AFTER, {"id": collection_id, "version": version})]


def artifacts_of(tx: Connection, collection_id: str) -> dict[str, Artifact]:
    rows = tx.execute(_ARTIFACTS, {"id": collection_id})
    return {row.kind: Artifact(row.blob, Tally(**row.tally), row.info) for row in rows}


def holder_of(tx: Connection, blob: Blob) -> Record | None:
    """The collection that has an artifact in this blob, locked."""
    holding = collections.c.id == artifacts.c.collection_id, artifacts.c.blob["key"].as_string() == blob["key"]
    name = tx.scalar(sql.select(collections.c.name).where(*holding))
    return find(tx, name, lock=True) if name else None


def _withdraw(tx: Connection, *which: sql.ColumnElement[bool]) -> None:
    removed = tx.scalars(artifacts.delete().where(*which).returning(artifacts.c.blob)).all()
    garbage.retire(tx, (blob["key"] for blob in removed))


def withdraw(tx: Connection, record: Record, *patterns: str) -> None:
    """The kinds that are LIKE any of the patterns. The caller goes on to raise the revision."""
    _withdraw(tx, artifacts.c.collection_id == record.id, sql.or_(*map(artifacts.c.kind.like, patterns)))


def publish(tx: Connection, record: Record, kind: str, artifact: Artifact) -> Record:
    """It replaces the shards' artifacts of its kind too, so their new ones are published after it."""
    withdraw(tx, record, kind, f"{kind}/%")
    garbage.keep(tx, [artifact.blob["key"]])
    tx.execute(artifacts.insert(), asdict(artifact) | {"collection_id": record.id, "kind": kind})
    return save(tx, record)


def drop(tx: Connection, record: Record) -> None:
    _remove(tx, record, 0, record.version)
    _withdraw(tx, artifacts.c.collection_id == record.id)
    tx.execute(collections.delete().where(collections.c.id == record.id))
