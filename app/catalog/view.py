"""A process's live view of one collection. It stays current by replaying the commits that it has not seen."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import groupby

import pyarrow as pa
from sqlalchemy import Connection

from app.catalog import listed, sharing
from app.catalog.derived import INDEX, Derived, own_artifacts
from app.catalog.fields import Fields
from app.catalog.parts import UPSERT, operation_of
from app.catalog.settings import Settings
from app.catalog.sharing import WHOLE, Share
from app.catalog.snapshot import Snapshot
from app.catalog.table import Table
from app.errors import Unavailable
from app.measures.caches import Caches
from app.storage import arrow, garbage, log, waiting
from app.storage.blobs import Blobs
from app.storage.log import Commit, Record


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
