"""Proving an answer: every series that the codes cannot rule out is measured. Leaf boxes, heads, bodies, originals."""

from app.index.codes import Codes
from app.index.probe import Search, body_distance, confirm, head_limit, is_allowed, sift_leaf
from app.index.tree import LEAF_SIZE
from app.kernels.best import holds
from app.kernels.jit import Array, f32, i64, inlined, kernel, u64
from app.kernels.simd import floats, fma, load, prefetch, splat, store

PENDING = 96  # hits wait until there are so many, by when their bodies have arrived
HITS = PENDING + LEAF_SIZE


@inlined
def _reach(search: Search, query: int) -> float:
    """How far from the query, in the frame and before rounding, the code of a series that can win may lie."""
    distance = search.best.distances[query, 0] * search.book.frame.scale
    return distance * (1 + search.float_error) + search.probes.errors[query, 1]  # type: ignore[no-any-return]


@inlined
def limit_for(search: Search, codes: Codes, query: int) -> int:
    return head_limit(search.book, _reach(search, query) + codes.head_error + search.probes.errors[query, 0])


@inlined
def body_limit(search: Search, codes: Codes, query: int) -> float:
    """The squared distance between bodies beyond which a series cannot win."""
    return min((_reach(search, query) + codes.body_error) ** 2, 1e38)


@kernel
def box_distances(boxes: Array, head: Array, out: Array) -> None:
    """Squared, to each leaf's box. The sums are whole numbers below 2^24, so float32 has them exactly."""
    for group in range(len(boxes)):
        even = odd = splat(f32(0), 16)
        for i in range(len(head)):
            at, value = (group * len(head) + i) * 32, f32(head[i])
            gaps = max(max(floats(load(boxes, at, 16)) - value, value - floats(load(boxes, at + 16, 16))), 0)
            even, odd = odd, fma(gaps, gaps, even)
        store(out, group * 16, even + odd)


@kernel
def settle(search: Search, codes: Codes, hits: Array, limits: Array) -> None:
    for hit in hits:
        query, position = u64(hit >> 32), hit & 0xFFFFFFFF
        limit = body_limit(search, codes, query)
        if body_distance(search.book, codes.bodies, position, search.probes.bodies[query], limit) <= limit:
            row, asked = i64(codes.rows[position]), i64(query)
            if is_allowed(search, codes, asked, position) and not holds(search.best, asked, row):
                confirm(search, asked, row)
                limits[query] = limit_for(search, codes, query)


@kernel
def verify(search: Search, codes: Codes, bounds: Array, span: tuple[int, int], hits: Array, limits: Array) -> None:
    """Go through a span of leaves, each for all the queries while it is in cache. `bounds` is (queries, leaves)."""
    for query in range(len(limits)):
        limits[query] = limit_for(search, codes, query)
    count, size = 0, search.book.head_size
    for leaf in range(span[0], span[1]):
        if leaf + 2 < span[1] and bounds[0, leaf + 2] <= limits[0]:
            for offset in range(0, 512, 64):
                prefetch(codes.heads.codes, codes.leaves[leaf + 2, 1] * 32 * size + offset)
            prefetch(codes.heads.norms, codes.leaves[leaf + 2, 1] * 32)
        for query in range(len(limits)):
            if bounds[query, leaf] <= limits[query]:
                search.best.examined[query] += codes.leaves[leaf + 1, 0] - codes.leaves[leaf, 0]
                count = sift_leaf(search, codes, leaf, query, limits[query], hits, count)
                if count >= PENDING:
                    settle(search, codes, hits[:count], limits)
                    count = 0
    settle(search, codes, hits[:count], limits)
