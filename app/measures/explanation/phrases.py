"""The phrases of one series' DCS dictionary that spell another (Lang, Morse and Patel, Algorithm 4)."""

import numpy as np

from app.kernels.jit import Array, entry, i64
from app.kernels.rows import Shape, prepare
from app.measures.dcs_build import dictionaries
from app.measures.dcs_match import Dictionary, Rule, empty_dictionary, longest, match_length, unpack

Phrase = tuple[int, int, int | None]  # its start, its length, and its start in the source; None for a single point


@entry
def _spell(
    shape: Shape, rule: Rule, delta: int, places: Array, bits: Array, source: Dictionary, target: Array, out: Array
) -> int:
    prepare(shape, places, 0, source.values)
    prepare(shape, places, 1, target)
    unpack(shape, bits, source)
    count = first = 0
    for channel in range(shape.channels):
        at = origin = channel * shape.stride
        end = origin + shape.length
        while at < end:
            while source.starts[first] < max(at - delta, origin):
                first += 1
            size, segment = longest(rule, source, first, min(at + delta, end - 1), target, at, end - at), first
            while size > 1 and (
                source.lengths[segment] < size
                or match_length(rule, source.values, i64(source.starts[segment]), target, at, size) < size
            ):
                segment += 1
            out[count] = channel, at - origin, size, source.starts[segment] - origin
            count, at = count + 1, at + size
    return count


def spell(shape: Shape, rule: Rule, delta: int, places: Array) -> list[list[Phrase]]:
    """For each channel, the second of the two series at `places`, in phrases of the first."""
    bits, out = dictionaries(shape, rule, places[:1])[0], np.empty((shape.channels * shape.length, 4), np.int64)
    source = empty_dictionary(shape)
    count = _spell(shape, rule, min(delta, shape.length), places, bits, source, np.zeros_like(source.values), out)
    phrases: list[list[Phrase]] = [[] for _ in range(shape.channels)]
    for channel, start, size, origin in out[:count].tolist():
        phrases[channel].append((start, size, origin if size > 1 else None))
    return phrases
