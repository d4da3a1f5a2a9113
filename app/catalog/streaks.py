"""Small upserts in quick succession, each of which is one statement.

A streak begins with a write under the collection's lock. The next ones are decided from the snapshot after that write
and from what the streak has written since, and commit only if nobody else has changed the collection. They leave the
view behind, which later replays them together. A sharded collection has none: its shards must see every revision.
"""

import time
from collections import Counter
from contextlib import suppress

import numpy as np

from app.catalog import parts, planner, writes
from app.catalog.catalog import Catalog
from app.catalog.census import Toll, census_after, census_of
from app.catalog.listed import Listed
from app.catalog.snapshot import Snapshot
from app.catalog.validation import check_batch, check_values
from app.catalog.writes import Effect
from app.errors import Invalid, Unavailable
from app.kernels.ids import texts_of
from app.kernels.jit import Array
from app.storage import arrow, log

_SECONDS = 0.3  # so that the planner hears of the writes before a job that waits for a pause in them starts


class _Streak:
    def __init__(self, base: Snapshot) -> None:
        self.base, self.ends_at = base, time.monotonic() + _SECONDS
        self._record, self._ids, self._labels = base.record, set[str](), Counter[str | None]()
        self._ended = np.empty(0, np.int64)
        self._toll = self._no_toll = Toll.of(base.columns, self._ended)
        # These jobs are under way. One that ends raises the revision, and so ends the streak.
        self._planned = set(planner.due(base.record, census_of(base), base.artifacts))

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

    def commit(self, catalog: Catalog, series: Listed, keys_revision: int) -> Array | None:
        """Which of the series replaced another. None if nothing was stored, because this write needs the lock."""
        columns, file, known = self.base.columns, self._file_of(series), len(self._ids)
        self._ids.update(series.ids)
        if file is None or len(file) > writes.INLINE_BYTES or len(self._ids) < known + len(series.ids):
            return None
        rows = columns.table.find(texts_of(series.ids), columns.alive)
        ended = rows[replaced := rows >= 0]
        effect = Effect(Toll.of(columns, ended) if len(ended) else self._no_toll, Counter(series.labels))
        last, tally = self._record, writes.tally_after(self._record.tally, effect)
        record = log.Record(last.id, last.name, last.settings, last.revision + 1, last.version + 1, last.epoch, tally)
        self._labels.update(effect.labels)
        if len(ended):
            self._ended = np.concatenate([self._ended, ended])
            self._toll = Toll.of(columns, self._ended)
        census = census_after(self.base, self._toll, self._labels)
        if not self._planned.issuperset(planner.due(record, census, self.base.artifacts)):
            return None
        if not log.append_if_unchanged(catalog.database, record, file, keys_revision):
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

    def store_quickly(self, series: Listed, keys_revision: int) -> Array | None:
        """As `store`, but only within a streak, and if the API keys are at this revision. Else None."""
        streak, self._streak = self._streak if self.seconds_left else None, None
        if streak and (replaced := streak.commit(self._catalog, series, keys_revision)) is not None:
            self._streak = streak
            return replaced
        return None

    def store(self, series: Listed) -> Array:
        """Which of the series replaced another."""
        catalog = self._catalog
        write = writes.upserting(catalog, seen := catalog.current(self._name), series.batch())
        with catalog.changing(seen) as change:
            replaced = write(change)
        with suppress(Unavailable):  # the write stands all the same
            now = catalog.if_current(self._name)
            if change.made and isinstance(now, Snapshot) and now.record == change.made[0]:
                self._streak = _Streak(now)
        return replaced
