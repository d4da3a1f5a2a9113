"""Puts the rows of a long table in order, by series and then by time, in linear time where the times are even."""

from typing import NamedTuple

import numpy as np

from app.formats.batch import offsets_of
from app.kernels import pool, simd
from app.kernels.jit import Array, entry, f64, i64, kernel, u64
from app.kernels.memory import read_only

_CROWD = 32  # rows in one bucket, beyond which sorting them by insertion would be slow
_LONGEST = 1 << 16  # rows of a series whose buckets fit in the cache
_RUN = 4096  # rows
_RISING, _UNSORTED = 0, -1


class Groups(NamedTuple):
    """The rows, series after series and each in the order of time."""

    order: Array | None  # None if they are so already
    offsets: Array
    repeat: int | None  # a place in that order whose time is that of the place before

    def rows(self, places: Array) -> Array:
        return places if self.order is None else self.order[places]

    def sorted(self, array: Array) -> Array:
        return array if self.order is None else taken(array, self.order)


@entry
def _take(source: Array, order: Array, out: Array) -> None:
    for at in range(len(order)):
        out[at] = source[u64(order[at])]


@entry
def _count(codes: Array, sizes: Array) -> None:
    for row in range(len(codes)):
        sizes[u64(codes[row])] += 1


@entry
def _deal(codes: Array, first: int, places: Array, order: Array) -> None:
    for row in range(len(codes)):
        if codes.itemsize > 1:  # there are too many places for the processor to foresee
            simd.prefetch(order, i64(places[u64(codes[u64(min(row + 32, len(codes) - 1))])]))
        code = u64(codes[row])
        order[u64(places[code])] = first + row
        places[code] += 1


@entry
def _deal_by_runs(codes: Array, shift: int, first: int, places: Array, order: Array) -> bool:
    """As `_deal`, if the codes lie in long runs that are in `rough_order`. Else do nothing, and say so.

    It takes one range of codes from all the runs before the next, so the places that it writes to stay in the cache.
    """
    starts, runs = np.zeros(len(codes) // _RUN + 2, np.int64), 1
    for row in range(1, len(codes)):
        if codes[u64(row)] >> shift < codes[u64(row - 1)] >> shift:
            if runs + 1 == len(starts):
                return False
            starts[runs], runs = row, runs + 1
    starts[runs] = len(codes)
    cursors = starts.copy()
    for coarse in range(256):
        for run in range(runs):
            row, stop = cursors[run], starts[run + 1]
            while row < stop and codes[u64(row)] >> shift == coarse:
                code = u64(codes[u64(row)])
                order[u64(places[code])] = first + row
                places[code] += 1
                row += 1
            cursors[run] = row
    return True


@kernel
def _bucket_sort(rows: Array, own: Array, buckets: Array, places: Array) -> bool:
    """Fill `places` with the order of `own`. False if the times are too uneven for that."""
    size, low, high = len(rows), own[0], own[0]
    for at in range(size):
        low, high, buckets[at + 1] = min(low, own[at]), max(high, own[at]), 0
    scale = (size - 1) / (f64(high) - f64(low))
    if not 0 < scale < np.inf:
        return False
    buckets[0] = 0
    for at in range(size):
        buckets[u64(i64((f64(own[at]) - f64(low)) * scale + 1.5))] += 1
    for at in range(size):
        if buckets[at + 1] > _CROWD:
            return False
        buckets[at + 1] += buckets[at]
    for at in range(size):
        bucket = u64(i64((f64(own[at]) - f64(low)) * scale + 1.5) - 1)
        places[u64(buckets[bucket])] = at
        buckets[bucket] += 1
    for at in range(1, size):
        place, to = places[at], at
        while to and own[u64(places[u64(to - 1)])] > own[u64(place)]:
            places[u64(to)], to = places[u64(to - 1)], to - 1
        places[u64(to)] = place
    return True


@entry
def _sort_by_time(order: Array, offsets: Array, ticks: Array, own: Array, spare: Array, states: Array) -> None:
    """A series' state is `_RISING`, `_UNSORTED`, or the place of a time that it has twice."""
    buckets, places = spare[0], spare[1]
    for series in range(len(states)):
        rows = order[offsets[series] : offsets[series + 1]]
        states[series], rising = _UNSORTED, True
        if len(rows) > len(own):
            continue
        for at in range(len(rows)):
            own[at] = ticks[u64(rows[at])]
        for at in range(1, len(rows)):
            rising &= own[u64(at)] > own[u64(at - 1)]
        if rising:
            states[series] = _RISING
        elif _bucket_sort(rows, own, buckets, places):
            states[series] = _RISING
            for at in range(len(rows) - 1, 0, -1):
                if own[u64(places[u64(at)])] == own[u64(places[u64(at - 1)])]:
                    states[series] = offsets[series] + at
            for at in range(len(rows)):
                buckets[at] = rows[u64(places[at])]
            for at in range(len(rows)):
                rows[at] = buckets[at]


def _are_sorted(codes: Array) -> bool:
    return all((some[1:] >= some[:-1]).all() for some in (codes[:4096], codes))


def _rough_shift(top: int) -> int:
    return max(0, top.bit_length() - 8)


def coarse(codes: Array) -> Array | None:
    """The first eight bits of each code. None if the codes are in order."""
    return None if _are_sorted(codes) else (codes >> _rough_shift(int(codes.max()))).astype(np.uint8)


def rough_order(coarse_codes: Array) -> Array:
    """A stable one."""
    sizes, order = np.zeros(256, np.int32), np.empty(len(coarse_codes), np.int32)
    _count(coarse_codes, sizes)
    _deal(coarse_codes, 0, offsets_of(sizes).astype(np.int32), order)
    return order


def taken(array: Array, order: Array, out: Array | None = None) -> Array:
    """As `array[order]`. NumPy would first widen the order to 64 bits."""
    out = np.empty((len(order), *array.shape[1:]), array.dtype) if out is None else out
    if array.itemsize not in (4, 8) or array.size != len(array):
        return array.take(order, 0, out, "clip")  # which needs no buffer
    bits = np.int32 if array.itemsize == 4 else np.int64
    _take(read_only(array.reshape(-1).view(bits), bits), read_only(order, np.int32), out.reshape(-1).view(bits))
    return out


def _by_code(codes: Array) -> tuple[Array, Array]:
    """A counting sort, of which each thread does one stretch of the rows. Returns the order, and each code's count."""
    step = -(-len(codes) // min(4, pool.threads()))
    sizes = np.zeros((-(-len(codes) // step), int(codes.max()) + 1), np.int32)
    pool.spread(lambda rows: _count(codes[rows], sizes[rows.start // step]), len(codes), step)
    totals, order = sizes.sum(axis=0), np.empty(len(codes), np.int32)
    places = (offsets_of(totals)[:-1] + sizes.cumsum(axis=0) - sizes).astype(np.int32)

    def deal(rows: slice) -> None:
        own = places[rows.start // step]
        if not _deal_by_runs(codes[rows], _rough_shift(len(totals) - 1), rows.start, own, order):
            _deal(codes[rows], rows.start, own, order)

    pool.spread(deal, len(codes), step)
    return order, totals


def _by_time(order: Array, offsets: Array, ticks: Array) -> int | None:
    """Sort each series' part of `order`. Returns the first place of a time that a series has twice."""
    states = np.empty(len(offsets) - 1, np.int64)

    def sort(some: slice) -> None:
        own, spare = np.empty(_LONGEST, ticks.dtype), np.empty((2, _LONGEST + 1), np.int32)
        _sort_by_time(order, offsets[some.start : some.stop + 1], ticks, own, spare, states[some])
        for series in (some.start + np.flatnonzero(states[some] == _UNSORTED)).tolist():
            rows = order[offsets[series] : offsets[series + 1]]
            places = (own := ticks.take(rows)).argsort(kind="stable")
            rows[:], own = rows.take(places), own.take(places)
            same = own[1:] == own[:-1]
            states[series] = offsets[series] + same.argmax() + 1 if same.any() else _RISING

    pool.spread(sort, len(states), pool.share(len(states), 1 << 16))
    return int(states[states != _RISING][0]) if states.any() else None


def _rise(ticks: Array, offsets: Array) -> bool:
    rising = ticks[1:] > ticks[:-1]
    rising[offsets[1:-1] - 1] = True
    return bool(rising.all())


def grouped(codes: Array, ticks: Array | None) -> Groups:
    """Series come in the order of their codes. Rows with the same time, or with none, keep their order."""
    codes, order = read_only(codes, np.int32), None
    if _are_sorted(codes):
        sizes = np.diff(np.searchsorted(codes, np.arange(codes[-1] + 2, dtype=codes.dtype)))
    else:
        order, sizes = _by_code(codes)
    offsets = offsets_of(sizes[sizes > 0])
    if ticks is None or (order is None and _rise(ticks, offsets)):
        return Groups(order, offsets, None)
    order = np.arange(len(codes), dtype=np.int32) if order is None else order
    ticks = read_only(ticks, np.int64 if np.can_cast(ticks.dtype, np.int64) else np.float64)
    return Groups(order, offsets, _by_time(order, offsets, ticks))
