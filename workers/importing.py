"""The import job. A file streams into blobs, and one commit then names them all."""

import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.catalog import parts, writes
from app.catalog.appends import Appends, check_appendable
from app.catalog.catalog import Change
from app.catalog.census import toll_of_ids
from app.catalog.collection import Collection
from app.catalog.fitting import Fitting, asked_settings
from app.catalog.settings import Settings
from app.catalog.snapshot import Snapshot
from app.catalog.validation import check_distinct
from app.errors import Conflict, Invalid, NotFound, quoted
from app.formats import cells, registry
from app.formats.batch import Batch, Namer, offsets_of
from app.formats.options import Importing
from app.formats.pipeline import ahead
from app.formats.source import Source, Target, split_name
from app.formats.times import untimed
from app.kernels.jit import Array
from app.storage import jobs
from app.storage.blobs import Blob
from workers.task import Task


class _Overtaken(Exception):
    """Another write changed what the import was checked against."""


def _equal_runs(ours: Array, theirs: Array, sizes: Array) -> Array:
    """For each run of so many numbers, whether it is the same in both."""
    differs = np.flatnonzero((ours != theirs) & ((ours == ours) | (theirs == theirs)))
    return np.bincount(np.searchsorted(offsets_of(sizes), differs, "right") - 1, minlength=len(sizes)) == 0  # type: ignore[no-any-return]


def _equal_texts(ours: pa.Array, theirs: pa.Array) -> Array:
    return pc.equal(ours.fill_null(""), theirs.fill_null("")).to_numpy(False)  # type: ignore[no-any-return]


def _identical(snapshot: Snapshot, batch: Batch, rows: Array) -> Array:
    """Which of the batch's series are stored already, as `rows`, with all that the file says of them."""
    same = rows >= 0
    same[same] = snapshot.columns.lengths(rows[same]) == batch.values.lengths()[same]
    if not len(taken := np.flatnonzero(same)):
        return same
    given, held = batch.take(taken), snapshot.columns.batch_of(rows[taken], batch.values.channels)
    equal = _equal_runs(given.values.points, held.values.points, np.diff(given.values.offsets))
    for ours, theirs in ((given.labels, held.labels), (given.metadata, held.metadata)):
        if ours is not None:
            equal &= _equal_texts(ours, theirs)
    if given.times is not None:
        times = given.times, untimed(len(taken)) if held.times is None else held.times
        equal &= _equal_texts(*(one.field("pace") for one in times))
        equal &= np.equal(*(one.field("kind").to_numpy() for one in times))
        ours, theirs = (one.field("ticks").filter(equal) for one in times)
        sizes = pc.list_value_length(ours).to_numpy()
        equal[equal] = _equal_runs(ours.flatten().to_numpy(), theirs.flatten().to_numpy(), sizes)
    same[taken] = equal
    return same


def _compared(snapshot: Snapshot, batch: Batch) -> Array:
    rows = snapshot.columns.find(batch.ids)
    return np.stack([rows >= 0, _identical(snapshot, batch, rows)])


def _standing(collection: Collection, batch: Batch) -> Array:
    """Which of the batch's ids are taken, and which of those by the same series."""
    standing = np.stack([toll_of_ids(collection, batch.ids)[0]] * 2)
    if standing.any():
        for some, found in collection.dealt(_compared, batch.ids, batch):
            standing[:, some] = found
    return standing


class _Import:
    """One attempt, against one snapshot, or against none if the collection is missing."""

    def __init__(self, task: Task, request: Importing, seen: Collection | None) -> None:
        self._task, self._request, self._seen = task, request, seen
        target = Target.of(seen.settings.model_dump() if seen else asked_settings(request))
        blobs, upload, self._sound = task.catalog.blobs, task.job.params["file"], Event()
        self._source = Source(
            blobs.unchecked_path(upload),
            split_name(request.filename),
            request,
            target,
            task.stage(0, 0.95),
            bool(request.id),
            partial(blobs.scan, upload, self._sound.set),
        )
        self._batches: Iterator[Batch] | None = None
        early, task.head_start = task.head_start, None
        if early and early.source.target == target:
            self._source, self._batches = early.source, early.batches
            self._sound.set()  # the stored upload is not read, so its state does not matter
            task.progress(0.95)
        self._fitting, self._appends = Fitting(seen.settings if seen else None, request, self._source), Appends(seen)
        self._blobs: list[Blob] = []
        self._written: list[pa.Array] = []  # the ids of the series that are upserted
        self._labels = Counter[str | None]()
        self._counts = {"unchanged": 0, "appended": 0}

    def _with_ids(self, batch: Batch, first: int) -> Batch:
        request, count = self._request, batch.values.size
        if request.id and first + count > 1:
            raise Invalid("bad_option", "id names one series, but the file has more. Use id_prefix.")
        prefix = f"{self._source.name.stem}-" if request.id_prefix is None else request.id_prefix
        ids = cells.joined(prefix, pa.array(first + np.arange(count)).cast(pa.large_string()))
        if request.id or batch.ids is not None:
            own = parts.strings([request.id]) if request.id else batch.ids
            ids = pc.coalesce(cells.joined(request.id_prefix or "", own), ids)
        return replace(batch, ids=ids)

    def _store(self, placed: tuple[int, pa.Table]) -> list[Blob]:
        shards = self._seen.settings.shards if self._seen else self._request.shards or 1
        return self._task.catalog.store_part(placed[1], shards, self._task.job.id, placed[0])

    def _look_again(self) -> None:
        """A shard keeps a revision for less time than a file may take."""
        if self._seen and self._seen.settings.shards > 1:
            now = self._task.collection()
            if (now.record.id, now.settings) != (self._seen.record.id, self._seen.settings):
                raise _Overtaken
            self._seen = self._appends.seen = now

    def _parts_of(self, batch: Batch) -> Iterator[pa.Table]:
        assert batch.ids is not None
        self._task.check()
        self._fitting.check(batch)
        if batch.metadata is not None:
            index = pc.index(pc.greater(pc.binary_length(batch.metadata), limits.METADATA_BYTES), True).as_py()
            if index >= 0:
                message = f"{batch.values.name(index)}: its metadata is over {limits.METADATA_BYTES} bytes as JSON."
                raise Invalid("bad_metadata", message)
        self._look_again()
        if self._seen and (standing := _standing(self._seen, batch)).any():
            (taken, same), policy = standing, self._request.on_conflict
            self._counts["unchanged"] += int(same.sum())
            if len(clashes := np.flatnonzero(taken & ~same)) and policy == "error":
                where, held = batch.values.name(int(clashes[0])), quoted(batch.ids[clashes[0]].as_py())
                mend = "replace or append" if self._seen.settings.lengths == "any" else "replace"
                message = (
                    f"{where} would overwrite the stored series {held}, which has other values, times, label or "
                    f"metadata. Set on_conflict={mend}, or an id_prefix."
                )
                raise Conflict("id_conflict", message)
            if len(clashes) and policy == "append":
                yield self._appends.part(self._seen.settings, batch.take(clashes))
                self._counts["appended"] += len(clashes)
            batch = batch.take(np.flatnonzero(~taken if policy == "append" else ~same))
        if batch.values.size:
            yield parts.upsert(batch)
            self._written.append(batch.ids)
            self._labels += writes.label_counts(batch.labels, batch.values.size)

    def _parts(self) -> Iterator[pa.Table]:
        starts, ids, names, named = [0], [], list[Namer](), False
        for batch in self._batches or registry.read(self._source):
            named |= batch.ids is not None
            batch = self._with_ids(batch, starts[-1])
            yield from self._parts_of(batch)
            starts.append(starts[-1] + batch.values.size)
            ids.append(batch.ids)
            names.append(batch.values.name)
        if not ids and self._source.settings is None:
            raise Invalid("empty_file", "The file holds no series.")

        def name(index: int) -> str:
            place = bisect.bisect_right(starts, index) - 1
            return names[place](index - starts[place])

        if named:
            check_distinct(pa.concat_arrays(ids), name)

    def read(self) -> Settings:
        """Stage the whole file, and return the settings that the collection is to have."""
        catalog, job = self._task.catalog, self._task.job
        if self._seen and self._request.on_conflict == "append":
            check_appendable(self._seen.settings)
        try:
            placed = ((self._labels.total(), part) for part in self._parts())  # after so many upserted series
            self._blobs = [blob for blobs in ahead(self._store, placed) for blob in blobs]
        finally:
            if not (self._sound.is_set() or self._task.lost):  # damage in the store is not to be blamed on the file
                catalog.blobs.path(job.params["file"])
        return self._fitting.settings()

    def commit(self, change: Change | None, settings: Settings) -> None:
        before = self._seen.settings if self._seen else settings
        if change is None or change.collection.settings not in (before, settings):
            raise _Overtaken
        ids = pa.concat_arrays([parts.strings([]), *self._written])
        toll = toll_of_ids(change.collection, ids)[1]
        if (toll.ended and self._request.on_conflict != "replace") or not self._appends.still_fit(change.collection):
            raise _Overtaken
        result: dict[str, Any] = {"created": len(ids) - toll.ended, "replaced": toll.ended, **self._counts}
        jobs.succeed(change.tx, self._task.job, result | {"notes": []} | self._source.report | settings.model_dump())
        if self._blobs:
            writes.commit(change, writes.Staged(None, self._blobs), writes.Effect(toll, self._labels), settings)


def run(task: Task) -> None:
    request, catalog = Importing(**task.job.params["request"]), task.catalog
    for _ in range(3):
        try:
            seen = task.collection()
        except NotFound:
            seen = None
        attempt = _Import(task, request, seen)
        try:
            settings = attempt.read()
            with catalog.changing(seen) if seen else catalog.founding(task.job.collection, settings) as change:
                return attempt.commit(change, settings)
        except _Overtaken:
            continue
    raise Conflict("id_conflict", "Other writes kept changing the ids that this file has. Import it again.")
