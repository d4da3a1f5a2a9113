"""A beam search over the neighbour graph, on the codes' bodies.

It stops by distance and not by count, so a query among many series that are about as near gets more effort than one
whose neighbours stand out. That keeps recall level between easy queries and hard ones.
"""

from typing import NamedTuple

import numpy as np

from app.index.codebook import LINE, Codebook
from app.index.probe import body_distance
from app.kernels import shortlist
from app.kernels.jit import Array, i64, inlined, kernel, u64
from app.kernels.simd import count_bits, load, prefetch, store

EXPANDED = 1 << 31  # marks a candidate whose neighbours have been taken
GUARD = 8  # slots in a vector move
GUARDS = 2 * GUARD  # before the beam
AT_ONCE = 2  # candidates expanded together, so that more loads are in flight


class Reach(NamedTuple):
    """A candidate is expanded while its squared distance is at most `slack` times that of the one at `rank`."""

    rank: int
    slack: float
    kept: int  # so many of the best stay in the beam, however far they are


class Walk(NamedTuple):
    beam: Array  # int64 (GUARDS + breadth): candidates, best first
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
def walk(
    book: Codebook, bodies: Array, graph: Array, body: Array, count: int, reach: Reach, state: Walk
) -> tuple[int, int]:
    """Walk from the first `count` of `state.fresh`, which are marked as seen.

    Return how many series were measured, and the slot after the beam's last.
    """
    beam, fresh, degree = state.beam, state.fresh, graph.shape[1]
    end, cursor, examined, limit, cutoff = GUARDS, GUARDS, 0, shortlist.EMPTY, shortlist.EMPTY
    for slot in range(GUARDS):
        beam[slot] = -1
    while True:
        for i in range(count):
            for offset in range(0, len(body), LINE):
                prefetch(bodies, i64(fresh[i]) * len(body) + offset)
        for i in range(count):
            position = i64(fresh[i])
            packed = shortlist.candidate(body_distance(book, bodies, position, body, np.inf), position)
            if packed < cutoff:
                end = min(end + 1, len(beam))
                cursor = min(cursor, _insert(beam, end, packed))
                cutoff = min(cutoff, beam[end - 1]) if end == len(beam) else cutoff
                prefetch(graph, position * degree)
                prefetch(graph, position * degree + degree - 1)
        if end >= GUARDS + reach.rank:
            limit = shortlist.candidate(reach.slack * shortlist.estimate_of(beam[GUARDS + reach.rank - 1]), 0xFFFFFFFF)
        if end >= GUARDS + reach.kept:
            cutoff = min(cutoff, max(limit, beam[GUARDS + reach.kept - 1]))
            while beam[end - 1] > cutoff | EXPANDED:
                end -= 1
        examined, count, expanded = examined + count, 0, 0
        while cursor < end and expanded < AT_ONCE and beam[cursor] <= limit:
            if not beam[cursor] & EXPANDED:
                for neighbor in graph[shortlist.position_of(beam[cursor])]:
                    fresh[u64(count)] = neighbor
                    count += mark(state.seen, neighbor)
                beam[cursor] |= EXPANDED
                expanded += 1
            cursor += 1
        if expanded == 0:
            return examined, end
