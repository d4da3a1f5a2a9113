"""Shortlists of candidates by an estimate, where ties do not matter.

A candidate is one int64: the estimate above, and its position in the low 32 bits. So candidates compare as integers.
"""

import numpy as np

from app.kernels.jit import Array, f32, i32, i64, inlined, kernel

EMPTY = np.iinfo(np.int64).max


@inlined
def candidate(estimate: float, position: int) -> int:
    """The bits of a float32 that is not negative order as its value does."""
    return (i64(f32(estimate).view(np.int32)) << 32) | position  # type: ignore[no-any-return]


@inlined
def position_of(packed: int) -> int:
    return packed & 0xFFFFFFFF


@inlined
def estimate_of(packed: int) -> float:
    return np.inf if packed == EMPTY else i32(packed >> 32).view(np.float32)


@inlined
def _sink(heap: Array, slot: int, size: int, packed: int) -> None:
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += heap[min(child + 1, size - 1)] > heap[child]
        if heap[child] <= packed:
            break
        heap[slot] = heap[child]
        slot = child
    heap[slot] = packed


@kernel
def clear(heap: Array) -> None:
    for slot in range(len(heap)):
        heap[slot] = EMPTY


@inlined
def keep(heap: Array, packed: int) -> None:
    """Put the candidate in place of the worst, `heap[0]`, if it is better."""
    if packed < heap[0]:
        _sink(heap, 0, len(heap), packed)


@kernel
def sort(candidates: Array) -> int:
    """Sort in place, best first, and count those that are not `EMPTY`."""
    size = len(candidates)
    for slot in range(size // 2 - 1, -1, -1):
        _sink(candidates, slot, size, candidates[slot])
    for last in range(size - 1, 0, -1):
        worst = candidates[0]
        _sink(candidates, 0, last, candidates[last])
        candidates[last] = worst
    while size and candidates[size - 1] == EMPTY:
        size -= 1
    return size
