"""The neighbour graph: each series' near neighbours and those it is near to, thinned to edges that point apart."""

import numpy as np

from app.index import abreast
from app.index.abreast import BLOCK, Abreast
from app.index.codebook import Codebook
from app.index.codes import Codes
from app.index.neighbors import near_neighbors
from app.kernels import pool
from app.kernels.jit import Array, entry, i64, kernel, u32
from app.kernels.simd import floats, load, prefetch, store

DEGREE = 32
CANDIDATES = 64
_REVERSED = 64
# A candidate is passed over while a chosen neighbour is so many times nearer to it, in squared distance, than the
# series is. The first is the relative neighbourhood rule; the later ones fill the slots that it leaves.
_LENIENCY = (1.0, 1.1, 1.25, 1.5, np.inf)


@kernel
def _distances_to(series: Abreast, blocks: int, code: Array, out: Array) -> None:
    bias = abreast.bias_of(code)
    for block in range(blocks):
        low, high = abreast.distances(series, block, code, bias)
        store(out, block * BLOCK, floats(low))
        store(out, block * BLOCK + 16, floats(high))


@entry
def _thin(codes: Array, norms: Array, owners: Array, candidates: Array, group: Abreast, out: Array) -> None:
    """Choose each owner's edges among its candidates. Slots that are left over point at the series itself."""
    most, words, lanes = candidates.shape[1], codes.view(np.uint32), group.codes.reshape(-1).view(np.uint32)
    members, order = np.empty(most, np.int32), np.empty(most, np.int64)
    direct, between, shadow = np.empty(most, np.float32), np.empty(most, np.float32), np.empty(most, np.float32)
    for index in range(len(candidates)):
        series, count = owners[index], 0
        for other in candidates[min(index + 1, len(candidates) - 1)]:
            for offset in range(0, codes.shape[1] if other >= 0 else 0, 64):
                prefetch(codes, i64(other) * codes.shape[1] + offset)
        for other in candidates[index]:
            known = other < 0 or other == series
            for i in range(count):
                known |= members[i] == other
            if not known:
                members[count], group.norms[count] = other, norms[other]
                source, target = words[other], lanes[count // BLOCK * BLOCK * words.shape[1] + count % BLOCK :]
                for word in range(len(source)):
                    target[word * BLOCK] = source[word] ^ u32(0x80808080)
                count += 1
        blocks = -(-count // BLOCK)
        _distances_to(group, blocks, codes[series], direct)
        for i in range(count):
            rank = 0
            for j in range(count):
                rank += (direct[j] < direct[i]) | ((direct[j] == direct[i]) & (j < i))
            order[rank], shadow[i] = i, 0
        chosen = 0
        for leniency in _LENIENCY:
            for i in order[:count]:
                if shadow[i] < leniency and chosen < out.shape[1]:
                    out[index, chosen] = members[i]
                    chosen += 1
                    _distances_to(group, blocks, codes[members[i]], between)
                    for j in range(0, count, 16):
                        ratios = (load(direct, j, 16) + 1) / (load(between, j, 16) + 1)
                        store(shadow, j, max(load(shadow, j, 16), ratios))
                    shadow[i] = np.inf
        for slot in range(chosen, out.shape[1]):
            out[index, slot] = series


def _thinned(codes: Array, owners: Array, candidates: Array) -> Array:
    out, norms = np.empty((len(owners), DEGREE), np.int32), np.einsum("ij,ij->i", codes, codes, dtype=np.int32)

    def thin(part: slice) -> None:
        group = abreast.vacant(candidates.shape[1] // BLOCK, codes.shape[1])
        _thin(codes, norms, owners[part], candidates[part], group, out[part])

    pool.spread(thin, len(owners), 4096)
    return out


@entry
def _add_reversed(owners: Array, edges: Array, lists: Array, out: Array) -> None:
    """Append the owners to the `lists` of the series that they point at, strongest edges first, while there is room."""
    counts = np.full(len(out), DEGREE, np.int32)
    for slot in range(edges.shape[1]):
        for index in range(len(edges)):
            other = lists[edges[index, slot]]
            if counts[other] < out.shape[1]:
                out[other, counts[other]] = owners[index]
                counts[other] += 1


def _on_one_grid(book: Codebook, bodies: Array) -> Array:
    out, ratios = np.empty_like(bodies), book.steps / book.steps.max()

    def regrid(part: slice) -> None:
        out[part] = np.rint(bodies[part] * ratios)

    pool.spread(regrid, len(bodies), 1024)
    return out


def unlinked(count: int) -> Array:
    """A graph in which each series points only at itself."""
    return np.repeat(np.arange(count, dtype=np.int32)[:, None], DEGREE, axis=1)


def link(book: Codebook, codes: Codes, graph: Array, joining: Array, near: Array | None = None) -> None:
    """Give edges to and from the series at the rising positions `joining`.

    They find neighbours among each other here. `near` has each one's `CANDIDATES` among those that are linked already.
    """
    uniform = _on_one_grid(book, codes.bodies)
    cuts = np.unique(np.searchsorted(joining, codes.leaves[:, 0]))
    cuts = np.append(cuts[:-1][:: max(1, len(graph) // len(joining))], len(joining))  # cells of a leaf's size
    candidates = np.append(joining, -1).astype(np.int32)[near_neighbors(uniform[joining], cuts, CANDIDATES)]
    edges = _thinned(uniform, joining, candidates if near is None else np.concatenate([candidates, near], axis=1))
    del candidates
    graph[joining] = edges
    if near is not None:  # had those been linked now, many would have chosen the newcomer unasked
        edges = np.concatenate([edges, np.where(near >= 0, near, edges[:, :1])[:, :DEGREE]], axis=1)
    is_touched = np.zeros(len(graph), np.bool_)
    is_touched[edges] = True
    touched = np.flatnonzero(is_touched)
    both = np.full((len(touched), DEGREE + _REVERSED), -1, np.int32)
    both[:, :DEGREE] = graph[touched]
    _add_reversed(joining, edges, (np.cumsum(is_touched) - 1).astype(np.int32), both)
    graph[touched] = _thinned(uniform, touched, both)
