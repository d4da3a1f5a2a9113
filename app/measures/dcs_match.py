"""How a DCS dictionary matches a series (Lang, Morse and Patel, Algorithms 3 and 4). Every comparison is in float64.

A series' own parse cuts it into phrases, and each segment is one phrase and the next point. So a dictionary is stored
as one bit a point, set where a phrase starts. Positions count through all channels, `stride` apart.
"""

from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, i32, i64, inlined, kernel, u64
from app.kernels.rows import PAD, Shape
from app.kernels.simd import load, lowest_bit, splat, store

END = 1 << 30  # the start that follows the last segment


class Rule(NamedTuple):
    epsilon: float
    strict: bool  # each point within epsilon; else the first point, and the mean gap


class Dictionary(NamedTuple):
    """A dictionary unpacked for matching: its segments in order of their starts, and then `PAD` times `END`."""

    values: Array  # float64: the prepared series
    starts: Array  # int32
    lengths: Array  # int32
    firsts: Array  # float64: each segment's first value
    seconds: Array


def empty_dictionary(shape: Shape) -> Dictionary:
    doubles, integers = np.zeros((3, shape.width + 2 * PAD)), np.zeros((2, shape.width + 2 * PAD), np.int32)
    return Dictionary(doubles[0], integers[0], integers[1], doubles[1], doubles[2])


def words_of(shape: Shape) -> int:
    """The int64 words of a stored dictionary."""
    return -(-shape.width // 64)


@inlined
def put_segment(dictionary: Dictionary, index: int, start: int, next_start: int) -> None:
    slot, first = u64(index), u64(start)
    dictionary.starts[slot], dictionary.lengths[slot] = start, next_start - start + 1
    dictionary.firsts[slot], dictionary.seconds[slot] = dictionary.values[first], dictionary.values[first + u64(1)]


@inlined
def close(dictionary: Dictionary, count: int) -> None:
    store(dictionary.starts, count, splat(i32(END), PAD))


@kernel
def unpack(shape: Shape, bits: Array, dictionary: Dictionary) -> int:
    """Fill in the segments of `dictionary.values`, and count them."""
    count, previous, next_channel = 0, 0, 0
    for word in range(len(bits)):
        mask = bits[word]
        while mask:
            at = 64 * word + lowest_bit(mask)
            mask &= mask - 1
            if at == next_channel:
                next_channel += shape.stride
            else:
                put_segment(dictionary, count, previous, at)
                count += 1
            previous = at
    close(dictionary, count)
    return count


@inlined
def match_length(rule: Rule, source: Array, start: int, target: Array, at: int, most: int) -> int:
    """The longest prefix, of at most `most` points, of `source[start:]` that matches `target[at:]`."""
    if rule.strict:
        matched = 0
        while matched < most:
            misses = abs(load(source, start + matched, PAD) - load(target, at + matched, PAD)) > rule.epsilon
            if misses:
                return min(most, matched + lowest_bit(misses))
            matched += PAD
        return most
    matched, gaps = 0, 0.0
    for n in range(most if abs(source[start] - target[at]) <= rule.epsilon else 0):
        gaps += abs(source[u64(start + n)] - target[u64(at + n)])
        if gaps > rule.epsilon * most:
            break
        matched = n + 1 if gaps <= rule.epsilon * (n + 1) else matched
    return matched


@inlined
def longest(rule: Rule, dictionary: Dictionary, first: int, last_start: int, target: Array, at: int, room: int) -> int:
    """The longest match at `at` among the segments from index `first` that start by `last_start`; 1 if there is none.

    Segments are tested a vector at a time on their first two points, and few get further.
    """
    best, base = 1, first
    while True:
        in_band = load(dictionary.starts, base, PAD) <= last_start
        lengths = load(dictionary.lengths, base, PAD)
        gaps = abs(load(dictionary.firsts, base, PAD) - target[u64(at)])
        if rule.strict:
            gaps = max(gaps, abs(load(dictionary.seconds, base, PAD) - target[u64(at + 1)]))
        hopeful = in_band & (gaps <= rule.epsilon) & (lengths > best)
        while hopeful:
            segment = u64(base + lowest_bit(hopeful))
            most = min(i64(dictionary.lengths[segment]), room)
            best = max(best, match_length(rule, dictionary.values, dictionary.starts[segment], target, at, most))
            hopeful &= (hopeful - 1) & (lengths > best)
        if in_band != (1 << PAD) - 1:
            return best
        base += PAD
