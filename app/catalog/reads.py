"""Collections and series, as they are shown."""

from collections import Counter
from typing import Any

import numpy as np
import orjson

from app import limits
from app.catalog import gathering
from app.catalog.catalog import Catalog
from app.catalog.collection import Collection
from app.catalog.derived import CLASSIFIER, DICTIONARIES, INDEX
from app.catalog.filters import Filter
from app.catalog.recording import Piece
from app.catalog.snapshot import Snapshot
from app.errors import Invalid, quoted
from app.formats.times import Stamps
from app.storage import jobs, log

_PAGE_POINTS = 1 << 22


def job_shown(job: jobs.Job) -> dict[str, Any]:
    fields = (
        "id",
        "kind",
        "collection",
        "state",
        "progress",
        "result",
        "error",
        "automatic",
        "created_at",
        "finished_at",
    )
    return {name: getattr(job, name) for name in fields}


def _contents(snapshot: Snapshot) -> tuple[dict[str | None, int], dict[str, int]]:
    """How many series have each label, and how many each kind of derived data covers."""
    columns = snapshot.columns
    labels = {
        columns.label_names[code]: int(columns.label_counts[code]) for code in np.flatnonzero(columns.label_counts)
    }
    covered = {
        kind: int(np.count_nonzero(columns.alive[: np.searchsorted(columns.serials, artifact.tally.written)]))
        for kind, artifact in snapshot.artifacts.items()
    }
    return labels, covered


def describe(catalog: Catalog, name: str) -> dict[str, Any]:
    while True:  # until the jobs and the collection are of one moment, so no finished job seems to have done nothing
        collection = catalog.current(name)
        with catalog.database.reading() as tx:
            active, artifacts = jobs.active(tx, name), log.artifacts_of(tx, collection.record.id)
        if artifacts == collection.artifacts:
            break
    labels, covered = Counter[str | None](), Counter[str]()
    for share in collection.each(_contents) if collection.record.version else ():  # new shards take a while to start
        labels.update(share[0])
        covered.update(share[1])
    shown = {
        "name": name,
        "count": labels.total(),
        "labels": dict(sorted((label, count) for label, count in labels.items() if label is not None)),
        **collection.settings.model_dump(),
        "index": {"summary": None, "covered": 0, "report": None},
        "dictionaries": None,
        "classifier": {"tuned": False, "measure": None, "params": None, "reason": None, "measures": {}},
        "active_jobs": [job_shown(job) for job in active],
    }
    if index := artifacts.get(INDEX):
        shown["index"] = {
            "summary": index.info["summary"],
            "covered": covered[INDEX],
            "report": index.info["report"],
        }
    if stored := artifacts.get(DICTIONARIES):
        epsilon, match = stored.info["rule"]["epsilon"], "strict" if stored.info["rule"]["strict"] else "mean"
        shown["dictionaries"] = {"epsilon": epsilon, "match": match, "covered": covered[DICTIONARIES]}
    if classifier := artifacts.get(CLASSIFIER):
        shown["classifier"] = {"tuned": True, **classifier.info}
    return shown


def _points(piece: Piece) -> dict[str, Any]:
    values = np.ascontiguousarray(piece.values, np.float64)
    shown: dict[str, Any] = {"values": values[0] if len(values) == 1 else values}
    if isinstance(piece.clock, Stamps):
        return shown | {"timestamps": piece.clock.shown()}
    return shown | piece.clock._asdict() if piece.clock else shown


def _series(snapshot: Snapshot, row: int, start: int = 0, stop: int | None = None) -> dict[str, Any]:
    """Its values are null if there are too many to show."""
    columns = snapshot.columns
    recording = columns.recording(row, snapshot.channels)
    stop = recording.length if stop is None else min(stop, recording.length)
    fits = (stop - start) * snapshot.channels <= limits.SHOWN_POINTS
    return {
        "id": columns.id_of(row),
        **(_points(recording.cut(start, stop)) if fits else {"values": None}),
        "length": recording.length,
        "label": columns.label_of(row),
        "metadata": orjson.Fragment(columns.metadata_of(row)),
    }


def _named(snapshot: Snapshot, series_id: str, start: int, stop: int | None) -> dict[str, Any]:
    return _series(snapshot, snapshot.row_of(series_id), start, stop)


def get_series(collection: Collection, series_id: str, start: int | None, stop: int | None) -> dict[str, Any]:
    if stop is not None and (start or 0) > stop:
        raise Invalid("bad_slice", f"start, {start}, is past stop, {stop}.")
    shown = collection.owner(series_id, _named, series_id, start or 0, stop)
    if shown["values"] is None:
        message = f"{quoted(series_id)} has {shown['length']} points, and a reply holds {limits.SHOWN_POINTS} values."
        raise Invalid("slice_too_long", f"{message} Ask for fewer with start and stop, or export it.")
    return shown


def list_series(collection: Collection, cursor: int, limit: int, spec: Filter | None) -> dict[str, Any]:
    """In the order of writing. The cursor is a serial number, so it outlasts writes, compaction and restarts."""
    serials, lengths = gathering.page(collection, cursor, limit + 1, spec)
    count = min(limit, int(np.searchsorted(np.cumsum(lengths) * collection.channels, _PAGE_POINTS)) + 1)
    return {
        "series": gathering.shown(collection, serials[:count], _series),
        "next_cursor": str(serials[count]) if len(serials) > count else None,
    }
