"""The segments of a long series' dictionary, filed so that a phrase is compared with few of them while it is built.

Values fall in cells a little over 2 epsilon wide, so a point can match only in two. A segment is filed under the cells
of its first 2, 4 and 8 points; under `mean`, which binds no other, of its first alone. Buckets are slots of a hash
table without keys, since a clash only adds segments to try. Each is a chain of blocks, with a segment in each lane.
"""

import math
from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, i64, inlined, kernel
from app.kernels.rows import PAD
from app.kernels.simd import count_bits, load, lowest_bit
from app.measures.dcs_match import Rule, match_length

_DEEPEST = 8
_COPIED = 16  # points of a segment that a block holds
_LOOKUP = 48  # segments that take as long to test as a bucket takes to find


class Buckets(NamedTuple):
    sizes: Array  # int32 (slots)
    newest: Array  # int32 (slots): the one block that need not be full
    older: Array  # int32 (blocks): the next in each chain
    starts: Array  # int32 (blocks * PAD)
    lengths: Array  # float64 (blocks * PAD)
    points: Array  # float64 (_COPIED, blocks * PAD)


def empty_buckets(length: int) -> Buckets:
    slots = 1 << (length // 32).bit_length()
    blocks = length // PAD + slots  # a segment is filed no more often than its phrase has points
    sizes, newest = np.zeros((2, slots), np.int32)
    doubles = np.zeros((1 + _COPIED, blocks * PAD))
    return Buckets(sizes, newest, np.zeros(blocks, np.int32), np.zeros(blocks * PAD, np.int32), doubles[0], doubles[1:])


@kernel
def cell_width(rule: Rule, values: Array) -> float:
    """Wide enough that rounding cannot carry a value across a cell."""
    width = max(2.1 * rule.epsilon, 1e-300)
    for value in values:
        width = max(width, abs(value) * 1e-12)
    return width


@inlined
def _slot(buckets: Buckets, width: float, points: Array, shift: float, raised: int) -> int:
    """For the cells of the shifted points, but the next cell up for each point whose bit is `raised`."""
    key = len(points)
    for i in range(len(points)):
        key = (key + math.floor((points[i] + shift) * (1 / width)) + (raised >> i & 1)) * 0x2545F4914F6CDD1D
        key ^= key >> 29
    return (key >> 32) & (len(buckets.sizes) - 1)


@kernel
def file(buckets: Buckets, rule: Rule, width: float, values: Array, start: int, length: int, blocks: int) -> int:
    """Add a segment. `blocks` counts those in use, and the new count is returned."""
    depth = 2 if rule.strict else 1
    while depth <= min(length, _DEEPEST if rule.strict else 1):
        slot = _slot(buckets, width, values[start : start + depth], 0.0, 0)
        if buckets.sizes[slot] % PAD == 0:
            buckets.older[blocks], buckets.newest[slot] = buckets.newest[slot], blocks
            blocks += 1
        lane = buckets.newest[slot] * PAD + buckets.sizes[slot] % PAD
        buckets.starts[lane], buckets.lengths[lane] = start, length
        for i in range(min(length, _COPIED)):
            buckets.points[i, lane] = values[start + i]
        buckets.sizes[slot] += 1
        depth *= 2
    return blocks


@inlined
def _reach(rule: Rule, width: float) -> float:
    return rule.epsilon + 0.01 * width


@inlined
def _straddling(rule: Rule, width: float, points: Array) -> int:
    """A bit for each point that can match in two cells."""
    bits, reach, scale = 0, _reach(rule, width), 1 / width
    for i in range(len(points)):
        bits |= (math.floor((points[i] - reach) * scale) != math.floor((points[i] + reach) * scale)) << i
    return bits


@inlined
def _hopeful(buckets: Buckets, rule: Rule, first: int, rest: Array, best: int) -> int:
    """The lanes of a block that may match more than `best` points of `rest`."""
    lengths, gaps = load(buckets.lengths, first, PAD), abs(load(buckets.points[0], first, PAD) - rest[0])
    lanes = (lengths > best) & (gaps <= rule.epsilon)
    for i in range(1, min(best + 1, _COPIED) if lanes else 0):
        gap = abs(load(buckets.points[i], first, PAD) - rest[i])
        gaps = max(gaps, gap) if rule.strict else gaps + gap
    return lanes & (gaps <= rule.epsilon if rule.strict else gaps <= lengths * rule.epsilon)  # type: ignore[no-any-return]


@kernel
def _best_in(buckets: Buckets, rule: Rule, slot: int, values: Array, rest: Array, best: int, enough: int) -> int:
    block, left = buckets.newest[slot], buckets.sizes[slot]
    while left and best < enough:
        filled = (left - 1) % PAD + 1
        lanes = _hopeful(buckets, rule, block * PAD, rest, best) & ((1 << filled) - 1)
        while lanes:
            lane = block * PAD + lowest_bit(lanes)
            most = min(i64(buckets.lengths[lane]), len(rest))
            if most > best:
                best = max(best, match_length(rule, values, buckets.starts[lane], rest, 0, most))
            lanes &= lanes - 1
        block, left = buckets.older[block], left - filled
    return best


@kernel
def _crowd(buckets: Buckets, rule: Rule, width: float, points: Array) -> int:
    """How many segments are filed where a match of these points can be."""
    raised = straddling = _straddling(rule, width, points)
    count = 0
    for _ in range(1 << count_bits(straddling)):
        count += buckets.sizes[_slot(buckets, width, points, -_reach(rule, width), raised)]
        raised = (raised - 1) & straddling
    return count


@kernel
def longest_filed(buckets: Buckets, rule: Rule, width: float, values: Array, at: int, end: int) -> int:
    """As `longest`, for `values[at:end]`. The buckets at a depth hold every segment that matches so many points."""
    rest = values[at:end]
    depth = least = 2 if rule.strict else 1
    while rule.strict and 2 * depth <= min(len(rest), _DEEPEST):
        lookups = 1 << count_bits(_straddling(rule, width, rest[: 2 * depth]))
        if _crowd(buckets, rule, width, rest[:depth]) <= _LOOKUP * lookups:
            break
        depth *= 2
    best, enough = 1, len(rest)
    while depth >= least and best < enough:
        raised = straddling = _straddling(rule, width, rest[:depth])
        for _ in range(1 << count_bits(straddling)):
            slot = _slot(buckets, width, rest[:depth], -_reach(rule, width), raised)
            best = _best_in(buckets, rule, slot, values, rest, best, enough)
            raised = (raised - 1) & straddling
        enough, depth = depth - 1, depth // 2
    return best
