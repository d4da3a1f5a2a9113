"""Growing recordings. An append stores only its own points."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from app import limits
from app.catalog import parts, writes
from app.catalog.catalog import Catalog, Change
from app.catalog.census import no_toll
from app.catalog.collection import Collection
from app.catalog.settings import Settings
from app.catalog.snapshot import Snapshot
from app.catalog.validation import check_batch
from app.errors import Conflict, Invalid, counted, quoted
from app.formats.batch import Batch
from app.formats.times import KINDS, UNSTAMPED, Clock, Pace, Stamps, Time, clock_at
from app.storage.replies import Once


class _End(NamedTuple):
    length: int
    clock: Clock  # the recording's pace, or its last timestamp


def _end_of(length: int, clock: Clock) -> _End:
    if isinstance(clock, Stamps):  # a copy, which does not hold on to a whole batch
        clock = Stamps(clock.kind, clock.ticks[-1:].copy(), None)
    return _End(length, clock)


def _moment(time: Time) -> object:
    return datetime.fromisoformat(time) if isinstance(time, str) else time


def _check_follows(end: _End, clock: Clock, where: str) -> None:
    held, given = (one.kind if isinstance(one, Stamps) else UNSTAMPED for one in (end.clock, clock))
    if held != given:
        raise Invalid("bad_times", f"{where} has {KINDS[given]}, but the recording has {KINDS[held]}. Send the same.")
    if isinstance(clock, Stamps) and isinstance(end.clock, Stamps) and clock.ticks[0] <= end.clock.ticks[0]:
        first, last = clock.cut(0, 1).shown()[0], end.clock.shown()[0]
        raise Invalid("bad_times", f"{where} starts at {first}, which is not after the recording's end, {last}.")
    if isinstance(clock, Pace):
        due = end.clock.after(end.length) if isinstance(end.clock, Pace) else None
        if due is None or (_moment(due.start), due.interval) != (_moment(clock.start), clock.interval):
            goes_on = f"goes on at {due.start} with interval {due.interval}" if due else "has no start and interval"
            raise Invalid("bad_times", f"{where} has a start and interval that do not fit: the recording {goes_on}.")


def _stored_end(snapshot: Snapshot, series_id: str) -> tuple[int, _End]:
    """With the series' serial number."""
    recording = snapshot.columns.recording(row := snapshot.row_of(series_id), snapshot.channels)
    clock = recording.pieces[-1].clock or recording.pieces[0].clock
    return snapshot.columns.serials[row], _end_of(recording.length, clock)


def _count_unchanged(snapshot: Snapshot, stored: dict[str, tuple[int, int]]) -> int:
    columns = snapshot.columns
    rows = columns.find(parts.strings(list(stored)))
    now = zip(columns.serials[rows[rows >= 0]], columns.lengths(rows[rows >= 0]), strict=True)
    return len(set(now) & set(stored.values()))


def _ids_and_lengths(batch: Batch) -> Iterator[tuple[str, int]]:
    assert batch.ids is not None
    return zip(batch.ids.to_pylist(), batch.values.lengths().tolist(), strict=True)


class Appends:
    """The appends of one commit. Each is checked against the end of its recording, as stored or as staged so far."""

    def __init__(self, seen: Collection | None) -> None:
        self.seen = seen
        self._ends: dict[str, _End] = {}
        self._stored: dict[str, tuple[int, int]] = {}  # the serial number and length that the checks relied on

    def begin(self, batch: Batch) -> None:
        """Take note of series that this commit upserts, so that it can append to them later on."""
        for index, (series_id, length) in enumerate(_ids_and_lengths(batch)):
            self._ends[series_id] = _end_of(length, clock_at(batch.times, index))

    def length(self, series_id: str) -> int:
        return self._end(series_id).length

    def _end(self, series_id: str) -> _End:
        if series_id not in self._ends:
            assert self.seen
            serial, end = self.seen.owner(series_id, _stored_end, series_id)
            self._ends[series_id], self._stored[series_id] = end, (serial, end.length)
        return self._ends[series_id]

    def part(self, settings: Settings, batch: Batch) -> pa.Table:
        """Check the batch's series as the next points of the recordings with their ids."""
        check_appendable(settings)
        check_batch(settings, batch, appended=True)
        starts = []
        for index, (series_id, length) in enumerate(_ids_and_lengths(batch)):
            end, clock, where = self._end(series_id), clock_at(batch.times, index), batch.values.name(index)
            _check_follows(end, clock, where)
            if (total := end.length + length) > limits.RECORDING:
                message = f"{where} would make {quoted(series_id)} {total} points long, of at most {limits.RECORDING}."
                raise Invalid("series_too_long", f"{message} Go on under another id.")
            if isinstance(end.clock, Pace):
                end.clock.check(total, where)
            self._ends[series_id] = _end_of(total, clock if isinstance(clock, Stamps) else end.clock)
            starts.append(end.length)
        return parts.append(batch, starts)

    def still_fit(self, now: Collection) -> bool:
        """Whether no other write has replaced, deleted or grown those recordings since they were seen."""
        return sum(now.each(_count_unchanged, self._stored)) == len(self._stored)


def check_appendable(settings: Settings) -> None:
    if settings.lengths != "any":
        raise Conflict(
            "not_recordings",
            'Only the series of a collection with "lengths": "any" can grow. Here, store the whole series again.',
        )


def append(catalog: Catalog, name: str, batch: Batch, at: int, once: Once | None = None) -> writes.Reply:
    """The batch has one series."""
    assert batch.ids is not None
    seen, series_id = catalog.current(name), batch.ids[0].as_py()
    check_appendable(seen.settings)
    check_batch(seen.settings, batch, appended=True)
    staged = writes.stage(catalog, parts.append(batch, [at]), seen.settings.shards)

    def write(change: Change) -> writes.Reply:
        appends = Appends(change.collection)
        if (length := appends.length(series_id)) != at:
            message = f"at is {at}, but {quoted(series_id)} has {counted(length, 'point')}."
            raise Conflict("append_conflict", f"{message} Send what follows those, at {length}.")
        appends.part(change.collection.settings, batch)
        writes.commit(change, staged, writes.Effect(no_toll(change.collection), Counter()))
        return {"id": series_id, "length": appends.length(series_id)}

    return writes.write_once(catalog, seen, once, write)
