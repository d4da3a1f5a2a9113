"""The rows to look at first: a good early answer is what lets a search abandon the rest."""

from app.kernels import shortlist
from app.kernels.jit import Array, f32, inlined, kernel
from app.kernels.rows import PAD
from app.kernels.simd import fma, load, splat, total


@inlined
def squared_distance(a: Array, b: Array) -> float:
    """Between float32 rows whose size is a multiple of `PAD`."""
    squares = splat(f32(0), PAD)
    for i in range(0, len(a), PAD):
        gaps = load(a, i, PAD) - load(b, i, PAD)
        squares = fma(gaps, gaps, squares)
    return total(squares)  # type: ignore[no-any-return]


@kernel
def likely_neighbors(values: Array, query: Array, allowed: Array, seeds: Array, start: int, out: Array) -> int:
    """Fill `out` with rows from `start` on, and count them: the seeds if any, else the nearest by Euclidean distance.

    With no seeds, a count below `len(out)` means that they are all the allowed rows.
    """
    count = 0
    if len(seeds):
        for row in seeds:
            if row >= 0 and allowed[row] and count < len(out):
                out[count] = row
                count += 1
        return count
    shortlist.clear(out)
    for row in range(start, len(values)):
        if allowed[row]:
            shortlist.keep(out, shortlist.candidate(squared_distance(values[row], query), row))
    count = shortlist.sort(out)
    for i in range(count):
        out[i] = shortlist.position_of(out[i])
    return count
