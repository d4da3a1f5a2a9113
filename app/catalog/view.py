"""A process's live view of one collection. It stays current by replaying the commits that it has not seen."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection

from app.catalog import filters, listed, parts, sharing
from app.catalog.collection import Collection, P, T, Work
from app.catalog.derived import CLASSIFIER, DICTIONARIES, INDEX, Derived, own_artifacts
from app.catalog.fields import Fields
from app.catalog.parts import UPSERT, operation_of
from app.catalog.planner import INDEX_FROM
from app.catalog.settings import Settings
from app.catalog.sharing import WHOLE, Share
from app.catalog.table import Columns, Table
from app.errors import NotFound, Unavailable, quoted
from app.index.index import Index
from app.kernels.jit import Array
from app.kernels.rows import Rows
from app.measures.base import Measure
from app.measures.caches import Caches
from app.measures.corpus import Corpus
from app.measures.dcs import Dcs
from app.measures.learned import Learned
from app.storage import arrow, garbage, log, waiting
from app.storage.blobs import Blobs
from app.storage.log import Artifact, Commit, Record

_SMALL = 1 << 20  # values, which take a millisecond or two to prepare
_COPIED_AHEAD = 1 << 26  # the most values whose float32 copy is made before a scan asks for it


def no_series(collection: Collection, series_id: str) -> NotFound:
    message = f"There is no series {quoted(series_id)} in collection {quoted(collection.record.name)}."
    return NotFound("series_not_found", message)


@dataclass(frozen=True)
class Snapshot(Collection):
    """The rows of a collection, or of one shard of it, at one revision. A request uses one throughout."""

    columns: Columns
    derived: dict[str, Derived]
    caches: Caches
    fields: Fields
    share: Share = WHOLE
    mixed: filters.Mixed = frozenset()

    @property
    def count(self) -> int:
        return self.columns.count

    @property
    def labelled_count(self) -> int:
        return self.columns.labelled_count

    def each(self, work: Work[P, T], *args: P.args, **options: P.kwargs) -> list[T]:
        return [work(self, *args, **options)]

    def owner(self, series_id: str, work: Work[P, T], *args: P.args, **options: P.kwargs) -> T:
        return work(self, *args, **options)

    def dealt(self, work: Work[[Any], T], ids: pa.Array, items: Any) -> list[tuple[Any, T]]:
        return [(slice(None), work(self, items))]

    def streams(self, work: Work[P, Iterator[T]], *args: P.args, **options: P.kwargs) -> list[Iterator[T]]:
        return [work(self, *args, **options)]

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(Rows(self.shape, self.columns.places, *self.columns.ids), self.caches)

    @cached_property
    def artifacts(self) -> dict[str, Artifact]:
        return {kind: derived.artifact for kind, derived in self.derived.items()}

    @property
    def _values(self) -> int:
        return len(self.corpus) * self.corpus.shape.width

    @property
    def is_large(self) -> bool:
        return self.settings.lengths == "any" or self._values > _SMALL

    def warm(self) -> None:
        self.fields.catch_up(self.columns)
        for kind, derived in self.derived.items():
            if kind != DICTIONARIES or not self.is_large:  # beside a DCS search of so many, loading them is nothing
                derived.load(self.columns, self.corpus)
        if index := self.index():
            index.tail.covering(self.corpus.rows)
            index.summary(np.zeros((1, self.corpus.shape.width), np.float32))
        elif self.settings.lengths != "any" and self.count < INDEX_FROM and _SMALL < self._values <= _COPIED_AHEAD:
            self.corpus.dense()  # a few long series, which get no index
        if learned := self.learned():
            learned.points(self.corpus)

    def is_warm(self) -> bool:
        """Whether a Euclidean search would find its index loaded and up to date, or has little to scan."""
        if INDEX not in self.derived:
            return not self.is_large
        index = self.index() if self.derived[INDEX].at_hand else None
        return index is not None and index.tail.is_current(self.corpus.rows)

    def _attached(self, kind: str) -> Any:
        return self.derived[kind].get(self.columns, self.corpus) if kind in self.derived else None

    def index(self) -> Index | None:
        return self._attached(INDEX)  # type: ignore[no-any-return]

    def learned(self) -> Learned | None:
        return self._attached(CLASSIFIER)  # type: ignore[no-any-return]

    def attached(self, measure: Measure) -> Measure:
        if measure.name == Dcs.name:
            self._attached(DICTIONARIES)
        if measure.name != Learned.name:
            return measure
        if learned := self.learned():
            return learned
        message = "The learned measure's model cannot be read, and is fitted again if it is damaged."
        raise Unavailable("rebuilding", f"{message} Try again shortly, or name another measure.")

    def matching(self, spec: filters.Filter | None, *, labelled: bool = False) -> Array:
        if not spec:
            return self.columns.labelled if labelled else self.columns.alive
        mask = filters.matching(self.columns, self.fields, spec, self.mixed)
        return mask & self.columns.labelled if labelled else mask

    def rows_of(self, ids: pa.Array) -> Array:
        rows = self.columns.find(ids)
        if (rows < 0).any():
            raise no_series(self, ids[int(rows.argmin())].as_py())
        return rows

    def row_of(self, series_id: str) -> int:
        return int(self.rows_of(parts.strings([series_id]))[0])

    def groups(self, rows: Array) -> Array:
        """A number for each row's `group_by` group. A series without the key is a group by itself."""
        if self.settings.group_by is None:
            return rows
        return self.fields.groups(self.columns, self.settings.group_by, rows)

    def has_two_groups(self, rows: Array) -> bool:
        groups = self.groups(rows)
        return bool((groups != groups[:1]).any())


def _inline_parts(files: list[bytes]) -> Iterator[pa.Table]:
    """Upserts that follow each other come as one part, since replay takes as long for one series as for a hundred."""
    for are_listed, some in groupby(files, listed.is_listed):
        if are_listed:
            yield listed.part_of(list(some))
            continue
        for (operation, _), alike in groupby(map(arrow.read, some), lambda part: (operation_of(part), part.schema)):
            tables = list(alike)
            yield from [pa.concat_tables(tables).combine_chunks()] if operation == UPSERT else tables


def runs_of(blobs: Blobs, commits: list[Commit], share: Share, serial: int) -> list[tuple[list[pa.Table], int]]:
    """A share's parts of each commit in blobs, or of each run of inline ones, and the serial number that follows them.

    `serial` is the one that the commits start from.
    """
    runs = []
    for inline, some in groupby(commits, lambda commit: commit.payload is not None):
        for run in [list(some)] if inline else ([commit] for commit in some):
            if inline:
                whole = _inline_parts([commit.inline() for commit in run])
                tables = list(whole if share == WHOLE else sharing.own_rows(whole, WHOLE, share, serial))
            else:
                tables = sharing.stored_parts(blobs, run[0], share, serial)
            runs.append((tables, serial := run[-1].written))
    return runs


@dataclass
class View:
    blobs: Blobs
    share: Share = WHOLE
    snapshot: Snapshot | None = None
    _writer: threading.Lock = field(default_factory=threading.Lock)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def writer(self) -> AbstractContextManager[None]:
        """So that one thread at a time waits on the collection's row."""
        return waiting.turn(self._writer)

    def catch_up(self, tx: Connection, record: Record) -> Snapshot:
        """Reach the revision of `record`, which `tx` has read, unless the view is already past it."""
        with self._lock:
            old = self.snapshot
            if old and old.record.revision >= record.revision:
                return old
            commits = log.commits_after(tx, record.id, old.record.version if old else 0)
            behind_compaction = old and commits and commits[0].base != old.record.version
            if old and (behind_compaction or old.record.epoch != record.epoch):
                old, commits = None, log.commits_after(tx, record.id, 0)
            derived, known = {}, old.derived if old else {}
            for kind, artifact in own_artifacts(log.artifacts_of(tx, record.id), self.share).items():
                same = kind in known and known[kind].artifact.blob == artifact.blob
                derived[kind] = known[kind] if same else Derived(self.blobs, kind, artifact, known.get(kind))
            served = INDEX in known and (known[INDEX].at_hand or known[INDEX] is derived.get(INDEX))
            if old and INDEX in derived and not served:
                old.caches.drop("dense")  # Euclidean scans filled it while there was no index
            return self._replay(old, record, commits, derived)

    def advance(self, record: Record, commit: Commit) -> None:
        """Take in a commit that this process has just made, without reading it back."""
        with self._lock, suppress(Unavailable):  # the write stands all the same, and the next reader catches up
            if self.snapshot and self.snapshot.record.revision == record.revision - 1:
                self._replay(self.snapshot, record, [commit], self.snapshot.derived)

    def _replay(
        self, old: Snapshot | None, record: Record, commits: list[Commit], derived: dict[str, Derived]
    ) -> Snapshot:
        settings = old.settings if old and old.record.settings == record.settings else Settings(**record.settings)
        table, serial = (old.columns.table, old.record.tally.written) if old else (Table(), 0)
        stored = any(commit.blobs for commit in commits)
        with garbage.pinned(self.blobs.database, lazily=True) if stored else nullcontext():
            read = runs_of(self.blobs, commits, self.share, serial)
        if not old:
            table.reserve(sum(len(part) for tables, _ in read for part in tables if operation_of(part) == UPSERT))
        try:
            for tables, written in read:
                for part in tables:
                    serial = table.apply(part, settings.channels or 1, serial)
                serial = written
        except BaseException:
            self.snapshot = None  # its table is half way through a commit
            raise
        caches, fields = (old.caches, old.fields) if old else (Caches(), Fields())
        self.snapshot = Snapshot(record, settings, self.blobs, table.columns(), derived, caches, fields, self.share)
        return self.snapshot
