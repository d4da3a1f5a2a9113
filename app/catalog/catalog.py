"""All collections, as one process sees them."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from sqlalchemy import Connection

from app.catalog import sharing
from app.catalog.collection import Collection, T
from app.catalog.settings import Settings
from app.catalog.snapshot import Snapshot
from app.catalog.view import View
from app.config import Config
from app.errors import Conflict, Invalid, Unavailable
from app.storage import arrow, jobs, log, replies
from app.storage.bell import Bell
from app.storage.blobs import Blob, Blobs
from app.storage.database import Database
from app.storage.replies import Once

_NO_CLUSTER = "needs Ray. Install wavekin[cluster], and set WAVEKIN_RAY_ADDRESS for the API and the workers."


class Cluster(ABC):
    """Where the collections are that have more than one shard."""

    @abstractmethod
    def collection(self, record: log.Record, blobs: Blobs, artifacts: dict[str, log.Artifact]) -> Collection: ...

    @abstractmethod
    def apart(self, collection: Collection, work: Callable[["Catalog", Snapshot], T]) -> list[T]:
        """Do long work on each shard's newest rows, away from the shards that serve."""


@dataclass
class Change:
    """A transaction in which a collection is locked. No other writer can make `collection` stale."""

    tx: Connection
    collection: Collection
    made: tuple[log.Record, log.Commit] | None = None


@dataclass
class _Held:
    collection_id: str
    view: View
    used_at: float
    sharded: Collection | None = None  # in place of the view's snapshot


class Catalog:
    def __init__(self, config: Config, cluster: Cluster | None = None) -> None:
        self.cluster = cluster
        self.database = Database(config)
        self.blobs = Blobs(config, self.database)
        self.bell = Bell(config)
        self._views: dict[str, _Held] = {}  # by name
        self._lock = threading.Lock()

    def _hold(self, name: str, collection_id: str, *, using: bool = True) -> _Held:
        with self._lock:
            if name not in self._views or self._views[name].collection_id != collection_id:
                self._views[name] = _Held(collection_id, View(self.blobs), time.monotonic())
            elif using:
                self._views[name].used_at = time.monotonic()
            return self._views[name]

    def held(self) -> set[str]:
        """The names of the collections that are in memory."""
        with self._lock:
            return set(self._views)

    def _reach(self, tx: Connection, record: log.Record, held: _Held) -> Collection:
        """The collection at the revision of `record`, which `tx` has read, or later."""
        if record.settings["shards"] == 1:
            held.sharded = None
            return held.view.catch_up(tx, record)
        if self.cluster is None:
            raise Unavailable("no_cluster", f"Collection {record.name!r} has shards, so it {_NO_CLUSTER}")
        held.view.snapshot, known = None, held.sharded
        if not known or known.record.revision < record.revision:
            known = held.sharded = self.cluster.collection(record, self.blobs, log.artifacts_of(tx, record.id))
        return known

    def check_shards(self, shards: int) -> None:
        if shards > 1 and self.cluster is None:
            raise Invalid("no_cluster", f"More than one shard {_NO_CLUSTER}")

    def forget_all(self, but: Container[str] = ()) -> None:
        """Let go of views. A request that has a snapshot keeps it."""
        with self._lock:
            self._views = {name: held for name, held in self._views.items() if name in but}

    def evict_one(self, idle_seconds: float) -> str | None:
        """Let go of the view that has lain unused the longest, if it has for so long, and name it."""
        with self._lock:
            name = min(self._views, key=lambda name: self._views[name].used_at, default=None)
            if name is None or self._views[name].used_at > time.monotonic() - idle_seconds:
                return None
            del self._views[name]
            return name

    def warm(self, name: str) -> None:
        """Do now what the collection's next request would have to. This does not count as a use."""
        with self.database.reading() as tx:
            record = log.find(tx, name)
            collection = record and self._reach(tx, record, self._hold(name, record.id, using=False))
        if collection:
            collection.warm()

    def revisions(self) -> dict[str, tuple[str, int]]:
        """Each collection's id and revision, by name."""
        with self.database.reading() as tx:
            return log.revisions(tx)

    def at_hand(self, name: str) -> Snapshot | None:
        """The snapshot that this process has, which may be stale."""
        if held := self._views.get(name):
            held.used_at = time.monotonic()
            return held.view.snapshot
        return None

    def if_current(self, name: str) -> Collection | None:
        """The newest revision, if this process has it already."""
        if known := self.at_hand(name) or ((held := self._views.get(name)) and held.sharded):
            newest = self.database.revision_of(name)
            if newest and newest[0] == known.record.id and newest[1] <= known.record.revision:
                return known
        return None

    def current(self, name: str) -> Collection:
        if collection := self.if_current(name):
            return collection
        with self.database.reading() as tx:
            return self.as_read_by(tx, name)

    def as_read_by(self, tx: Connection, name: str) -> Collection:
        """It is no older than what the transaction sees."""
        if record := log.find(tx, name):
            return self._reach(tx, record, self._hold(name, record.id))
        raise log.no_collection(name)

    @contextmanager
    def changing(self, seen: Collection) -> Iterator[Change]:
        """Lock the very collection that was seen, and not a later one of its name."""
        name = seen.record.name
        held = self._hold(name, seen.record.id)
        with held.view.writer:
            with self.database.writing() as tx:
                record = log.find(tx, name, lock=True)
                if record is None or record.id != seen.record.id:
                    raise log.no_collection(name)
                yield (change := Change(tx, self._reach(tx, record, held)))
            if change.made:
                held.view.advance(*change.made)

    @contextmanager
    def founding(self, name: str, settings: Settings) -> Iterator[Change | None]:
        """Create a collection and change it, in one transaction. None if the name is taken."""
        self.check_shards(settings.shards)
        with self.database.writing() as tx:
            record = log.create(tx, name, settings.model_dump())
            yield Change(tx, View(self.blobs).catch_up(tx, record)) if record else None

    def create(self, name: str, settings: Settings, once: Once | None = None) -> bool:
        """False if the collection exists, with the settings that were given."""
        if names := settings.channel_names:
            if settings.channels not in (None, len(names)) or len(set(names)) < len(names):
                raise Invalid("bad_channel_names", "channel_names must name each channel once.")
            settings = settings.model_copy(update={"channels": len(names)})
        with self.founding(name, settings) as change:
            if change:
                if not replies.recall(change.tx, name, once):
                    replies.remember(change.tx, name, once, {"created": True})
                return True
        held = self.current(name).settings
        for field in sorted(settings.model_fields_set):
            if getattr(settings, field) not in (None, value := getattr(held, field)):
                message = f"The collection exists with {field} {value!r}. Settings cannot change: use another name."
                raise Conflict("settings_conflict", message)
        return False

    def drop(self, name: str, once: Once | None = None) -> None:
        with self.database.writing() as tx:
            record = log.find(tx, name, lock=True)
            if replies.recall(tx, name, once):
                return
            if record is None and not jobs.active(tx, name):
                raise log.no_collection(name)
            jobs.cancel(tx, collection=name)
            replies.forget(tx, name)
            replies.remember(tx, name, once, {"dropped": True}, lasting=True)  # a retry must spare its successors
            if record:
                log.drop(tx, record)

    def store(self, table: pa.Table, job_id: str | None = None) -> Blob:
        with self.blobs.spool() as file:
            arrow.write(table, file)
            return self.blobs.put(file, job_id)

    def store_part(self, part: pa.Table, shards: int, job_id: str | None = None, first_place: int = 0) -> list[Blob]:
        """A part of a commit that upserts `first_place` series before it."""
        if shards == 1:
            return [self.store(part, job_id)]
        pieces = sharing.split(part, shards, first_place)
        return [{**self.store(piece, job_id), "share": list(share)} for share, piece in pieces]
