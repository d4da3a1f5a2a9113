"""The matches: windows in the order of distance and then position, but for any that is close to an earlier match."""

from typing import Any

import numpy as np

from app.kernels.jit import Array, entry, inlined, kernel
from app.measures.lanes import LANES
from app.measures.subsequences.chunk import fill
from app.measures.subsequences.pattern import Pattern
from app.measures.subsequences.scan import MEASURED, Open, Scratch, empty_open, measure, sift
from app.measures.subsequences.source import OFFSET_BITS, OFFSETS, Source


@kernel
def _slot(taken: Array, position: int, apart: int) -> int:
    """Where the position belongs among the sorted ones that are taken, or -1 if it is less than `apart` from one."""
    low, high = 0, len(taken)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if taken[middle] <= position - apart else (low, middle)
    return -1 if low < len(taken) and taken[low] < position + apart else low


@kernel
def _take(taken: Array, count: int, position: int, apart: int) -> bool:
    slot = _slot(taken[:count], position, apart)
    if slot >= 0:
        for later in range(count, slot, -1):
            taken[later] = taken[later - 1]
        taken[slot] = position
    return slot >= 0


@entry
def _last_of_spaced(positions: Array, apart: int, taken: Array) -> int:
    count = 0
    for index in range(len(positions)):
        count += _take(taken, count, positions[index], apart)
        if count == len(taken):
            return index
    return -1


def bound_on_last(packs: Open, k: int, exclusion: int) -> float:
    """A distance within which there are `k` matches.

    Take k windows so far apart that no match excludes two of them. Until k matches are chosen, one of them is left.
    """
    order = np.argsort(packs.uppers)
    last = _last_of_spaced(packs.positions[order], 2 * exclusion - 1, np.empty(k, np.int64))
    return float(packs.uppers[order[last]]) if last >= 0 else np.inf


@inlined
def _before(distance: float, position: int, other: float, other_position: int) -> bool:
    return distance < other or (distance == other and position < other_position)


@kernel
def _replace_top(heap: tuple[Array, Array, Array], distance: float, position: int, exact: bool) -> None:
    (distances, positions, exacts), slot = heap, 0
    while 2 * slot + 1 < len(distances):
        child = 2 * slot + 1
        other = min(child + 1, len(distances) - 1)
        child += _before(distances[other], positions[other], distances[child], positions[child])
        if not _before(distances[child], positions[child], distance, position):
            break
        distances[slot], positions[slot], exacts[slot] = distances[child], positions[child], exacts[child]
        slot = child
    distances[slot], positions[slot], exacts[slot] = distance, position, exact


@kernel
def _best_of_pack(
    source: Source, pattern: Pattern, first: int, free: int, within: float, scratch: Scratch, spare: Open
) -> tuple[float, int]:
    """The distance and lane of the nearest window among the `free` lanes."""
    count = min(LANES, source.lengths[first >> OFFSET_BITS] - pattern.shape.length + 1 - (first & OFFSETS))
    fill(source, pattern, first, count, scratch.chunk)
    for lane in range(count):
        if not free >> lane & 1:
            scratch.chunk.errors[lane] = np.nan
    best, best_lane, lowers, uppers = np.inf, 0, scratch.bounds[0], scratch.bounds[1]
    estimated: Any = np.bool_(False)  # for a literal, numba would compile `sift` once more
    for _ in range(count * sift(source, pattern, (first, count), within, estimated, scratch, spare)):
        lane = 0
        for other in range(count):
            lane = other if lowers[other] < lowers[lane] else lane
        if not _before(lowers[lane], lane, best, best_lane):
            break
        distance = lowers[lane] if lowers[lane] == uppers[lane] else measure(source, pattern, first + lane, scratch)
        if _before(distance, lane, best, best_lane):
            best, best_lane = distance, lane
        lowers[lane] = np.inf
    return best, best_lane


@entry
def _choose(
    source: Source,
    pattern: Pattern,
    heap: tuple[Array, Array, Array],
    ranked: Array,
    terms: tuple[float, int, int],
    scratch: Scratch,
    spare: Open,
    out: tuple[Array, Array, Array],
) -> int:
    (within, exclusion, most), (distances, positions, taken), count = terms, out, 0
    while count < len(taken) and heap[0][0] <= min(within, 1e300) and scratch.counts[MEASURED] <= most:
        distance, position = heap[0][0], heap[1][0]
        first = position - position % LANES
        stored = (ranked[position >> OFFSET_BITS] << OFFSET_BITS) + (first & OFFSETS)
        if heap[2][0] and _take(taken, count, position, exclusion):
            distances[count], positions[count] = distance, stored + position % LANES
            count += 1
            heap[2][0] = False
            continue
        free, distance, lane = 0, np.inf, 0
        for other in range(LANES):
            free |= (_slot(taken[:count], first + other, exclusion) >= 0) << other
        if free:
            distance, lane = _best_of_pack(source, pattern, stored, free, within, scratch, spare)
        _replace_top(heap, distance, first + lane, True)
    return count


def choose(
    source: Source,
    pattern: Pattern,
    packs: Open,
    ranked: Array,
    k: int,
    terms: tuple[float, int, int],
    scratch: Scratch,
) -> tuple[Array, Array]:
    """The matches' distances and positions. `ranked` lists the packs' series, in the order that settles ties.

    The terms are the greatest distance, the exclusion, and how many windows to measure before giving up.
    A heap holds each pack under its bound until it comes to the top, and then under its best window that is still free.
    """
    sorter = np.argsort(ranked)
    ranks = sorter[np.searchsorted(ranked, packs.positions >> OFFSET_BITS, sorter=sorter)]
    firsts = (ranks << OFFSET_BITS) + (packs.positions & OFFSETS) // LANES * LANES
    order = np.lexsort((firsts, packs.lowers))
    heap = packs.lowers[order], firsts[order], np.zeros(len(order), np.bool_)
    out = np.empty(k), np.empty(k, np.int64), np.empty(k, np.int64)
    count = _choose(source, pattern, heap, ranked, terms, scratch, empty_open(1), out) if len(order) else 0
    return out[0][:count], out[1][:count]
