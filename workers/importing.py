"""The import job. A file streams into blobs, and one commit then names them all."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.catalog import parts, writes
from app.catalog.catalog import Change
from app.catalog.requests import Importing
from app.catalog.settings import Settings
from app.catalog.validation import check_batch
from app.catalog.view import Snapshot
from app.errors import Conflict, Invalid, NotFound, quoted
from app.formats.batch import Batch
from app.formats.registry import READERS, split_name
from app.kernels.jit import Array
from app.storage import jobs
from app.storage.blobs import Blob
from workers.task import Task


class _Overtaken(Exception):
    """Another write changed what the import was checked against."""


@dataclass
class _Staging:
    settings: Settings
    blobs: list[Blob] = field(default_factory=list)
    ids: list[pa.Array] = field(default_factory=list)
    labels: Counter[str | None] = field(default_factory=Counter)
    unchanged: int = 0


def _identical(snapshot: Snapshot, batch: Batch, rows: Array) -> Array:
    """Which of the batch's series are stored already, as `rows`, with all that the file says of them."""
    same, taken, values = np.zeros(len(rows), np.bool_), np.flatnonzero(rows >= 0), batch.values
    stored = snapshot.columns.batch_of(rows[taken], values.channels)
    ours, theirs = stored.values.points.astype(np.float64), values.points.astype(np.float64)
    for index, start, stop in zip(taken.tolist(), stored.values.offsets, stored.values.offsets[1:], strict=False):
        same[index] = ours[start:stop].tobytes() == theirs[values.offsets[index] : values.offsets[index + 1]].tobytes()
    for given, held in ((batch.labels, stored.labels), (batch.metadata, stored.metadata)):
        if given is not None:
            same[taken] &= pc.equal(given.take(taken).fill_null(""), pc.fill_null(held, "")).to_numpy(False)
    return same


def _stage(task: Task, request: Importing, seen: Snapshot | None) -> _Staging:
    stem, kind = split_name(request.filename)
    prefix, empty = parts.strings([f"{stem}-" if request.id_prefix is None else request.id_prefix, ""])
    staging, count = _Staging(seen.settings if seen else Settings()), 0
    for batch, done in READERS[kind](task.catalog.blobs.path(task.job.params["file"])):
        numbers = pa.array(count + np.arange(batch.values.size)).cast(pa.large_string())
        batch = replace(batch, ids=pc.binary_join_element_wise(prefix, numbers, empty))
        count += batch.values.size
        staging.settings = check_batch(staging.settings, batch)
        part = parts.upsert(batch)
        if seen and ((rows := seen.columns.find(batch.ids)) >= 0).any():
            same = _identical(seen, batch, rows)
            if request.on_conflict == "error" and len(clashes := np.flatnonzero((rows >= 0) & ~same)):
                where, taken = batch.values.name(int(clashes[0])), quoted(part["id"][clashes[0]].as_py())
                message = (
                    f"{where} would overwrite the different series {taken}. Set on_conflict=replace, or an id_prefix."
                )
                raise Conflict("id_conflict", message)
            part = part.filter(~same)
            staging.unchanged += int(same.sum())
        if len(part):
            staging.blobs.append(task.catalog.store(part, task.job.id))
            staging.ids.append(pa.concat_arrays(part["id"].chunks))
            staging.labels += writes.label_counts(part["label"], len(part))
        task.progress(0.95 * done)
    if not count:
        raise Invalid("empty_file", "The file holds no series.")
    return staging


def _commit(task: Task, request: Importing, change: Change | None, before: Settings, staging: _Staging) -> None:
    if change is None or change.snapshot.settings not in (before, staging.settings):
        raise _Overtaken
    rows = np.concatenate([np.empty(0, np.int64), *map(change.snapshot.columns.find, staging.ids)])
    replaced = rows[rows >= 0]
    if len(replaced) and request.on_conflict == "error":
        raise _Overtaken
    counts = {"created": len(rows) - len(replaced), "replaced": len(replaced), "unchanged": staging.unchanged}
    jobs.succeed(
        change.tx, task.job, counts | {"format": split_name(request.filename)[1], **staging.settings.model_dump()}
    )
    if staging.blobs:
        writes.commit(
            change, writes.Staged(None, staging.blobs), writes.Effect(replaced, staging.labels), staging.settings
        )


def run(task: Task) -> None:
    request, catalog = Importing(**task.job.params["request"]), task.catalog
    for _ in range(3):
        try:
            seen = task.snapshot()
        except NotFound:
            seen = None
        staging = _stage(task, request, seen)
        try:
            with catalog.changing(seen) if seen else catalog.founding(task.job.collection, staging.settings) as change:
                return _commit(task, request, change, seen.settings if seen else staging.settings, staging)
        except _Overtaken:
            continue
    raise Conflict("id_conflict", "Other writes kept changing the ids that this file has. Import it again.")
