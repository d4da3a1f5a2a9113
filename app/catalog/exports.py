"""A collection as a file, at one revision, a few series at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.catalog import parts, sharing
from app.catalog.collection import Collection
from app.catalog.filters import Filter
from app.catalog.snapshot import Snapshot
from app.formats.batch import offsets_of, spans
from app.formats.times import LOCAL, NUMBER, UNSTAMPED, ZONED, Stamps
from app.formats.writers import WRITERS, Contents

_BATCH_POINTS = 1 << 20
_SERIES_POINTS = 16  # what a series' id and label count for
_STAMPS = {NUMBER: pa.float64(), LOCAL: pa.timestamp("us"), ZONED: pa.timestamp("us", "UTC"), None: pa.large_string()}


class _Traits(NamedTuple):
    """What a shard's series mean for the file's header."""

    lengths: set[int]  # the least and the greatest
    labels: set[str]
    single: bool  # whether all the values are float32
    timed: bool
    stamps: set[int | None]  # their kinds, and None if any was sent in a spelling of its own
    ascii: bool


def _traits(snapshot: Snapshot, spec: Filter | None) -> _Traits:
    columns, rows = snapshot.columns, np.flatnonzero(snapshot.matching(spec))
    lengths, pieces = columns.lengths(rows), [piece for appended in columns.appended.values() for piece in appended]
    stamps: set[int | None] = {
        None for piece in pieces if isinstance(piece.clock, Stamps) and piece.clock.texts is not None
    }
    for block in columns.blocks:
        if block.times is not None:
            stamps.update(block.times.field("kind").unique().to_pylist())
            stamps.update([None] if len(block.times.field("texts").values) else [])
    return _Traits(
        {int(lengths.min()), int(lengths.max())} if len(rows) else set(),
        {str(columns.label_names[code]) for code in np.unique(columns.labels[rows]) if code},
        single=bool((columns.places[rows, 1] < 0).all()) and all(piece.values.dtype == np.float32 for piece in pieces),
        timed=columns.timed,
        stamps=stamps - {UNSTAMPED},
        ascii=all(texts.data.max(initial=0) < 128 for texts in (columns.ids, columns.documents)),
    )


def _contents(collection: Collection, spec: Filter | None) -> Contents:
    shares = collection.each(_traits, spec)
    lengths = {length for share in shares for length in share.lengths}
    labels = sorted({label for share in shares for label in share.labels})
    stamps = {kind for share in shares for kind in share.stamps}
    return Contents(
        collection.record.name,
        collection.settings.model_dump(),
        lengths.pop() if len(lengths) == 1 else None,
        labels,
        single=all(share.single for share in shares),
        timed=any(share.timed for share in shares),
        stamps=_STAMPS[stamps.pop() if len(stamps) == 1 else None],
        ascii=all(share.ascii for share in shares)
        and "".join(labels + (collection.settings.channel_names or [])).isascii(),
    )


def _parts(snapshot: Snapshot, spec: Filter | None) -> Iterator[pa.Table]:
    columns, channels, rows = snapshot.columns, snapshot.channels, np.flatnonzero(snapshot.matching(spec))
    documents = np.diff(columns.documents.offsets)[columns.metadata[rows]]
    sizes = columns.lengths(rows) * channels + _SERIES_POINTS + documents // 8
    for span in spans(offsets_of(sizes), _BATCH_POINTS // snapshot.share.shards):
        yield parts.upsert(columns.batch_of(rows[span], channels), columns.serials[rows[span]])


def export(collection: Collection, kind: str, spec: Filter | None) -> Iterator[bytes]:
    """What can be refused is refused before this returns."""
    contents, ordered = _contents(collection, spec), sharing.in_order(collection.streams(_parts, spec))
    return WRITERS[kind].write(contents, (parts.batch_of(part, collection.channels) for part in ordered))
