"""Near neighbours of every series, from integer matrix products between cells that start as the index's leaves."""

from typing import NamedTuple

import numpy as np

from app.index import abreast
from app.index.abreast import Abreast
from app.index.codes import centres_of
from app.kernels import pool, shortlist
from app.kernels.jit import Array, entry
from app.kernels.simd import prefetch

_REFINEMENTS = 2  # passes of k-means, which make the leaves into rounder cells
_PROBES = 32
_CHUNK = 8192
_ALL_READ, _GROUP, _GROUPS_READ = 8192, 256, 12  # centres, centres, and groups of them


class Cells(NamedTuple):
    series: Abreast
    starts: Array  # int64 (cells + 1, 2): each cell's first member, and its first block


@entry
def _compare(cells: Cells, codes: Array, tasks: Array, heaps: Array) -> None:
    """Offer cells' members to series' shortlists. A task is a cell and a series; sorted, a cell stays in cache."""
    lanes, biases = np.empty(abreast.BLOCK, np.int32), np.empty(len(codes), np.int64)
    for series in range(len(codes)):
        biases[series] = abreast.bias_of(codes[series])
    for index in range(len(tasks)):
        cell, series = tasks[index] >> 32, shortlist.position_of(tasks[index])
        coming = shortlist.position_of(tasks[min(index + 2, len(tasks) - 1)])
        for offset in range(0, codes.shape[1], 64):
            prefetch(codes, coming * codes.shape[1] + offset)
        for offset in range(0, heaps.shape[1], 8):
            prefetch(heaps, coming * heaps.shape[1] + offset)
        blocks = cells.starts[cell, 1], cells.starts[cell + 1, 1]
        abreast.keep_nearest(
            cells.series, blocks, cells.starts[cell, 0], codes[series], biases[series], heaps[series], lanes
        )


def _cells(codes: Array, cuts: Array) -> Cells:
    series, blocks = abreast.abreast(codes, cuts)
    return Cells(series, np.stack([cuts, blocks], axis=1))


def _nearest(cells: Cells, codes: Array, probes: Array, count: int) -> Array:
    """For each code, the `count` nearest members of the cells in its row of `probes`, best first; -1 for none."""
    out = np.empty((len(codes), count), np.int32)

    def search(part: slice) -> None:
        heaps = np.full((part.stop - part.start, count), shortlist.EMPTY)
        tasks = probes[part].astype(np.int64) << 32 | np.arange(len(heaps))[:, None]
        # The nearest cells go first, so that little of the others gets into the shortlists.
        for some in np.split(tasks, [2], axis=1):
            _compare(cells, codes[part], np.sort(some, axis=None), heaps)
        heaps.sort()
        out[part] = heaps.astype(np.int32)

    pool.spread(search, len(codes), pool.share(len(codes), _CHUNK))
    return out


def _grouped(cell_of: Array, cells: int) -> tuple[Array, Array]:
    cuts = np.concatenate([[0], np.cumsum(np.bincount(cell_of, minlength=cells))])
    return np.argsort(cell_of, kind="stable"), cuts


def _refined(codes: Array, centres: Array) -> Array:
    """The centres after a pass of k-means. Those that are nearest to no code are dropped."""
    members, cuts = _grouped(_nearest_centres(codes, centres, 1)[:, 0], len(centres))
    return centres_of(codes[members], np.unique(cuts))


def _nearest_centres(codes: Array, centres: Array, count: int) -> Array:
    """Many centres are themselves put into cells, of which a code reads a few, or the work would be quadratic."""
    cuts = np.append(np.arange(0, len(centres), _GROUP), len(centres))
    if len(centres) <= _ALL_READ:
        every = np.broadcast_to(np.arange(len(cuts) - 1), (len(codes), len(cuts) - 1))
        return _nearest(_cells(centres, cuts), codes, every, min(count, len(centres)))
    coarse = _refined(centres, centres_of(centres, cuts))
    members, cuts = _grouped(_nearest_centres(centres, coarse, 1)[:, 0], len(coarse))
    found = _nearest(_cells(centres[members], cuts), codes, _nearest_centres(codes, coarse, _GROUPS_READ), count)
    return members.astype(np.int32)[found]


def near_neighbors(codes: Array, leaf_cuts: Array, count: int) -> Array:
    """For each series, most of its `count` nearest, and then some member of each cell nearby; -1 for none.

    Without the latter, a tight cluster would have no edge that leaves it.
    """
    short = np.ascontiguousarray(codes[:, :128])
    centres = centres_of(short, leaf_cuts)
    for _ in range(_REFINEMENTS):
        centres = _refined(short, centres)
    probes = _nearest_centres(short, centres, _PROBES)
    members, cuts = _grouped(probes[:, 0], len(centres))
    # Equal codes all land in one cell. Only a sample of such a crowd is offered, or the work would be quadratic.
    sizes = np.diff(cuts)
    offered = members[np.arange(len(members)) - np.repeat(cuts[:-1], sizes) < 2048]
    cells = _cells(codes[offered], np.concatenate([[0], np.cumsum(np.minimum(sizes, 2048))]))
    found = np.full((len(codes), count + _PROBES), -1, np.int32)
    named = np.append(offered, -1).astype(np.int32)
    found[members, :count] = named[_nearest(cells, codes[members], probes[members], count)]
    for rank, cell in enumerate(probes.T):
        picks = cuts[cell] + np.arange(len(codes)) % np.maximum(sizes[cell], 1)
        found[:, count + rank] = members[np.minimum(picks, len(members) - 1)]
    return found
