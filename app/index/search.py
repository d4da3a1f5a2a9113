"""Searching the index. A first answer comes from the nearest leaves or the graph; an exact search then proves it."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from app.index import abreast, exact, few
from app.index.codebook import Codebook
from app.index.codes import Codes, Outlines
from app.index.probe import Probes, Search, body_distance, confirm, head_limit, is_allowed, make_probe, sift_leaf
from app.index.tree import LEAF_SIZE
from app.index.walk import AT_ONCE, EXPANDED, GUARDS, Reach, Walk, mark, walk
from app.kernels import shortlist
from app.kernels.best import Best, rank
from app.kernels.jit import Array, entry, i64, kernel
from app.kernels.rows import Rows, prefetch_original
from app.kernels.simd import prefetch, store

_ENTRY_LEAVES, _ENTRIES = 4, 8
_WIDENINGS = 3  # how often a walk that met too few allowed series starts again, twice as wide
_SEED_LEAVES, _TRIED = 32, 16  # leaves to read if that fails, and how many of a leaf's series are tried to choose it
_ENOUGH = 0.8  # the share of k that must be allowed among a walk's best, or it widens


class Layout(NamedTuple):
    book: Codebook
    float_error: float
    codes: Codes
    outlines: Outlines
    graph: Array  # int32 (positions, degree); of degree 0 if there is none
    positions: Array  # int32: of each row before the tail's


class Plan(NamedTuple):
    breadth: int  # the most candidates that the graph walk holds; 0 to read leaves instead
    budget: int  # series to read in leaves
    exact: bool
    slack: float = 2.0  # of the walk: see `Reach`
    patience: int = sys.maxsize  # series that an exact query may have left to read before it is handed back


class Request(NamedTuple):
    places: Array  # of the queries, as in `Rows`
    allowed: Array  # bool (1 or queries, rows)
    tests: Array  # of a `Sieve`, which a row must pass as well
    visits: Array  # int64 (queries, any): leaves to read, in order; if there are none, the nearest by their centres
    barred: Array  # int64 (queries, any): positions to treat as absent, or -1; for an index with no tail
    only: Array  # int64: if there are any, the rows to measure one by one, in place of a search

    def part(self, queries: slice) -> "Request":
        allowed = self.allowed if len(self.allowed) == 1 else self.allowed[queries]
        return Request(self.places[queries], allowed, self.tests, self.visits[queries], self.barred[queries], self.only)


class _Scratch(NamedTuple):
    leaves: Array  # a shortlist of leaves
    seeds: Array  # another
    pool: Array  # a shortlist of positions; the tail's follow the others
    entries: Array  # a shortlist of positions
    hits: Array
    lanes: Array
    walk: Walk


class _Proof(NamedTuple):
    wanted: Array  # bool: the queries to prove
    bounds: Array  # float32 (queries, leaves)
    hits: Array
    limits: Array


@kernel
def _pool_leaf(search: Search, codes: Codes, leaf: int, query: int, first: int, most: int, scratch: _Scratch) -> int:
    """Offer up to `most` of a leaf's series to the pool, numbered from `first`, and return how many that was."""
    pool, start = scratch.pool, codes.leaves[leaf, 0]
    size = min(most, codes.leaves[leaf + 1, 0] - start)
    limit = head_limit(search.book, math.sqrt(shortlist.estimate_of(pool[0])) + search.probes.errors[query, 0])
    for hit in scratch.hits[: sift_leaf(search, codes, leaf, query, limit, scratch.hits, i64(0))]:
        position, worst = shortlist.position_of(hit), shortlist.estimate_of(pool[0])
        distance = body_distance(search.book, codes.bodies, position, search.probes.bodies[query], worst)
        if distance < worst and position < start + size and is_allowed(search, codes, query, position):
            shortlist.keep(pool, shortlist.candidate(distance, first + position))
    return size


@kernel
def _nearest_leaves(search: Search, layout: Layout, query: int, leaves: Array, lanes: Array) -> int:
    centres = layout.outlines.centres
    head = search.probes.heads[query, : 4 * centres.codes.shape[1]]
    shortlist.clear(leaves)
    blocks = i64(0), len(centres.codes)
    abreast.keep_nearest(centres, blocks, blocks[0], head, abreast.bias_of(head), leaves, lanes)
    count = shortlist.sort(leaves)
    for i in range(count):
        leaves[i] = shortlist.position_of(leaves[i])
    return count


@kernel
def _pool_allowed_leaves(search: Search, layout: Layout, query: int, scratch: _Scratch) -> int:
    """Read the nearest leaves that seem to hold allowed series. A filter may keep none of those around the query."""
    codes, centres, seeds, lanes, examined = layout.codes, layout.outlines.centres, scratch.seeds, scratch.lanes, 0
    head = search.probes.heads[query, : 4 * centres.codes.shape[1]]
    bias = abreast.bias_of(head)
    shortlist.clear(seeds)
    for leaf in range(len(codes.leaves) - 1):
        if leaf % abreast.BLOCK == 0:
            pair = abreast.distances(centres, leaf // abreast.BLOCK, head, bias)
            store(lanes, 0, pair[0])
            store(lanes, 16, pair[1])
        packed = shortlist.candidate(lanes[leaf % abreast.BLOCK], leaf)
        if packed < seeds[0]:
            start, stop = codes.leaves[leaf, 0], codes.leaves[leaf + 1, 0]
            for position in range(start, stop, (stop - start) // _TRIED + 1):
                if is_allowed(search, codes, query, position):
                    shortlist.keep(seeds, packed)
                    break
    shortlist.clear(scratch.pool)
    for packed in seeds[: shortlist.sort(seeds)]:
        examined += _pool_leaf(search, codes, shortlist.position_of(packed), query, i64(0), LEAF_SIZE, scratch)
    return examined


@kernel
def _walk_from_leaves(search: Search, layout: Layout, query: int, plan: Plan, scratch: _Scratch) -> int:
    codes, probes, examined, k = layout.codes, search.probes, 0, search.best.rows.shape[1]
    shortlist.clear(scratch.entries)
    for leaf in scratch.leaves[: _nearest_leaves(search, layout, query, scratch.leaves[:_ENTRY_LEAVES], scratch.lanes)]:
        blocks, head = (codes.leaves[leaf, 1], codes.leaves[leaf + 1, 1]), probes.heads[query]
        abreast.keep_nearest(
            codes.heads, blocks, codes.leaves[leaf, 0], head, probes.biases[query], scratch.entries, scratch.lanes
        )
    for widening in range(2 if plan.exact else _WIDENINGS + 1):
        reach = Reach(k << widening, plan.slack, len(scratch.pool) << widening)
        state = Walk(scratch.walk.beam[: GUARDS + (plan.breadth << widening)], scratch.walk.seen, scratch.walk.fresh)
        for word in range(len(state.seen)):
            state.seen[word] = 0
        for position in search.barred[query]:
            if position >= 0:
                mark(state.seen, position)
        count = 0
        for packed in scratch.entries:
            if packed != shortlist.EMPTY:
                state.fresh[count] = shortlist.position_of(packed)
                count += mark(state.seen, state.fresh[count])
        measured, end = walk(search.book, codes.bodies, layout.graph, probes.bodies[query], count, reach, state)
        examined += measured
        found = state.beam[GUARDS : min(end, GUARDS + reach.kept)]
        for packed in found:
            prefetch(codes.rows, shortlist.position_of(packed) & ~EXPANDED)
        shortlist.clear(scratch.pool)
        count = within_rank = 0
        for slot in range(len(found)):
            if is_allowed(search, codes, query, shortlist.position_of(found[slot]) & ~EXPANDED):
                shortlist.keep(scratch.pool, found[slot] & ~EXPANDED)
                count += 1
                within_rank += slot < reach.rank
        if count >= k and (plan.exact or within_rank >= _ENOUGH * k):
            return examined
    shortlist.clear(scratch.pool)
    return examined


@kernel
def _first_answer(
    search: Search, layout: Layout, tail: Codes, request: Request, plan: Plan, query: int, scratch: _Scratch
) -> bool:
    """Fill the query's heap with likely series. False if too few turned up."""
    codes, pool, examined, indexed = layout.codes, scratch.pool, 0, len(layout.codes.rows)
    # To estimate a distance, what the codes leave out is best taken as unrelated, and not as alike as it can be.
    body = search.probes.bodies[query]
    rest, body[-1] = body[-1], 0
    shortlist.clear(pool)
    if plan.breadth:
        examined = _walk_from_leaves(search, layout, query, plan, scratch)
    else:
        leaves = request.visits[query]
        if len(leaves) == 0:
            leaves = scratch.leaves[: _nearest_leaves(search, layout, query, scratch.leaves, scratch.lanes)]
        for leaf in leaves:
            if examined < plan.budget:
                examined += _pool_leaf(search, codes, leaf, query, i64(0), plan.budget - examined, scratch)
    count = 0
    for packed in pool:
        count += packed != shortlist.EMPTY
    enough = count >= search.best.rows.shape[1]
    if not enough:  # a proof follows, which is quick only from a good start
        examined += _pool_allowed_leaves(search, layout, query, scratch)
    for leaf in range(len(tail.leaves) - 1 if enough and not plan.exact else 0):
        examined += _pool_leaf(search, tail, leaf, query, indexed, len(tail.rows), scratch)
    search.best.examined[query] += examined
    body[-1] = rest
    count = shortlist.sort(pool)
    for i in range(count):
        position = shortlist.position_of(pool[i])
        pool[i] = codes.rows[position] if position < indexed else tail.rows[position - indexed]
        prefetch(search.rows.places, 2 * pool[i])
        prefetch(search.rows.id_offsets, pool[i])
    for row in pool[:count]:
        prefetch_original(search.rows, row)
        prefetch(search.rows.id_bytes, search.rows.id_offsets[row])
    for row in pool[:count]:
        confirm(search, query, row)
    return enough  # type: ignore[no-any-return]


@kernel
def _prove(search: Search, layout: Layout, tail: Codes, plan: Plan, span: tuple[int, int], proof: _Proof) -> bool:
    """Verify the answers of the queries that have no proof yet. False if that is more work than the plan allows."""
    codes, bounds, unread = layout.codes, proof.bounds, 0
    for query in range(len(bounds)):
        if proof.wanted[query]:
            exact.box_distances(layout.outlines.boxes, search.probes.heads[query], bounds[query])
            limit = exact.limit_for(search, codes, query)
            for leaf in range(span[0], span[1]):
                unread += (bounds[query, leaf] <= limit) * (codes.leaves[leaf + 1, 0] - codes.leaves[leaf, 0])
        else:
            for leaf in range(bounds.shape[1]):
                bounds[query, leaf] = np.inf
    if unread > plan.patience:
        return False
    exact.verify(search, codes, bounds, span, proof.hits, proof.limits)
    if span[0] == 0:
        for query in range(len(bounds)):
            for leaf in range(len(tail.leaves)):
                bounds[query, leaf] = 0 if proof.wanted[query] else np.inf
        exact.verify(search, tail, bounds, (span[0], len(tail.leaves) - 1), proof.hits, proof.limits)
    return True


@entry
def hold(rows: Rows, layout: Layout, tail: Codes) -> Any:
    """These as one object, because passing their two dozen arrays to a kernel takes as long as a walk does."""
    held = List()
    held.append((rows, layout, tail))
    return held


@entry
def run(held: Any, request: Request, plan: Plan, span: tuple[int, int], best: Best, proved: Array) -> bool:
    """Search for a few queries, and say in `proved` whose answers are exact. False if the plan's patience ran out.

    A plan with neither breadth nor budget takes up such a search again, for a span of the leaves. Only a search of
    them all ranks its answers.
    """
    rows, layout, tail = held[0]
    book, codes, count, k = layout.book, layout.codes, len(request.places), best.rows.shape[1]
    width, leaves = len(book.mean), len(codes.leaves) - 1
    probes = Probes(
        np.empty((count, width)),
        np.empty((count, len(book.steps)), np.float32),
        np.empty((count, book.head_size), np.int8),
        np.empty(count, np.int64),
        np.empty((count, 2)),
    )
    search = Search(
        rows, book, layout.float_error, request.allowed, request.tests, request.barred, probes, best, np.empty(width)
    )
    scratch = _Scratch(
        np.empty(min(leaves, 2 * plan.budget * leaves // len(codes.rows)) + _ENTRY_LEAVES, np.int64),
        np.empty(_SEED_LEAVES + k // 4, np.int64),
        np.empty(k if plan.exact else k + 2 + k // 4 + plan.breadth // 16 + plan.budget // 1000, np.int64),
        np.empty(_ENTRIES, np.int64),
        np.empty(exact.HITS, np.int64),
        np.empty(abreast.BLOCK, np.int32),
        Walk(
            np.empty(GUARDS + (plan.breadth << _WIDENINGS), np.int64),
            np.empty(len(codes.rows) // 64 + 1 if plan.breadth else 0, np.int64),
            np.empty(AT_ONCE * layout.graph.shape[1] + _ENTRIES + 1, np.int32),
        ),
    )
    centred, limits, any_to_prove = np.empty(width, np.float32), np.empty(count, np.int64), False
    only = few.Few(request.only, layout.positions, np.empty(len(request.only)), scratch.pool, scratch.hits, limits)
    for query in range(count):
        make_probe(search, request.places, query, centred)
        if len(request.only):
            few.verify(search, codes, tail, only, query)
            proved[query] = True
            continue
        enough = plan.breadth + plan.budget > 0 and _first_answer(search, layout, tail, request, plan, query, scratch)
        proved[query] = plan.exact or not enough
        any_to_prove |= proved[query]
    if any_to_prove:
        bounds = np.empty((count, max(leaves + 16, len(tail.leaves))), np.float32)
        if not _prove(search, layout, tail, plan, span, _Proof(proved, bounds, scratch.hits, limits)):
            return False
    if span[1] - span[0] == leaves:
        rank(rows, best)
    return True
