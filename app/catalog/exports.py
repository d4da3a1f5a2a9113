"""A collection as a file, from one snapshot, a few series at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from app.catalog.filters import Filter
from app.catalog.table import Columns
from app.catalog.view import Snapshot
from app.formats.batch import offsets_of, spans
from app.formats.times import LOCAL, NUMBER, UNSTAMPED, ZONED, Stamps
from app.formats.writers import WRITERS, Contents

_BATCH_POINTS = 1 << 20
_SERIES_POINTS = 16  # what a series' id and label count for


def _type_of_stamps(columns: Columns) -> pa.DataType:
    """Text, unless the timestamps are all of one kind, and none was sent in a spelling of its own."""
    kinds, spelled = set(), False
    for block in columns.blocks:
        if block.times is not None:
            kinds.update(block.times.field("kind").unique().to_pylist())
            spelled |= len(block.times.field("texts").values) > 0
    pieces = (piece for appended in columns.appended.values() for piece in appended)
    spelled |= any(isinstance(piece.clock, Stamps) and piece.clock.texts is not None for piece in pieces)
    if spelled or len(kinds := kinds - {UNSTAMPED}) != 1:
        return pa.large_string()
    return {NUMBER: pa.float64(), LOCAL: pa.timestamp("us"), ZONED: pa.timestamp("us", "UTC")}[kinds.pop()]


def export(snapshot: Snapshot, kind: str, spec: Filter | None) -> Iterator[bytes]:
    """What can be refused is refused before this returns."""
    columns, channels, rows = snapshot.columns, snapshot.channels, np.flatnonzero(snapshot.matching(spec))
    lengths = columns.lengths(rows)
    labels = sorted(str(columns.label_names[code]) for code in np.unique(columns.labels[rows]) if code)
    appended = (piece.values for pieces in columns.appended.values() for piece in pieces)
    contents = Contents(
        snapshot.record.name,
        snapshot.settings.model_dump(),
        int(lengths[0]) if len(rows) and (lengths == lengths[0]).all() else None,
        labels,
        single=bool((columns.places[rows, 1] < 0).all()) and all(one.dtype == np.float32 for one in appended),
        timed=columns.timed,
        stamps=_type_of_stamps(columns),
        ascii=all(texts.data.max(initial=0) < 128 for texts in (columns.ids, columns.documents))
        and "".join(labels + (snapshot.settings.channel_names or [])).isascii(),
    )
    sizes = lengths * channels + _SERIES_POINTS + np.diff(columns.documents.offsets)[columns.metadata[rows]] // 8
    batches = (columns.batch_of(rows[span], channels) for span in spans(offsets_of(sizes), _BATCH_POINTS))
    return WRITERS[kind].write(contents, batches)
