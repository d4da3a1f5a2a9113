"""The series to search, as kernels see them. A window's position is its series' index and its offset, in one int64."""

from typing import NamedTuple

import numpy as np

from app.kernels import shortlist
from app.kernels.jit import Array, entry, kernel
from app.kernels.simd import array_at

OFFSET_BITS = 32  # far more than an offset and an exclusion need, so windows of two series are never close
OFFSETS = (1 << OFFSET_BITS) - 1
TICKS = -1  # the timestamps, as a channel

_RUN, _RUNS = 16, 16  # the steps that are sampled: runs of them, so that a weekly pattern cannot fool the sample
_GAP = 1.5  # usual steps


class Source(NamedTuple):
    """The owner of the pieces keeps their memory alive."""

    pieces: Array  # int64 (pieces, 4): a place as in `Rows`, the address of the ticks or 0, and the first offset
    firsts: Array  # int64 (series + 1): each series' first piece
    lengths: Array  # int64 (series)
    longest_steps: Array  # float64 (series): any longer step between ticks is a gap; infinite if there can be none


@kernel
def read(source: Source, position: int, channel: int, out: Array) -> None:
    series, start = position >> OFFSET_BITS, position & OFFSETS
    piece, beyond = source.firsts[series], source.firsts[series + 1]
    while beyond - piece > 1:
        middle = (piece + beyond) >> 1
        piece, beyond = (middle, beyond) if source.pieces[middle, 3] <= start else (piece, middle)
    done = 0
    while done < len(out):
        address, size, skip = source.pieces[piece, 0], source.pieces[piece, 1], start + done - source.pieces[piece, 3]
        target = out[done : done + abs(size) - skip]
        if channel == TICKS or size > 0:
            address = source.pieces[piece, 2] if channel == TICKS else address + 8 * channel * size
            doubles = array_at(address + 8 * skip, len(target), np.float64)
            for i in range(len(target)):
                target[i] = doubles[i]
        else:
            singles = array_at(address + 4 * (skip - channel * size), len(target), np.float32)
            for i in range(len(target)):
                target[i] = singles[i]
        done, piece = done + len(target), piece + 1


@entry
def _find_longest_steps(source: Source, wanted: Array, ticks: Array, steps: Array, bits: Array) -> None:
    for series in wanted:
        total, count, even = source.lengths[series] - 1, 0, True
        for run in range(_RUNS):
            start = total * run // _RUNS
            size = min(_RUN, total * (run + 1) // _RUNS - start)
            read(source, (series << OFFSET_BITS) + start, TICKS, ticks[: size + 1])
            for i in range(size):
                steps[count] = ticks[i + 1] - ticks[i]
                even &= steps[count] == steps[0]
                count += 1
        if not even:
            shortlist.sort(bits[:count])  # positive floats order as their bits do
        source.longest_steps[series] = _GAP * steps[(count - 1) // 2] if count else np.inf


def find_longest_steps(source: Source, wanted: Array) -> None:
    """For these series, which have ticks: a step is a gap if it is half as long again as their median step."""
    steps = np.empty(_RUN * _RUNS)
    _find_longest_steps(source, wanted, np.empty(_RUN + 1), steps, steps.view(np.int64))
