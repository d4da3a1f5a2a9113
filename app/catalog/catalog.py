"""All collections, as one process sees them."""

import threading
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from sqlalchemy import Connection

from app.catalog.settings import Settings
from app.catalog.view import Snapshot, View
from app.config import Config
from app.errors import Conflict, Invalid
from app.storage import arrow, jobs, log, replies
from app.storage.bell import Bell
from app.storage.blobs import Blob, Blobs
from app.storage.database import Database
from app.storage.replies import Once


@dataclass
class Change:
    """A transaction in which a collection is locked. No other writer can make `snapshot` stale."""

    tx: Connection
    snapshot: Snapshot
    made: tuple[log.Record, log.Commit] | None = None


@dataclass
class _Held:
    collection_id: str
    view: View
    used_at: float


class Catalog:
    def __init__(self, config: Config) -> None:
        self.database = Database(config)
        self.blobs = Blobs(config, self.database)
        self.bell = Bell(config)
        self._views: dict[str, _Held] = {}  # by name
        self._lock = threading.Lock()

    def _view(self, name: str, collection_id: str, *, using: bool = True) -> View:
        with self._lock:
            if name not in self._views or self._views[name].collection_id != collection_id:
                self._views[name] = _Held(collection_id, View(self.blobs), time.monotonic())
            elif using:
                self._views[name].used_at = time.monotonic()
            return self._views[name].view

    def held(self) -> set[str]:
        """The names of the collections that are in memory."""
        with self._lock:
            return set(self._views)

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
            snapshot = record and self._view(name, record.id, using=False).catch_up(tx, record)
        if snapshot:
            snapshot.warm()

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

    def if_current(self, name: str) -> Snapshot | None:
        """The newest snapshot, if this process has it already."""
        if snapshot := self.at_hand(name):
            newest = self.database.revision_of(name)
            if newest and newest[0] == snapshot.record.id and newest[1] <= snapshot.record.revision:
                return snapshot
        return None

    def current(self, name: str) -> Snapshot:
        if snapshot := self.if_current(name):
            return snapshot
        with self.database.reading() as tx:
            return self.as_read_by(tx, name)

    def as_read_by(self, tx: Connection, name: str) -> Snapshot:
        """A snapshot that is no older than what the transaction sees."""
        if record := log.find(tx, name):
            return self._view(name, record.id).catch_up(tx, record)
        raise log.no_collection(name)

    @contextmanager
    def changing(self, seen: Snapshot) -> Iterator[Change]:
        """Lock the very collection that was seen, and not a later one of its name."""
        name = seen.record.name
        view = self._view(name, seen.record.id)
        with view.writer:
            with self.database.writing() as tx:
                record = log.find(tx, name, lock=True)
                if record is None or record.id != seen.record.id:
                    raise log.no_collection(name)
                yield (change := Change(tx, view.catch_up(tx, record)))
            if change.made:
                view.advance(*change.made)

    @contextmanager
    def founding(self, name: str, settings: Settings) -> Iterator[Change | None]:
        """Create a collection and change it, in one transaction. None if the name is taken."""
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
