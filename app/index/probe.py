"""A query in the terms of the codes, and the steps that every search of them is made of."""

import math
from typing import NamedTuple

import numpy as np

from app.index import abreast
from app.index.abreast import BLOCK, FAR
from app.index.codebook import LINE, Codebook, finish, rotate
from app.index.codes import Codes
from app.index.sieve import passes
from app.kernels.best import Best, offer
from app.kernels.frame import narrow
from app.kernels.jit import Array, f32, i64, inlined, kernel, u64
from app.kernels.rows import Rows, euclidean, prepare
from app.kernels.simd import floats, fma, load, lowest_bit, prefetch, splat, total


class Probes(NamedTuple):
    """One row for each query."""

    series: Array  # float64, prepared
    bodies: Array  # float32: not rounded
    heads: Array  # int8
    biases: Array  # int64: see `abreast.bias_of`
    errors: Array  # float64 (queries, 2): the head's rounding, and what float32 may add to any distance


class Search(NamedTuple):
    rows: Rows
    book: Codebook
    float_error: float
    allowed: Array  # bool (1 or queries, rows)
    tests: Array  # as in `Request`, like the next
    barred: Array
    probes: Probes
    best: Best
    spare: Array  # float64 (width)


@kernel
def make_probe(search: Search, places: Array, query: int, spare: Array) -> None:
    shape, probes = search.rows.shape, search.probes
    prepare(shape, places, query, probes.series[query])
    peak = narrow(shape, search.book.frame, probes.series[query], spare)
    squared_norm = rotate(search.book, spare, probes.bodies[query])
    probes.errors[query, 0] = finish(search.book, probes.bodies[query], squared_norm, probes.heads[query])
    probes.biases[query] = abreast.bias_of(probes.heads[query])
    # A stored series that can win has about the query's norm, hence twice the query's own error.
    error = search.float_error * math.sqrt(squared_norm) + 1e-7 * peak * math.sqrt(len(spare))
    probes.errors[query, 1] = 2 * error + 1e-15


@inlined
def is_allowed(search: Search, codes: Codes, query: int, position: int) -> bool:
    row, barred = codes.rows[position], False
    for other in search.barred[query]:
        barred |= other == position
    in_view = 0 <= row < search.allowed.shape[1]
    allowed = in_view and not barred and search.allowed[min(query, len(search.allowed) - 1), row]
    return bool(allowed and (len(search.tests) == 0 or passes(search.tests, i64(row))))


@inlined
def head_limit(book: Codebook, distance: float) -> int:
    """A distance in the frame, as a squared distance between heads."""
    return int(min((distance / book.head_step) ** 2 + 1, FAR))


@inlined
def sift_leaf(search: Search, codes: Codes, leaf: int, query: int, limit: int, hits: Array, count: int) -> int:
    """Append the series whose heads are within the limit to `hits`, as query and position, and fetch their bodies."""
    head, bias, size = search.probes.heads[query], search.probes.biases[query], codes.bodies.shape[1]
    position, end = codes.leaves[leaf, 0], codes.leaves[leaf + 1, 0]
    for block in range(codes.leaves[leaf, 1], codes.leaves[leaf + 1, 1]):
        near = abreast.within(abreast.distances(codes.heads, block, head, bias), limit)
        near &= (1 << min(end - position, BLOCK)) - 1
        while near:
            hit = position + lowest_bit(near)
            near &= near - 1
            hits[u64(count)] = query << 32 | hit
            count += 1
            for offset in range(0, min(size, 2 * len(head)), LINE):
                prefetch(codes.bodies, hit * size + offset)
        position += BLOCK
    return count


@inlined
def body_distance(book: Codebook, bodies: Array, position: int, body: Array, limit: float) -> float:
    """Squared. It may stop anywhere above the limit."""
    squares, origin = splat(f32(0), LINE), position * len(body)
    for i in range(0, len(body), LINE):
        gaps = fma(floats(load(bodies, origin + i, LINE)), load(book.steps, i, LINE), 0 - load(body, i, LINE))
        squares = fma(gaps, gaps, squares)
        if limit < np.inf and i + LINE > book.head_size and total(squares) > limit:
            break
    return total(squares)  # type: ignore[no-any-return]


@kernel
def confirm(search: Search, query: int, row: int) -> None:
    prepare(search.rows.shape, search.rows.places, row, search.spare)
    offer(search.rows, search.best, query, euclidean(search.probes.series[query], search.spare), 0.0, row)
