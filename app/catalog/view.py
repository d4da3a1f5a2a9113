"""A process's live view of one collection. It stays current by replaying the commits that it has not seen."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection

from app.catalog import filters, listed
from app.catalog.derived import CLASSIFIER, DICTIONARIES, INDEX, Derived
from app.catalog.fields import Fields
from app.catalog.parts import UPSERT, operation_of
from app.catalog.settings import Settings
from app.catalog.table import Columns, Table
from app.errors import Conflict
from app.index.index import Index
from app.kernels.jit import Array
from app.kernels.rows import Rows
from app.measures.caches import Caches
from app.measures.corpus import Corpus
from app.measures.learned import Learned
from app.storage import arrow, log, waiting
from app.storage.blobs import Blobs
from app.storage.log import Artifact, Commit, Record


@dataclass(frozen=True)
class Snapshot:
    """A collection at one revision. A request uses one throughout."""

    record: Record
    settings: Settings
    columns: Columns
    derived: dict[str, Derived]
    caches: Caches
    fields: Fields

    @property
    def channels(self) -> int:
        return self.settings.channels or 1

    def check_comparable(self) -> None:
        if self.settings.lengths == "any":
            raise Conflict(
                "recordings_only",
                f'Collection {self.record.name!r} has "lengths": "any", so its series are not compared whole. '
                'Search inside them with /subsequences, or store them in a collection with "lengths": "resample".',
            )

    @cached_property
    def corpus(self) -> Corpus:
        self.check_comparable()
        return Corpus(Rows(self.settings.shape(), self.columns.places, *self.columns.ids), self.caches)

    @cached_property
    def artifacts(self) -> dict[str, Artifact]:
        return {kind: derived.artifact for kind, derived in self.derived.items()}

    def warm(self) -> None:
        """Do now what the next search would have to."""
        self.fields.catch_up(self.columns)
        for derived in self.derived.values():
            derived.load(self.columns, self.corpus)
        if index := self.index():
            index.tail.covering(self.corpus.rows)
            index.summary(np.zeros((1, self.corpus.shape.width), np.float32))
        if learned := self.learned():
            learned.points(self.corpus)

    def is_warm(self) -> bool:
        """Whether a Euclidean search would find its index loaded and up to date."""
        index = self.index() if INDEX in self.derived and self.derived[INDEX].at_hand else None
        return index is not None and index.tail.is_current(self.corpus.rows)

    def _attached(self, kind: str) -> Any:
        return self.derived[kind].get(self.columns, self.corpus) if kind in self.derived else None

    def index(self) -> Index | None:
        return self._attached(INDEX)  # type: ignore[no-any-return]

    def learned(self) -> Learned | None:
        return self._attached(CLASSIFIER)  # type: ignore[no-any-return]

    def attach_dictionaries(self) -> None:
        self._attached(DICTIONARIES)

    def matching(self, spec: filters.Filter | None) -> Array:
        return filters.matching(self.columns, self.fields, spec) if spec else self.columns.alive

    def groups(self, rows: Array) -> Array:
        """A number for each row's `group_by` group. A series without the key is a group by itself."""
        if self.settings.group_by is None:
            return rows
        return self.fields.groups(self.columns, self.settings.group_by, rows)


def _inline_parts(files: list[bytes]) -> Iterator[pa.Table]:
    """Upserts that follow each other come as one part, since replay takes as long for one series as for a hundred."""
    for are_listed, some in groupby(files, listed.is_listed):
        if are_listed:
            yield listed.part_of(list(some))
            continue
        for (operation, _), alike in groupby(map(arrow.read, some), lambda part: (operation_of(part), part.schema)):
            tables = list(alike)
            yield from [pa.concat_tables(tables).combine_chunks()] if operation == UPSERT else tables


def runs_of(blobs: Blobs, commits: list[Commit]) -> list[tuple[list[pa.Table], int]]:
    """The parts of each commit in blobs, or of each run of inline ones, and the serial number that follows them."""
    runs = []
    for inline, some in groupby(commits, lambda commit: commit.payload is not None):
        run = list(some)
        if inline:
            runs.append((list(_inline_parts([commit.inline() for commit in run])), run[-1].written))
        else:
            runs += [([arrow.read(blobs.read(blob)) for blob in commit.blobs], commit.written) for commit in run]
    return runs


@dataclass
class View:
    blobs: Blobs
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
            for kind, artifact in log.artifacts_of(tx, record.id).items():
                same = kind in known and known[kind].artifact.blob == artifact.blob
                derived[kind] = known[kind] if same else Derived(self.blobs, kind, artifact, known.get(kind))
            if old and INDEX in derived and INDEX not in known:
                old.caches.drop("dense")  # Euclidean scans filled it while there was no index
            return self._replay(old, record, commits, derived)

    def advance(self, record: Record, commit: Commit) -> None:
        """Take in a commit that this process has just made, without reading it back."""
        with self._lock:
            if self.snapshot and self.snapshot.record.revision == record.revision - 1:
                self._replay(self.snapshot, record, [commit], self.snapshot.derived)

    def _replay(
        self, old: Snapshot | None, record: Record, commits: list[Commit], derived: dict[str, Derived]
    ) -> Snapshot:
        settings = old.settings if old and old.record.settings == record.settings else Settings(**record.settings)
        table, serial = (old.columns.table, old.record.tally.written) if old else (Table(), 0)
        read = runs_of(self.blobs, commits)
        try:
            for parts, written in read:
                for part in parts:
                    serial = table.apply(part, settings.channels or 1, serial)
                serial = written
        except BaseException:
            self.snapshot = None  # its table is half way through a commit
            raise
        caches, fields = (old.caches, old.fields) if old else (Caches(), Fields())
        self.snapshot = Snapshot(record, settings, table.columns(), derived, caches, fields)
        return self.snapshot
