"""int8 codes stored 32 series abreast, so that one integer instruction works on 16 of them.

A block holds, for each four dimensions in turn, those four bytes of each of its series. Bytes are offset by 128,
because the instruction multiplies unsigned bytes by signed ones.
"""

from typing import NamedTuple

import numpy as np

from app.kernels import shortlist
from app.kernels.jit import Array, i32, inlined, kernel
from app.kernels.memory import aligned
from app.kernels.simd import Vec, dot4, load, lowest_bit, splat, store

BLOCK = 32
VACANT = 1 << 29  # the norm of an empty lane, which is then far from everything
FAR = VACANT >> 1


class Abreast(NamedTuple):
    codes: Array  # uint8 (blocks, size / 4, BLOCK, 4)
    norms: Array  # int32 (blocks * BLOCK): squared


def vacant(blocks: int, size: int) -> Abreast:
    out = Abreast(aligned((blocks, size // 4, BLOCK, 4), np.uint8), aligned((blocks * BLOCK,), np.int32))
    out.norms.fill(VACANT)
    return out


def put(out: Abreast, lanes: Array, codes: Array) -> None:
    out.codes.view(np.uint32)[lanes // BLOCK, :, lanes % BLOCK, 0] = codes.view(np.uint32) ^ 0x80808080
    out.norms[lanes] = np.einsum("ij,ij->i", codes, codes, dtype=np.int32)


def abreast(codes: Array, cuts: Array | None = None) -> tuple[Abreast, Array]:
    """Lay out runs of codes between `cuts`, each from the start of a block. Also, the block where each run starts."""
    cuts = np.array([0, len(codes)]) if cuts is None else cuts
    sizes = np.diff(cuts)
    starts = np.concatenate([[0], np.cumsum(-(-sizes // BLOCK))])
    out = vacant(int(starts[-1]), codes.shape[1])
    lanes = np.arange(len(codes)) + np.repeat(starts[:-1] * BLOCK - cuts[:-1], sizes)
    for start in range(0, len(codes), 8192):
        put(out, lanes[start : start + 8192], codes[start : start + 8192])
    return out, starts


@inlined
def bias_of(code: Array) -> int:
    """What `distances` needs of a query besides its code: its squared norm, and what undoes the bytes' offset."""
    bias = i32(0)
    for value in code:
        bias = i32(bias + i32(value) * (i32(value) + i32(256)))
    return bias  # type: ignore[no-any-return]


@inlined
def distances(series: Abreast, block: int, code: Array, bias: int) -> tuple[Vec, Vec]:
    """Squared distances from the code to the block's first 16 series, and to its last 16."""
    a = b = c = d = splat(i32(0), 16)
    origin = block * BLOCK * len(code)
    for i in range(0, len(code), 8):
        at = origin + i * BLOCK
        a = dot4(a, load(series.codes, at, 64), code, i)
        b = dot4(b, load(series.codes, at + 64, 64), code, i)
        c = dot4(c, load(series.codes, at + 128, 64), code, i + 4)
        d = dot4(d, load(series.codes, at + 192, 64), code, i + 4)
    return (
        load(series.norms, block * BLOCK, 16) + bias - (a + c) * 2,
        load(series.norms, block * BLOCK + 16, 16) + bias - (b + d) * 2,
    )


@inlined
def within(pair: tuple[Vec, Vec], limit: int) -> int:
    return (pair[0] <= limit) | (pair[1] <= limit) << 16  # type: ignore[no-any-return]


@kernel
def keep_nearest(
    series: Abreast, blocks: tuple[int, int], first: int, code: Array, bias: int, heap: Array, spare: Array
) -> None:
    """Offer a run of blocks to a shortlist, numbering their series from `first`. `spare` is `BLOCK` int32."""
    limit = int(min(shortlist.estimate_of(heap[0]), FAR))
    for block in range(blocks[0], blocks[1]):
        pair = distances(series, block, code, bias)
        near = within(pair, limit)
        if near:
            store(spare, 0, pair[0])
            store(spare, 16, pair[1])
            while near:
                lane = lowest_bit(near)
                near &= near - 1
                shortlist.keep(heap, shortlist.candidate(spare[lane], first + (block - blocks[0]) * BLOCK + lane))
            limit = int(min(shortlist.estimate_of(heap[0]), FAR))
