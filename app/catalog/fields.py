"""Metadata as a column for each key, so that a filter is a few passes over narrow arrays."""

import threading
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import orjson

from app.catalog.table import Columns
from app.kernels.jit import Array
from app.kernels.memory import Growing

Typed = tuple[str, Any]  # a value with its kind, so that true is not 1

MISSING: Typed = ("missing", None)
_KINDS = {bool: "boolean", int: "number", float: "number", str: "text", type(None): "null"}
_EAGER_KEYS, _MOST_KEYS = 16, 64  # keys that get a column before they are asked about, and at all
_STEP = 4096  # documents parsed at a time


def typed(value: Any) -> Typed:
    return (_KINDS[type(value)], value) if type(value) in _KINDS else ("structure", orjson.dumps(value))


class Field(NamedTuple):
    """A row has a number, a code, or neither. Integers that a float cannot hold have codes, and so stay exact."""

    numbers: Array | None  # NaN where a row has none; None if no row has
    rounded: Array | None  # the numbers as float32, which settles most comparisons with half the reading
    codes: Array | None  # 0 where a row has none; None if no row has
    known: dict[Typed, int]  # it may go on past the codes of these rows
    kinds: frozenset[str]  # of the values that have codes

    def first(self, count: int) -> "Field":
        numbers, rounded, codes = (None if column is None else column[:count] for column in self[:3])
        return Field(numbers, rounded, codes, self.known, self.kinds)


class _Narrow:
    """A growing column in the first of some types that holds its values. It takes no room while all are blank."""

    def __init__(self, blank: float, *dtypes: Any) -> None:
        self._blank, self._dtypes = blank, dtypes
        self.column: Growing | None = None

    def put(self, rows: Array, values: Array, count: int) -> Array | None:
        """Grow to `count` rows, and give the rows, which rise, these values. Returns the column."""
        if self.column is None and np.array_equal(values, np.full(len(values), self._blank), equal_nan=True):
            return None
        with np.errstate(over="ignore"):
            fits = next(kind for kind in self._dtypes if np.array_equal(values.astype(kind), values, equal_nan=True))
        if self.column is None or np.dtype(fits).itemsize > self.column.array.itemsize:
            wider = Growing(fits)
            wider.extend(values[:0] if self.column is None else self.column.array)
            self.column = wider
        size = len(self.column)
        if len(rows) and rows[0] < size:
            self.column.assign(rows[rows < size], values[rows < size])
        more = np.full(count - size, self._blank)
        more[rows[rows >= size] - size] = values[rows >= size]
        self.column.extend(more)
        return self.column.array


class _Key:
    def __init__(self) -> None:
        self._numbers, self._rounded = _Narrow(np.nan, np.float32, np.float64), _Narrow(np.nan, np.float32)
        self._codes = _Narrow(0, np.uint8, np.uint16, np.uint32)
        self._known = {MISSING: 0}
        self._kinds: set[str] = set()

    def _code(self, value: Any) -> int:
        self._kinds.add((entry := typed(value))[0])
        return self._known.setdefault(entry, len(self._known))

    def read(self, documents: list[dict[str, Any]], key: str) -> Array:
        """Each document's number and code."""
        pairs = [
            (np.nan, 0)
            if (value := document.get(key, MISSING)) is MISSING
            else (value, 0)
            if type(value) is float or (type(value) is int and abs(value) <= 2**53)
            else (np.nan, self._code(value))
            for document in documents
        ]
        return np.array(pairs, np.float64).reshape(-1, 2)

    def put(self, rows: Array, pairs: Array, count: int) -> Field:
        numbers = rounded = self._numbers.put(rows, pairs[:, 0], count)
        if numbers is not None and numbers.dtype == np.float64:
            new = rows if self._rounded.column else np.arange(count)
            with np.errstate(over="ignore"):
                rounded = self._rounded.put(new, numbers[new].astype(np.float32), count)
        return Field(numbers, rounded, self._codes.put(rows, pairs[:, 1], count), self._known, frozenset(self._kinds))


def _extend(columns: Columns, rows: Array, keys: dict[str, _Key], *, discover: bool) -> dict[str, Field]:
    """Give the keys' columns what these rows hold. With `discover`, other keys that turn up join `keys`."""
    documents, which = np.unique(columns.metadata[rows], return_inverse=True)
    tables: dict[str, Array] = defaultdict(lambda: np.tile([np.nan, 0], (len(documents), 1)))
    for start in range(0, len(documents), _STEP):
        parsed = orjson.loads(b"[%s]" % b",".join(map(columns.documents.at, documents[start : start + _STEP].tolist())))
        for key in sorted(set().union(*parsed) - keys.keys())[: max(0, _EAGER_KEYS - len(keys))] if discover else ():
            keys[key] = _Key()
        for key, column in keys.items():
            tables[key][start : start + _STEP] = column.read(parsed, key)
    return {key: column.put(rows, tables[key][which], len(columns.alive)) for key, column in keys.items()}


class Fields:
    """The columns follow the newest rows that they have been asked about."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: dict[str, _Key] = {}
        self._newest: tuple[Columns | None, dict[str, Field]] = None, {}

    def catch_up(self, columns: Columns) -> bool:
        """False if the rows are older than those that the columns have reached."""
        with self._lock:
            return self._catch_up(columns)

    def _catch_up(self, columns: Columns) -> bool:
        old = self._newest[0]
        if old is columns:
            return True
        if old and (len(columns.alive) < len(old.alive) or len(columns.documents.offsets) < len(old.documents.offsets)):
            return False
        done = len(old.alive) if old else 0
        rows = done + np.flatnonzero(columns.metadata[done:])
        if old and not np.may_share_memory(old.metadata, columns.metadata):  # a patch, unlike an upsert, copies them
            rows = np.concatenate([np.flatnonzero(old.metadata != columns.metadata[:done]), rows])
        # Once a key has been passed over, older rows may hold it, so discovery ends there for good.
        self._newest = columns, _extend(columns, rows, self._keys, discover=len(self._keys) < _EAGER_KEYS)
        return True

    def at_hand(self, columns: Columns, key: str) -> Field | None:
        """The key's column, if nothing has to be parsed for it."""
        newest, fields = self._newest
        return fields.get(key) if newest is columns else None

    def of(self, columns: Columns, key: str) -> Field:
        if ready := self.at_hand(columns, key):
            return ready
        with self._lock:
            current, count = self._catch_up(columns), len(columns.alive)
            newest, fields = self._newest
            # Writes overtake a search all the time. Were it to parse every row for that, those behind it would have to.
            if current or (newest and np.array_equal(newest.metadata[:count], columns.metadata)):
                if key in self._keys:
                    return fields[key].first(count)
                if len(self._keys) < _EAGER_KEYS:
                    return Field(None, None, None, {}, frozenset())
            late = {key: _Key()}
            field = _extend(columns, np.flatnonzero(columns.metadata), late, discover=False)
            if current and len(self._keys) < _MOST_KEYS:
                self._keys |= late
                self._newest = columns, self._newest[1] | field
            return field[key]

    def groups(self, columns: Columns, key: str, rows: Array) -> Array:
        """A number for each row, the same where they have the same value. A row without the key stands alone."""
        field, groups = self.of(columns, key), rows.copy()
        if field.codes is not None:
            groups = np.where(field.codes[rows] > 0, -2 * field.codes[rows].astype(np.int64), groups)
        if field.numbers is not None:
            numbers = field.numbers[rows]
            groups = np.where(np.isnan(numbers), groups, -1 - 2 * np.unique(numbers, return_inverse=True)[1])
        return groups
