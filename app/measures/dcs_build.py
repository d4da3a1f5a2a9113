"""Building DCS dictionaries (Algorithm 3).

A short series compares each phrase with all segments so far. That is quadratic, so a long one files its segments in a
trie by the cells, a little over 2 epsilon wide, that their points fall in: a point can match only in two of them.
"""

import math
from typing import NamedTuple

import numpy as np

from app.kernels import pool
from app.kernels.jit import Array, entry, i64, inlined, kernel
from app.kernels.rows import Shape, prepare, rows_in
from app.measures.dcs_match import (
    END,
    Dictionary,
    Rule,
    close,
    empty_dictionary,
    longest,
    match_length,
    put_segment,
    words_of,
)

TRIE_FROM = 8192  # the length at which the trie pays
_DEPTH = 16
_FEW = 8  # a node with no more segments than this is read through


class Trie(NamedTuple):
    """Nodes are slots of a hash table, keyed by their path. A clash of keys only adds segments to try."""

    keys: Array  # int64; 0 in a free slot
    sizes: Array  # int32: the segments under each node
    heads: Array  # int32: the first link of each node's list
    links: Array  # int32 (links, 2): a segment, and the next link
    stack: Array  # int64 (nodes on the way down, 2): a key, and the depth, negated once its children are stacked


def empty_trie(length: int) -> Trie:
    slots = 1 << (3 * length).bit_length()  # segments hold under 2 * length points, and each makes at most one node
    return Trie(
        np.empty(slots, np.int64),
        np.empty(slots, np.int32),
        np.empty(slots, np.int32),
        np.empty((2 * length, 2), np.int32),
        np.empty((4 * _DEPTH, 2), np.int64),
    )


@inlined
def _cell(width: float, value: float) -> int:
    return math.floor(value / width)


@inlined
def _child(key: int, cell: int) -> int:
    key = (key + cell) * 0x2545F4914F6CDD1D
    return (key ^ (key >> 29)) | 1


@inlined
def _slot(trie: Trie, key: int) -> int:
    slot = (key >> 32) & (len(trie.keys) - 1)
    while trie.keys[slot] != key and trie.keys[slot] != 0:
        slot = (slot + 1) & (len(trie.keys) - 1)
    return slot


@kernel
def _file(trie: Trie, rule: Rule, width: float, dictionary: Dictionary, segment: int, link: int) -> int:
    key, start = 1, dictionary.starts[segment]
    for depth in range(min(dictionary.lengths[segment], _DEPTH if rule.strict else 1)):
        key = _child(key, _cell(width, dictionary.values[start + depth]))
        slot = _slot(trie, key)
        if trie.keys[slot] == 0:
            trie.keys[slot], trie.sizes[slot], trie.heads[slot] = key, 0, -1
        trie.links[link, 0], trie.links[link, 1] = segment, trie.heads[slot]
        trie.heads[slot] = link
        trie.sizes[slot] += 1
        link += 1
    return link


@kernel
def _longest_filed(trie: Trie, rule: Rule, width: float, dictionary: Dictionary, at: int, room: int) -> int:
    """A node at depth d lists every segment that can match d points by that path, so one that matches more is below."""
    values, best, top = dictionary.values, 1, 0
    trie.stack[0, 0] = 1
    trie.stack[0, 1] = 0
    while top >= 0:
        key, depth = trie.stack[top, 0], trie.stack[top, 1]
        slot = _slot(trie, key)
        if depth == 0 or (0 < depth < min(room, _DEPTH if rule.strict else 1) and trie.sizes[slot] > _FEW):
            trie.stack[top, 1] = -depth
            top -= depth == 0
            reach = 0.49 * width
            for cell in range(_cell(width, values[at + depth] - reach), _cell(width, values[at + depth] + reach) + 1):
                if trie.keys[_slot(trie, _child(key, cell))] != 0:
                    top += 1
                    trie.stack[top, 0], trie.stack[top, 1] = _child(key, cell), depth + 1
            continue
        enough, link = -depth if depth < 0 else room, trie.heads[slot]
        while link >= 0 and best < enough:
            segment, link = trie.links[link, 0], trie.links[link, 1]
            most = min(i64(dictionary.lengths[segment]), room)
            if most > best:
                best = max(best, match_length(rule, values, dictionary.starts[segment], values, at, most))
        top -= 1
    return best


@kernel
def _parse(rule: Rule, origin: int, end: int, dictionary: Dictionary, trie: Trie, bits: Array) -> None:
    filed, width = len(trie.links) > 0, 0.0
    if filed:
        for slot in range(len(trie.keys)):
            trie.keys[slot] = 0
        # Cells stay wide enough that rounding cannot carry a value across one.
        for at in range(origin, end):
            width = max(width, abs(dictionary.values[at]) * 1e-12)
        width = max(width, 2.1 * rule.epsilon, 1e-300)
    count, link, previous, at = 0, 0, -1, origin
    while at < end:
        bits[at >> 6] |= 1 << (at & 63)
        if filed:
            step = _longest_filed(trie, rule, width, dictionary, at, end - at)
        else:
            close(dictionary, count)
            step = longest(rule, dictionary, 0, END - 1, dictionary.values, at, end - at)
        if previous >= 0:
            put_segment(dictionary, count, previous, at)
            if filed:
                link = _file(trie, rule, width, dictionary, count, link)
            count += 1
        previous, at = at, at + step


@entry
def _build(shape: Shape, rule: Rule, places: Array, dictionary: Dictionary, trie: Trie, out: Array) -> None:
    for row in range(len(places)):
        prepare(shape, places, row, dictionary.values)
        for origin in range(0, shape.channels * shape.stride, shape.stride):
            _parse(rule, origin, origin + shape.length, dictionary, trie, out[row])


def dictionaries(shape: Shape, rule: Rule, places: Array, trie_from: int = TRIE_FROM) -> Array:
    """The stored form of each series' dictionary."""
    out = np.zeros((len(places), words_of(shape)), np.int64)

    def build(part: slice) -> None:
        trie = empty_trie(shape.length if shape.length >= trie_from else 0)
        _build(shape, rule, places[part], empty_dictionary(shape), trie, out[part])

    pool.spread(build, len(places), rows_in(shape, 1 << 17))
    return out
