"""Building DCS dictionaries (Algorithm 3).

A short series compares each phrase with all segments so far. A long one has too many, and files them in buckets.
"""

import numpy as np

from app.kernels import pool
from app.kernels.jit import Array, entry, kernel
from app.kernels.rows import Shape, prepare, rows_in
from app.measures.dcs_buckets import Buckets, cell_width, empty_buckets, file, longest_filed
from app.measures.dcs_match import END, Dictionary, Rule, close, empty_dictionary, longest, put_segment, words_of

FILED_FROM = 4096  # the length at which buckets pay


@kernel
def _parse(rule: Rule, origin: int, end: int, dictionary: Dictionary, bits: Array) -> None:
    count, previous, at = 0, -1, origin
    while at < end:
        bits[at >> 6] |= 1 << (at & 63)
        close(dictionary, count)
        step = longest(rule, dictionary, 0, END - 1, dictionary.values, at, end - at)
        if previous >= 0:
            put_segment(dictionary, count, previous, at)
            count += 1
        previous, at = at, at + step


@kernel
def _parse_filing(rule: Rule, origin: int, end: int, values: Array, buckets: Buckets, bits: Array) -> None:
    for slot in range(len(buckets.sizes)):
        buckets.sizes[slot] = 0
    width, blocks, previous, at = cell_width(rule, values[origin:end]), 0, -1, origin
    while at < end:
        bits[at >> 6] |= 1 << (at & 63)
        step = longest_filed(buckets, rule, width, values, at, end)
        if previous >= 0:
            blocks = file(buckets, rule, width, values, previous, at - previous + 1, blocks)
        previous, at = at, at + step


@entry
def _build(
    shape: Shape, rule: Rule, places: Array, dictionary: Dictionary, buckets: Buckets, filed: bool, out: Array
) -> None:
    for row in range(len(places)):
        prepare(shape, places, row, dictionary.values)
        for origin in range(0, shape.channels * shape.stride, shape.stride):
            if filed:
                _parse_filing(rule, origin, origin + shape.length, dictionary.values, buckets, out[row])
            else:
                _parse(rule, origin, origin + shape.length, dictionary, out[row])


def dictionaries(shape: Shape, rule: Rule, places: Array, filed_from: int = FILED_FROM) -> Array:
    """The stored form of each series' dictionary."""
    out, filed = np.zeros((len(places), words_of(shape)), np.int64), shape.length >= filed_from

    def build(part: slice) -> None:
        buckets = empty_buckets(shape.length if filed else 0)
        _build(shape, rule, places[part], empty_dictionary(shape), buckets, filed, out[part])

    pool.spread(build, len(places), rows_in(shape, 1 << 17))
    return out
