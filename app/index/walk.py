"""A beam search over the neighbour graph, on the codes' bodies."""

from typing import NamedTuple

import numpy as np

from app.index.codebook import LINE, Codebook
from app.index.probe import body_distance
from app.kernels import shortlist
from app.kernels.jit import Array, i64, inlined, kernel, u64
from app.kernels.simd import count_bits, load, prefetch, store

EXPANDED = 1 << 31  # marks a candidate whose neighbours have been taken
GUARD = 8  # slots before and after the beam, for vector moves
AT_ONCE = 2  # candidates expanded together, so that more loads are in flight


class Walk(NamedTuple):
    beam: Array  # int64 (2 * GUARD + breadth + GUARD): candidates, best first
    seen: Array  # int64: a bit for each position
    fresh: Array  # int32: positions to measure next


@inlined
def mark(seen: Array, position: int) -> int:
    """Mark a position as seen. 1 if it was not yet."""
    word, bit = u64(position) >> u64(6), i64(position) & 63
    was = seen[word]
    seen[word] = was | 1 << bit
    return ~was >> bit & 1  # type: ignore[no-any-return]


@inlined
def _insert(beam: Array, end: int, packed: int) -> int:
    """Insert into the sorted slots before `end`, dropping the last, and return the slot."""
    slot = end - 1
    while True:
        before = load(beam, slot - GUARD, GUARD)
        worse = count_bits(before > packed)
        if worse < GUARD:
            break
        store(beam, slot - GUARD + 1, before)
        slot -= GUARD
    kept = load(beam, slot - worse - GUARD, GUARD)
    store(beam, slot - GUARD + 1, before)
    store(beam, slot - worse - GUARD, kept)
    beam[slot - worse] = packed
    return slot - worse  # type: ignore[no-any-return]


@kernel
def walk(book: Codebook, bodies: Array, graph: Array, body: Array, count: int, state: Walk) -> int:
    """Walk from the first `count` of `state.fresh`, which are marked as seen. Return how many series were measured."""
    beam, fresh, degree = state.beam, state.fresh, graph.shape[1]
    end, cursor, examined = len(beam) - GUARD, 2 * GUARD, 0
    for slot in range(len(beam)):
        beam[slot] = -1 if slot < 2 * GUARD else shortlist.EMPTY
    while True:
        for i in range(count):
            for offset in range(0, len(body), LINE):
                prefetch(bodies, i64(fresh[i]) * len(body) + offset)
        for i in range(count):
            position = i64(fresh[i])
            packed = shortlist.candidate(body_distance(book, bodies, position, body, np.inf), position)
            if packed < beam[end - 1]:
                cursor = min(cursor, _insert(beam, end, packed))
                prefetch(graph, position * degree)
                prefetch(graph, position * degree + degree - 1)
        examined, count, expanded = examined + count, 0, 0
        while cursor < end and expanded < AT_ONCE:
            if not beam[cursor] & EXPANDED:
                for neighbor in graph[shortlist.position_of(beam[cursor])]:
                    fresh[u64(count)] = neighbor
                    count += mark(state.seen, neighbor)
                beam[cursor] |= EXPANDED
                expanded += 1
            cursor += 1
        if expanded == 0:
            return examined
