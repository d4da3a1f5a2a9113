"""A collection, or one shard of it, at one revision: its rows, and all that has been derived from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from app.catalog import filters, parts
from app.catalog.collection import Collection, P, T, Work
from app.catalog.derived import CLASSIFIER, DICTIONARIES, INDEX, Derived
from app.catalog.fields import Fields
from app.catalog.planner import INDEX_FROM
from app.catalog.sharing import WHOLE, Share
from app.catalog.table import Columns
from app.errors import NotFound, Unavailable, quoted
from app.index.index import Index
from app.index.sieve import Sieve, Within, marked
from app.kernels.jit import Array
from app.kernels.rows import Rows
from app.measures.base import Measure
from app.measures.caches import Caches
from app.measures.corpus import Corpus
from app.measures.dcs import Dcs
from app.measures.learned import Learned
from app.storage.log import Artifact

_SMALL = 1 << 20  # values, which take a millisecond or two to prepare
_COPIED_AHEAD = 1 << 26  # the most values whose float32 copy is made before a scan asks for it


def no_series(collection: Collection, series_id: str) -> NotFound:
    message = f"There is no series {quoted(series_id)} in collection {quoted(collection.record.name)}."
    return NotFound("series_not_found", message)


@dataclass(frozen=True)
class Snapshot(Collection):
    """It never changes, and a request uses one throughout."""

    columns: Columns
    derived: dict[str, Derived]
    caches: Caches
    fields: Fields
    share: Share = WHOLE
    mixed: filters.Mixed = frozenset()

    @property
    def count(self) -> int:
        return self.columns.count

    @property
    def labelled_count(self) -> int:
        return self.columns.labelled_count

    def each(self, work: Work[P, T], *args: P.args, **options: P.kwargs) -> list[T]:
        return [work(self, *args, **options)]

    def owner(self, series_id: str, work: Work[P, T], *args: P.args, **options: P.kwargs) -> T:
        return work(self, *args, **options)

    def dealt(self, work: Work[[Any], T], ids: pa.Array, items: Any) -> list[tuple[Any, T]]:
        return [(slice(None), work(self, items))]

    def streams(self, work: Work[P, Iterator[T]], *args: P.args, **options: P.kwargs) -> list[Iterator[T]]:
        return [work(self, *args, **options)]

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(Rows(self.shape, self.columns.places, *self.columns.ids), self.caches)

    @cached_property
    def artifacts(self) -> dict[str, Artifact]:
        return {kind: derived.artifact for kind, derived in self.derived.items()}

    @property
    def _values(self) -> int:
        return len(self.corpus) * self.corpus.shape.width

    @property
    def is_large(self) -> bool:
        return self.settings.lengths == "any" or self._values > _SMALL

    def warm(self) -> None:
        self.fields.catch_up(self.columns)
        for kind, derived in self.derived.items():
            if kind != DICTIONARIES or not self.is_large:  # beside a DCS search of so many, loading them is nothing
                derived.load(self.columns, self.corpus)
        if index := self.index():
            index.tail.covering(self.corpus.rows)
            index.summary(np.zeros((1, self.corpus.shape.width), np.float32))
        elif self.settings.lengths != "any" and self.count < INDEX_FROM and _SMALL < self._values <= _COPIED_AHEAD:
            self.corpus.dense()  # a few long series, which get no index
        if learned := self.learned():
            learned.points(self.corpus)

    def is_warm(self, spec: filters.Filter | None) -> bool:
        """Whether a Euclidean search would find its index loaded and up to date, or has little to scan or filter."""
        if spec and not filters.is_light(self.columns, self.fields, spec):
            return False
        if INDEX not in self.derived:
            return not self.is_large
        index = self.index() if self.derived[INDEX].at_hand else None
        return index is not None and index.tail.is_current(self.corpus.rows)

    def _attached(self, kind: str) -> Any:
        return self.derived[kind].get(self.columns, self.corpus) if kind in self.derived else None

    def index(self) -> Index | None:
        return self._attached(INDEX)  # type: ignore[no-any-return]

    def learned(self) -> Learned | None:
        return self._attached(CLASSIFIER)  # type: ignore[no-any-return]

    def attached(self, measure: Measure) -> Measure:
        if measure.name == Dcs.name:
            self._attached(DICTIONARIES)
        if measure.name != Learned.name:
            return measure
        if learned := self.learned():
            return learned
        message = "The learned measure's model cannot be read, and is fitted again if it is damaged."
        raise Unavailable("rebuilding", f"{message} Try again shortly, or name another measure.")

    def sieve(self, spec: filters.Filter | None, *, labelled: bool = False, but: int = -1) -> Sieve:
        """`but` is a row to leave out."""
        columns = self.columns
        clauses = filters.clauses_of(columns, self.fields, spec, self.mixed) if spec else []
        if labelled and columns.labelled_count < columns.count:
            clauses.append([marked(columns.labelled)])
        if but >= 0:
            clauses.append([Within(None, but, but, negated=True)])
        return Sieve(columns.alive, tuple(clauses))

    def matching(self, spec: filters.Filter | None, *, labelled: bool = False) -> Array:
        return self.sieve(spec, labelled=labelled).mask()

    def rows_of(self, ids: pa.Array) -> Array:
        rows = self.columns.find(ids)
        if (rows < 0).any():
            raise no_series(self, ids[int(rows.argmin())].as_py())
        return rows

    def row_of(self, series_id: str) -> int:
        return int(self.rows_of(parts.strings([series_id]))[0])

    def groups(self, rows: Array) -> Array:
        """A number for each row's `group_by` group. A series without the key is a group by itself."""
        if self.settings.group_by is None:
            return rows
        return self.fields.groups(self.columns, self.settings.group_by, rows)

    def has_two_groups(self, rows: Array) -> bool:
        groups = self.groups(rows)
        return bool((groups != groups[:1]).any())
