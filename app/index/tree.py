"""The leaves of an iSAX tree. A full node splits on the next bit of one dimension; only the leaves are kept."""

from typing import NamedTuple

import numpy as np

from app.index import sax
from app.kernels.jit import Array, entry, kernel

LEAF_SIZE = 256


class Leaves(NamedTuple):
    order: Array  # the rows, leaf after leaf
    cuts: Array  # int64 (leaves + 1): where each leaf starts in `order`


@kernel
def _best_split(words: Array, summaries: Array, members: Array) -> tuple[int, int]:
    """The dimension whose next bit parts the summaries most, and the least symbol with that bit; -1 if none does."""
    best_gain, best, sample = -1.0, (-1, 0), members[:: 1 + len(members) // 1024]
    for dimension in range(words.shape[1]):
        low, high = 255, 0
        for row in sample:
            low, high = min(low, words[row, dimension]), max(high, words[row, dimension])
        if low == high:
            continue
        bit = 7
        while low >> bit == high >> bit:
            bit -= 1
        threshold, above, sum_above, sum_all = high >> bit << bit, 0, 0.0, 0.0
        for row in sample:
            is_above = words[row, dimension] >= threshold
            above += is_above
            sum_above += is_above * summaries[row, dimension]
            sum_all += summaries[row, dimension]
        below = len(sample) - above
        gain = above * below * (sum_above / above - (sum_all - sum_above) / below) ** 2
        if gain > best_gain:
            best_gain, best = gain, (dimension, threshold)
    return best


@entry
def _grow(words: Array, summaries: Array, capacity: int, order: Array, is_cut: Array) -> None:
    start = 0
    while start < len(order):
        stop = start + 1
        while not is_cut[stop]:
            stop += 1
        while stop - start > capacity:
            dimension, threshold = _best_split(words, summaries, order[start:stop])
            middle = (start + stop) // 2  # equal words cannot be told apart, so they are halved
            if dimension >= 0:
                middle = start
                for i in range(start, stop):
                    row = order[i]
                    order[i], order[middle] = order[middle], row
                    middle += words[row, dimension] < threshold
            is_cut[middle], stop = True, middle
        start = stop


def leaves_of(summaries: Array, capacity: int = LEAF_SIZE) -> Leaves:
    order, is_cut = np.arange(len(summaries)), np.zeros(len(summaries) + 1, np.bool_)
    is_cut[[0, -1]] = True
    _grow(sax.symbols(summaries), summaries, capacity, order, is_cut)
    return Leaves(order, np.flatnonzero(is_cut))
