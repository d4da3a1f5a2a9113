"""Which rows a search may return, as tests on columns.

A search of the index asks about the few hundred rows that it meets, so a wide filter costs no pass over the others.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from app.kernels.jit import Array, entry, f32, i64, inlined, kernel, u64
from app.kernels.simd import array_at, count_bits, load, lowest_bit, prefetch

_ROW_NUMBERS, _FLOATS = 0, -1  # kinds of column; any other holds codes of so many bytes
_PACKED = np.dtype(
    [(name, np.int64) for name in ("kind", "column", "exact", "negated", "last")] + [("low", "f8"), ("high", "f8")]
)
NO_TESTS = np.empty(0, _PACKED)
_STRETCH = 64  # words of 64 rows, whose columns stay in cache from one test to the next
_AHEAD = 2048  # rows
_SAMPLE, _GOLDEN = 128, (math.sqrt(5) - 1) / 2  # steps of this share of the rows keep time with no pattern in them


class Within(NamedTuple):
    """A test of whether a row's value is from `low` to `high`. NaN is not."""

    column: Array | None  # float32, or codes that are not negative; None for the row's own number
    low: float
    high: float
    exact: Array | None = None  # float64, which the column rounds. Rounding can only make a tie of an order
    negated: bool = False


Clause = list[Within]  # a row passes it if it passes any of its tests


def marked(mask: Array) -> Within:
    return Within(mask, 1, 1)


def _packed(test: Within, count: int, *, last: bool) -> tuple[Any, ...]:
    column, low, high, exact, negated = test
    assert all(held is None or (len(held) >= count and held.flags.c_contiguous) for held in (column, exact))
    kind = _ROW_NUMBERS if column is None else _FLOATS if column.dtype.kind == "f" else column.itemsize
    return kind, *(0 if held is None else held.ctypes.data for held in (column, exact)), negated, last, low, high


class Sieve(NamedTuple):
    """The live rows that pass every clause."""

    alive: Array
    clauses: tuple[Clause, ...] = ()

    def tests(self) -> Array:
        """For kernels, which may use them only while this sieve keeps their columns from being freed."""
        packed = [
            _packed(test, len(self.alive), last=at >= len(clause))
            for clause in self.clauses
            for at, test in enumerate(clause or [Within(None, -1, -1)], 1)
        ]
        return np.array(packed, _PACKED)

    def mask(self) -> Array:
        if not self.clauses:
            return self.alive
        words = _sweep(self.tests(), len(self.alive))
        mask = np.unpackbits(words.view(np.uint8), count=len(self.alive), bitorder="little").view(np.bool_)
        return np.logical_and(mask, self.alive, out=mask)


@inlined
def _codes_within(codes: Array, lanes: int, low: float, high: float) -> int:
    """Vectors compare as signed, so the range is turned to start at the least signed value."""
    half = 1 << 8 * codes.itemsize - 1
    least, most = i64(max(low, 0)), i64(min(high, 2 * half - 1))
    return load(codes, 0, lanes) - (least + half) <= most - least - half if least <= most else 0


@inlined
def _floats_within(rounded: Array, exact: int, first: int, lanes: int, low: float, high: float) -> int:
    for lane in range(0, lanes - 1, 16):  # the processor's own look-ahead stops at each page's end
        prefetch(rounded, _AHEAD + lane)
    values, near_low, near_high = load(rounded, 0, lanes), f32(low), f32(high)
    above, below, from_low, to_high = near_low < values, values < near_high, near_low <= values, values <= near_high
    if exact and from_low & to_high != above & below:
        numbers = load(array_at(exact + 8 * first, lanes, np.float64), 0, lanes)
        return (low <= numbers) & (numbers <= high)  # type: ignore[no-any-return]
    return (from_low if low <= near_low else above) & (to_high if near_high <= high else below)  # type: ignore[no-any-return]


@inlined
def _unpacked(test: Any) -> tuple[Any, ...]:
    return test.kind, test.column, test.exact, test.negated, test.low, test.high


@inlined
def _passing(test: tuple[Any, ...], first: int, lanes: int) -> int:
    """A bit for each of so many rows. Those above them mean nothing."""
    kind, column, exact, negated, low, high = test
    if kind == _FLOATS:
        bits = _floats_within(array_at(column + 4 * first, lanes, np.float32), exact, first, lanes, low, high)
    elif kind == 1:
        bits = _codes_within(array_at(column + first, lanes, np.uint8), lanes, low, high)
    elif kind == 2:
        bits = _codes_within(array_at(column + 2 * first, lanes, np.uint16), lanes, low, high)
    elif kind == 4:
        bits = _codes_within(array_at(column + 4 * first, lanes, np.uint32), lanes, low, high)
    else:
        bits = 0
        for lane in range(i64(max(low - first, 0)), i64(min(high - first + 1, lanes))):
            bits |= 1 << lane
    return bits ^ -negated  # type: ignore[no-any-return]


@kernel
def passes(tests: Array, row: int) -> bool:
    bits = 0
    for test in tests:
        bits |= _passing(_unpacked(test), row, 1)
        if test.last:
            if not bits & 1:
                return False
            bits = 0
    return True


@entry
def _sweep(tests: Array, count: int) -> Array:
    """A bit for each row."""
    words, clause, whole = np.full(count // 64 + 1, -1), np.zeros(_STRETCH, np.int64), count // 64
    for start in range(0, whole, _STRETCH):
        own = words[start : min(start + _STRETCH, whole)]
        for test in tests:
            unpacked = _unpacked(test)
            for at in range(len(own)):
                clause[at] |= _passing(unpacked, 64 * (start + at), 64)
            for at in range(len(own) if test.last else 0):
                own[at], clause[at] = own[at] & clause[at], 0
    words[whole] = 0
    for row in range(64 * whole, count):
        words[whole] |= i64(passes(tests, row)) << row % 64
    return words


@entry
def if_few(tests: Array, count: int, share: float) -> Array | None:
    """The rows that pass, if they are at most this share. A sample that shows far more spares the pass over all."""
    sampled = 0
    for step in range(min(_SAMPLE, count)):
        sampled += passes(tests, i64(step * _GOLDEN % 1 * count))
        if sampled > 2 * share * _SAMPLE:
            return None
    words, found = _sweep(tests, count), 0
    for word in words:
        found += count_bits(word)
    if found > share * count:
        return None
    rows, end = np.empty(found + 3, np.int64), 0
    for at, word in enumerate(words):
        slot, end = end, end + count_bits(word)
        for _ in range(3):  # whether they are there or not, since a branch on that would be mispredicted
            rows[u64(slot)], slot, word = 64 * at + lowest_bit(word), slot + 1, word & (word - 1)
        while word:
            rows[u64(slot)], slot, word = 64 * at + lowest_bit(word), slot + 1, word & (word - 1)
    return rows[:found]
