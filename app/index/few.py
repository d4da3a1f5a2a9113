"""Searching the few rows that a filter leaves. Going straight to their bodies beats reading leaves."""

from typing import NamedTuple

import numpy as np

from app.index.codes import Codes
from app.index.exact import body_limit, settle
from app.index.probe import Search, body_distance
from app.kernels import shortlist
from app.kernels.jit import Array, i64, inlined, kernel, u64
from app.kernels.rows import prefetch_original
from app.kernels.simd import prefetch

_AHEAD = 48  # rows between fetching a position, fetching its body, and reading that


class Few(NamedTuple):
    rows: Array  # int64
    positions: Array  # as in `Layout`
    floors: Array  # float64, to be filled: for each row, at most the squared distance between the bodies
    likeliest: Array  # a shortlist of places in `rows`
    hits: Array
    limits: Array


@inlined
def _place(few: Few, at: int) -> tuple[bool, int]:
    """Whether a row is before the tail, and its position there or in the tail. That is -1 if the index left it out."""
    row = few.rows[u64(min(at, len(few.rows) - 1))]
    indexed = row < len(few.positions)
    return indexed, i64(few.positions[u64(row)]) if indexed else row - len(few.positions)


@kernel
def _settle_one(search: Search, codes: Codes, tail: Codes, few: Few, query: int, at: int) -> None:
    indexed, position = _place(few, at)
    few.hits[0] = query << 32 | position
    settle(search, codes if indexed else tail, few.hits[:1], few.limits)


@kernel
def verify(search: Search, codes: Codes, tail: Codes, few: Few, query: int) -> None:
    """The likeliest are measured first, so that hardly any other original is read."""
    body, last = search.probes.bodies[query], len(few.rows) - 1
    search.best.examined[query] += len(few.rows)
    shortlist.clear(few.likeliest)
    for at in range(len(few.rows)):
        prefetch(few.positions, few.rows[u64(min(at + 2 * _AHEAD, last))])
        indexed, position = _place(few, at + _AHEAD)
        prefetch(codes.bodies if indexed else tail.bodies, position * len(body))
        indexed, position = _place(few, at)
        worst, floor = shortlist.estimate_of(few.likeliest[0]), np.inf
        if position >= 0:
            floor = body_distance(search.book, codes.bodies if indexed else tail.bodies, position, body, worst)
        few.floors[at] = floor
        if floor < worst:
            shortlist.keep(few.likeliest, shortlist.candidate(floor, at))
    likeliest = few.likeliest[: shortlist.sort(few.likeliest)]
    for packed in likeliest:
        prefetch_original(search.rows, few.rows[shortlist.position_of(packed)])
    for packed in likeliest:
        _settle_one(search, codes, tail, few, query, shortlist.position_of(packed))
        few.floors[shortlist.position_of(packed)] = np.inf
    limit = 1e38
    for at in range(len(few.rows)):
        if few.floors[at] <= limit:
            _settle_one(search, codes, tail, few, query, at)
            limit = max(body_limit(search, codes, query), body_limit(search, tail, query))
