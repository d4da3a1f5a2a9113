"""A collection's series in memory, as the replay of its log. A row is never removed: it is marked as dead."""

import bisect
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.catalog import parts, recording
from app.catalog.recording import Piece, Recording
from app.errors import quoted
from app.formats.batch import Batch, Values
from app.formats.times import Stamps, clock_at, times_of, untimed
from app.kernels.ids import GrowingTexts, IdTable, Texts
from app.kernels.jit import Array, entry
from app.kernels.memory import Growing
from app.kernels.rows import originals, places_of

_WEIGHTY = 4096  # points that count as one more series: see `Columns.weight`


class _Block(NamedTuple):
    """The rows that one part added."""

    first: int
    values: Array  # what their `places` point into
    times: pa.Array | None


@entry
def _keep_live(rows: Array, earlier: Array, alive: Array) -> None:
    """Follow each id back past the rows that are newer than `alive`. It gets -1 unless that row is live."""
    for at in range(len(rows)):
        row = rows[at]
        while row >= len(alive):
            row = earlier[row]
        rows[at] = row if row >= 0 and alive[row] else -1


class Table:
    """One thread at a time replays into it. Readers use the `Columns` that it hands out, which never change."""

    def __init__(self) -> None:
        self._ids, self._ids_lock = IdTable(), threading.Lock()
        self._earlier = Growing(np.int32)  # the row that had each row's id before it, or -1
        self._places, self._serials, self._alive = Growing(np.int64, (2,)), Growing(np.int64), Growing(np.bool_)
        self._labels, self._metadata = Growing(np.int32), Growing(np.int32)
        self._label_names: list[str | None] = [None]
        self._label_codes: dict[str | None, int] = {None: 0}
        self._label_counts = np.zeros(1, np.int64)
        self._documents = GrowingTexts()
        self._documents.extend(parts.texts_of(parts.strings(["{}"])))
        self._blocks: list[_Block] = []
        self._timed = False
        self._appended: dict[int, tuple[Piece, ...]] = {}  # by row; replaced, and never changed

    def reserve(self, count: int) -> None:
        """Make room for so many more rows, which spares growing part by part."""
        with self._ids_lock:
            self._ids.reserve(count)
        for column in (self._earlier, self._places, self._serials, self._alive, self._labels, self._metadata):
            column.reserve(count)

    def apply(self, part: pa.Table, channels: int, first_serial: int) -> int:
        """Replay one part of a commit, and return the next serial number."""
        operation, ids = parts.operation_of(part), parts.texts_of(part["id"].chunk(0))
        if operation == parts.UPSERT:
            self._upsert(part, ids, channels, first_serial)
            return first_serial + len(part)
        rows = self.find(ids, self._alive.array)
        if operation == parts.DELETE:
            self._bury(rows)
            return first_serial
        if operation == parts.APPEND:
            self._append(part, rows, channels)
            return first_serial
        if (chosen := part["sets_label"].to_numpy()).any():
            self._count(rows[chosen], -1)
            self._labels.assign(rows[chosen], self._code_labels(part["label"].chunk(0))[chosen])
            self._count(rows[chosen], 1)
        if (chosen := part["sets_metadata"].to_numpy()).any():
            self._metadata.assign(rows[chosen], self._code_metadata(part["metadata"].chunk(0))[chosen])
        return first_serial

    def _upsert(self, part: pa.Table, ids: Texts, channels: int, first_serial: int) -> None:
        lists, first = part["values"].chunk(0), len(self._alive)
        self._blocks.append(_Block(first, values := lists.values.to_numpy(), times := parts.times_of(part)))
        self._timed |= times is not None
        self._places.extend(places_of(values, lists.offsets.to_numpy(), channels))
        numbered = "serial" in part.column_names
        self._serials.extend(part["serial"].to_numpy() if numbered else first_serial + np.arange(len(part)))
        self._labels.extend(self._code_labels(part["label"].chunk(0)))
        self._metadata.extend(self._code_metadata(part["metadata"].chunk(0)))
        self._alive.extend(np.ones(len(part), np.bool_))
        self._count(np.arange(first, first + len(part)), 1)
        with self._ids_lock:
            self._earlier.extend(earlier := self._ids.add(ids))
        self._bury(earlier)

    def _append(self, part: pa.Table, rows: Array, channels: int) -> None:
        lists, times, appended = part["values"].chunk(0), parts.times_of(part), self._appended.copy()
        for index, row in enumerate(rows.tolist()):
            clock = clock_at(times, index)
            piece = Piece(
                lists[index].values.to_numpy().reshape(channels, -1), clock if isinstance(clock, Stamps) else None
            )
            appended[row] = recording.extended(appended.get(row, ()), piece)
        self._appended = appended

    def _bury(self, rows: Array) -> None:
        rows = rows[rows >= 0]
        if len(rows := rows[self._alive.array[rows]]):
            self._alive.assign(rows, False)
            self._count(rows, -1)

    def _count(self, rows: Array, sign: int) -> None:
        counts = sign * np.bincount(self._labels.array[rows], minlength=len(self._label_names))
        counts[: len(self._label_counts)] += self._label_counts
        self._label_counts = counts

    def _code_labels(self, labels: pa.Array) -> Array:
        if labels.null_count == len(labels):
            return np.zeros(len(labels), np.int32)
        encoded = pc.dictionary_encode(labels, null_encoding="encode")
        names = encoded.dictionary.to_pylist()
        for name in names:
            if self._label_codes.setdefault(name, len(self._label_names)) == len(self._label_names):
                self._label_names.append(name)
        return np.array([self._label_codes[name] for name in names], np.int32)[encoded.indices.to_numpy()]  # type: ignore[no-any-return]

    def _code_metadata(self, documents: pa.Array) -> Array:
        if documents.null_count == len(documents):
            return np.zeros(len(documents), np.int32)
        encoded, first = pc.dictionary_encode(documents), len(self._documents)
        self._documents.extend(parts.texts_of(encoded.dictionary))
        return encoded.indices.fill_null(-first).to_numpy() + first  # type: ignore[no-any-return]

    def find(self, ids: Texts, alive: Array) -> Array:
        """Each id's live row at the time when `alive` was handed out, or -1."""
        with self._ids_lock:
            rows, earlier = self._ids.find(ids), self._earlier.array
        _keep_live(rows, earlier, alive)
        return rows

    def columns(self) -> "Columns":
        return Columns(
            self,
            self._ids.texts,
            self._places.array,
            self._serials.array,
            self._alive.array,
            self._labels.array,
            self._label_names,
            self._label_counts,
            self._metadata.array,
            self._documents.texts,
            self._blocks,
            self._timed,
            self._appended,
        )


@dataclass(frozen=True)
class Columns:
    """The rows at one version. A series keeps its serial number through compaction; its row is only this table's."""

    table: Table
    ids: Texts
    places: Array  # of the points that were first written, without those appended
    serials: Array  # rising
    alive: Array
    labels: Array  # indices into `label_names`, where 0 is no label
    label_names: list[str | None]
    label_counts: Array  # of live rows
    metadata: Array  # indices into `documents`, where 0 is the empty object
    documents: Texts
    blocks: list[_Block]  # it may go on past these rows
    timed: bool  # whether any row has times
    appended: dict[int, tuple[Piece, ...]]

    @cached_property
    def count(self) -> int:
        return int(self.label_counts.sum())

    @cached_property
    def labelled_count(self) -> int:
        return self.count - int(self.label_counts[0])

    @cached_property
    def labelled(self) -> Array:
        return self.alive if self.labelled_count == self.count else self.alive & (self.labels > 0)

    def find(self, ids: pa.Array) -> Array:
        return self.table.find(parts.texts_of(ids), self.alive)

    def rows_of(self, serials: Array) -> Array:
        """-1 where compaction has dropped the series."""
        if not len(self.serials):
            return np.full(len(serials), -1)
        if self.serials[-1] == len(self.serials) - 1:
            return np.where(serials < len(self.serials), serials, -1)
        rows = np.minimum(np.searchsorted(self.serials, serials), len(self.serials) - 1)
        return np.where(self.serials[rows] == serials, rows, -1)

    def id_of(self, row: int) -> str:
        return self.ids.at(row).decode()

    def label_of(self, row: int) -> str | None:
        return self.label_names[self.labels.item(row)]  # type: ignore[no-any-return]

    def metadata_of(self, row: int) -> bytes:
        code = self.metadata.item(row)
        return self.documents.at(code) if code else b"{}"

    def ids_of(self, rows: Array) -> pa.Array:
        return parts.array_of(self.ids).take(rows)

    def labels_of(self, rows: Array) -> pa.Array:
        return parts.strings(self.label_names).take(self.labels[rows])

    def documents_of(self, rows: Array) -> pa.Array:
        return parts.array_of(self.documents).take(pa.array(self.metadata[rows], mask=self.metadata[rows] == 0))

    def grown(self, rows: Array) -> Array:
        """Which of the rows have been appended to."""
        return np.isin(rows, list(self.appended))

    def lengths(self, rows: Array) -> Array:
        lengths = np.abs(self.places[rows, 1])
        for index in np.flatnonzero(self.grown(rows)):
            lengths[index] += sum(piece.length for piece in self.appended[rows[index]])
        return lengths  # type: ignore[no-any-return]

    def weight(self, rows: Array) -> int:
        """The rows' count, in which a long recording counts as many series, for the room that it takes."""
        return len(rows) + int((self.lengths(rows) // _WEIGHTY).sum())

    def _block_of(self, row: int) -> int:
        return bisect.bisect_right(self.blocks, row, key=lambda block: block.first) - 1

    def recording(self, row: int, channels: int) -> Recording:
        """A row's points and times where they lie, without a copy."""
        block, (address, length) = self.blocks[self._block_of(row)], self.places[row].tolist()
        start = (address - block.values.ctypes.data) // block.values.itemsize
        values = block.values[start : start + abs(length) * channels].reshape(channels, -1)
        return Recording((Piece(values, clock_at(block.times, row - block.first)), *self.appended.get(row, ())))

    def _runs(self, rows: Array) -> Iterator[tuple[pa.Array | None, Array]]:
        """The rows in runs that lie in one block: the block's times, and the rows' indices in it."""
        blocks = self.blocks[self._block_of(int(rows.min())) : self._block_of(int(rows.max())) + 1]
        owners = np.searchsorted([block.first for block in blocks], rows, "right") - 1
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        for owner, some in zip(owners[starts], np.split(rows, starts[1:]), strict=True):
            yield blocks[owner].times, some - blocks[owner].first

    def _times_of(self, rows: Array) -> pa.Array | None:
        if not self.timed or not len(rows):
            return None
        return pa.concat_arrays(
            [untimed(len(some)) if times is None else times.take(some) for times, some in self._runs(rows)]
        )

    def ticks_of(self, rows: Array) -> Array:
        """The kind of each row's timestamps, and the address of their ticks, (2, rows). Both are 0 without any."""
        found, done = np.zeros((2, len(rows)), np.int64), 0
        for times, some in self._runs(rows) if self.timed and len(rows) else ():
            if times is not None:
                kinds, ticks = times.field("kind").to_numpy()[some], times.field("ticks")
                addresses = ticks.values.to_numpy().ctypes.data + 8 * ticks.offsets.to_numpy()[some]
                found[:, done : done + len(some)] = kinds, addresses * (kinds > 0)
            done += len(some)
        return found

    def values_of(self, rows: Array, channels: int) -> Values:
        return self.batch_of(rows, channels).values

    def batch_of(self, rows: Array, channels: int, start: int = 0, stop: int | None = None) -> Batch:
        """A copy of the rows, or of their points from `start` to before `stop`. It is float32 if all came so."""

        def name(index: int) -> str:
            return f"series {quoted(self.id_of(int(rows[index])))}"

        if len(rows) and (start or stop is not None or self.grown(rows).any()):
            recordings = (self.recording(row, channels) for row in rows.tolist())
            pieces = [one.cut(start, one.length if stop is None else stop) for one in recordings]
            values, times = recording.values_of(pieces, name), times_of([piece.clock for piece in pieces])
        else:
            points, offsets = originals(self.places[rows], channels)
            points = points.astype(np.float32) if (self.places[rows, 1] < 0).all() else points
            values, times = Values(points, offsets, channels, name), self._times_of(rows)
        return Batch(values, self.ids_of(rows), self.labels_of(rows), self.documents_of(rows), times)
