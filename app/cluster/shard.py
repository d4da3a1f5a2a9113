"""One shard: a view of its share of a collection, which answers as of the revision that it is asked about.

A write asks every shard while it holds the collection's lock, so no shard skips a revision that a request may have
read. A shard need only keep its last few snapshots for all shards to answer at the very same one.
"""

import copyreg
import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import orjson

from app.catalog.catalog import Catalog
from app.catalog.filters import Mixed
from app.catalog.sharing import Share
from app.catalog.snapshot import Snapshot
from app.catalog.view import View
from app.errors import NotFound, Unavailable, WavekinError
from app.kernels import pool
from app.storage import log

KEPT_SECONDS, KEPT_SNAPSHOTS = 30.0, 128  # once a newer one has come
PARTING_SECONDS = 5.0  # for requests that began before the collection was deleted or resharded
_IDLE_SECONDS = 600.0  # for which a stream waits for its reader

logger = logging.getLogger("wavekin.cluster")


copyreg.pickle(orjson.Fragment, lambda fragment: (orjson.Fragment, (orjson.dumps(fragment),)))  # replies hold them


def packed(message: object) -> bytes:
    """Ray's own packing, like protocol 5, makes arrays read-only, for which numba would compile again."""
    return pickle.dumps(message, 4)


def unpacked(reply: bytes) -> Any:
    if isinstance(result := pickle.loads(reply), WavekinError):
        raise result
    return result


class Address(NamedTuple):
    name: str
    collection_id: str
    share: Share


class Call(NamedTuple):
    token: str  # by which it can be abandoned, or its stream read
    revision: int
    mixed: Mixed
    work: Callable[..., Any]


@dataclass
class _Stream:
    items: Iterator[Any]
    read_at: float
    position: int = 0


def moved_on() -> Unavailable:
    return Unavailable("shard_moved_on", "A shard no longer has the version that this began with. Try again.")


class Shard:
    def __init__(self, catalog: Catalog, address: Address) -> None:
        self._catalog, self._address, self._view = catalog, address, View(catalog.blobs, address.share)
        self._lock = threading.Lock()
        self._recent: dict[int, Snapshot] = {}  # by revision
        self._outdated: dict[int, float] = {}  # when, for all but the newest
        self._streams: dict[str, _Stream] = {}
        self._wanted: set[str] = set()  # the tokens of running calls
        self._warmed, self._needed_at = -1, time.monotonic()

    def newest(self) -> Snapshot:
        name, collection_id, share = self._address
        with self._lock, self._catalog.database.reading() as tx:
            record = log.find(tx, name)
            if record is None or record.id != collection_id:
                raise log.no_collection(name)
            if record.settings["shards"] != share.shards:
                raise moved_on()
            self._needed_at, old = time.monotonic(), next(reversed(self._recent), record.revision)
            self._recent[record.revision] = snapshot = self._view.catch_up(tx, record)
            if old != record.revision:
                self._outdated[old] = time.monotonic()
            for revision, since in list(self._outdated.items()):
                if len(self._outdated) <= KEPT_SNAPSHOTS and since > time.monotonic() - KEPT_SECONDS:
                    break
                del self._outdated[revision], self._recent[revision]
            return snapshot

    def run(self, call: Call) -> Any:
        def check() -> None:
            if call.token not in self._wanted:
                raise Unavailable("abandoned", "Nobody waits for this any more.")

        self._wanted.add(call.token)
        try:
            if call.revision not in self._recent:
                self.newest()
            if (snapshot := self._recent.get(call.revision)) is None:
                raise moved_on()
            with pool.checking(check):
                return call.work(replace(snapshot, mixed=call.mixed) if call.mixed else snapshot)
        finally:
            self._wanted.discard(call.token)

    def abandon(self, token: str) -> None:
        self._wanted.discard(token)
        self._streams.pop(token, None)

    def open(self, call: Call) -> None:
        self._streams[call.token] = _Stream(self.run(call), time.monotonic())

    def advance(self, token: str, position: int) -> list[Any]:
        """The next item, or none at the end. The position keeps a message that is sent twice from skipping one."""
        stream = self._streams.pop(token, None)
        if stream is None or stream.position != position:
            raise moved_on()
        for item in stream.items:
            self._streams[token] = _Stream(stream.items, time.monotonic(), position + 1)
            return [item]
        return []

    def handle(self, message: bytes) -> bytes:
        """The message is one of the methods above, and its arguments."""
        method, *args = pickle.loads(message)
        try:
            return packed(method(self, *args))
        except WavekinError as error:
            return packed(error)

    def tend(self) -> bool:
        """Keep current between calls. False once the shard has been of no use for a while, and may end."""
        for token, stream in list(self._streams.items()):
            if stream.read_at < time.monotonic() - _IDLE_SECONDS:
                self.abandon(token)
        self._catalog.blobs.prune_cache()
        try:
            if (snapshot := self.newest()).record.revision != self._warmed:
                self._warmed = snapshot.record.revision
                snapshot.warm()
        except (NotFound, Unavailable) as error:
            if error.code in ("collection_not_found", "shard_moved_on"):
                return bool(self._streams or self._wanted) or time.monotonic() < self._needed_at + PARTING_SECONDS
            logger.warning("%s: %s", self._address.name, error.message)
        except Exception:
            logger.exception("Loading a shard of %s failed", self._address.name)
        return True
