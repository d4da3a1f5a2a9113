"""Small upserts in quick succession, each of which is one statement.

A streak begins with a write under the collection's lock. The next ones are decided from the snapshot after that write
and from what the streak has written since, and commit only if nobody else has changed the collection. They leave the
view behind, which later replays them together.
"""

import time
from collections import Counter
from contextlib import suppress

import numpy as np

from app.catalog import parts, planner, writes
from app.catalog.catalog import Catalog
from app.catalog.listed import Listed
from app.catalog.validation import check_batch, check_values
from app.catalog.view import Snapshot
from app.catalog.writes import Effect
from app.errors import Invalid, Unavailable
from app.kernels.ids import texts_of
from app.kernels.jit import Array
from app.storage import arrow, log

_SECONDS = 0.3  # so that the planner hears of the writes before a job that waits for a pause in them starts


class _Streak:
    def __init__(self, base: Snapshot) -> None:
        self.base, self.ends_at = base, time.monotonic() + _SECONDS
        self._record, self._ids, self._effect = base.record, set[str](), Effect.none()
        # These jobs are under way. One that ends raises the revision, and so ends the streak.
        self._planned = set(planner.due(base.record, writes.census(base.columns), base.artifacts))

    def _file_of(self, series: Listed) -> bytes | None:
        """None for what these settings refuse, since they may be those of a collection that is gone."""
        try:
            if series.times is None:
                check_values(self.base.settings, series.values)
                return series.to_bytes()
            check_batch(self.base.settings, batch := series.batch())
            return arrow.to_bytes(parts.upsert(batch))
        except Invalid:
            return None

    def commit(self, catalog: Catalog, series: Listed) -> Array | None:
        """Which of the series replaced another. None if nothing was stored, because this write needs the lock."""
        columns, file, known = self.base.columns, self._file_of(series), len(self._ids)
        self._ids.update(series.ids)
        if file is None or len(file) > writes.INLINE_BYTES or len(self._ids) < known + len(series.ids):
            return None
        rows = columns.table.find(texts_of(series.ids), columns.alive)
        effect = Effect(rows[replaced := rows >= 0], Counter(series.labels))
        last, tally = self._record, writes.tally_after(self._record.tally, columns, effect)
        record = log.Record(last.id, last.name, last.settings, last.revision + 1, last.version + 1, last.epoch, tally)
        self._effect.labels.update(effect.labels)
        if len(effect.ended):
            self._effect = Effect(np.concatenate([self._effect.ended, effect.ended]), self._effect.labels)
        if not self._planned.issuperset(planner.due(record, writes.census(columns, self._effect), self.base.artifacts)):
            return None
        if not log.append_if_unchanged(catalog.database, record, file):
            return None
        self._record = record
        return replaced


class Upserter:
    """For one thread, and one collection."""

    def __init__(self, catalog: Catalog, name: str) -> None:
        self._catalog, self._name = catalog, name
        self._streak: _Streak | None = None

    @property
    def seconds_left(self) -> float:
        """For which the next write could be a quick one."""
        return max(0.0, self._streak.ends_at - time.monotonic()) if self._streak else 0.0

    def store(self, series: Listed) -> Array:
        """Which of the series replaced another."""
        catalog, streak = self._catalog, self._streak if self.seconds_left else None
        self._streak = None
        if streak and (replaced := streak.commit(catalog, series)) is not None:
            self._streak = streak
            return replaced
        write = writes.upserting(catalog, seen := catalog.current(self._name), series.batch())
        with catalog.changing(seen) as change:
            replaced = write(change)
        with suppress(Unavailable):  # the write stands all the same
            if change.made and (now := catalog.if_current(self._name)) and now.record == change.made[0]:
                self._streak = _Streak(now)
        return replaced
