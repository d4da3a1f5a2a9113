"""The codes of a set of series, leaf after leaf. A series' position is its place in that order."""

import threading
from typing import NamedTuple

import numpy as np

from app.index import abreast
from app.index.abreast import BLOCK, Abreast
from app.index.codebook import Codebook, encode
from app.index.tree import LEAF_SIZE, Leaves
from app.kernels.jit import Array
from app.kernels.memory import Growing, aligned, aligned_copy, rounded_up
from app.kernels.rows import Rows, Shape

_CENTRE_SIZE = 32  # every query reads all the centres


class Codes(NamedTuple):
    heads: Abreast
    bodies: Array  # int8 (positions, body size)
    rows: Array  # int32 (positions); -1 for a series that is gone
    leaves: Array  # int64 (leaves + 1, 2): each leaf's first position, and its first block of heads
    head_error: float  # the greatest of any series
    body_error: float


class Outlines(NamedTuple):
    """What is known of each leaf's heads without reading them."""

    centres: Abreast  # in the first dimensions
    boxes: Array  # int8 (leaves / 16, head size, 2, 16): the least and the greatest value in each dimension


def code_leaves(shape: Shape, book: Codebook, places: Array, leaves: Leaves) -> tuple[Codes, Outlines]:
    encoded = encode(shape, book, places[leaves.order], aligned((len(places), len(book.steps)), np.int8))
    heads, blocks = abreast.abreast(encoded.heads, leaves.cuts)
    starts, count = leaves.cuts[:-1], len(leaves.cuts) - 1
    boxes = np.zeros((rounded_up(count, 16), book.head_size, 2), np.int8)
    boxes[:count, :, 0] = np.minimum.reduceat(encoded.heads, starts)
    boxes[:count, :, 1] = np.maximum.reduceat(encoded.heads, starts)
    outlines = Outlines(
        abreast.abreast(centres_of(encoded.heads[:, :_CENTRE_SIZE], leaves.cuts))[0],
        aligned_copy(boxes.reshape(-1, 16, book.head_size, 2).transpose(0, 2, 3, 1)),
    )
    cuts, errors = np.stack([leaves.cuts, blocks], axis=1), encoded.errors.max(axis=0).tolist()
    return Codes(heads, encoded.bodies, leaves.order.astype(np.int32), cuts, *errors), outlines


def centres_of(codes: Array, cuts: Array) -> Array:
    return np.rint([part.mean(axis=0, dtype=np.float32) for part in np.split(codes, cuts[1:-1])]).astype(np.int8)


class Tail:
    """Codes of the rows that were written after an index was built. Every search reads all their heads."""

    def __init__(self, book: Codebook, first_row: int) -> None:
        self._book, self._first_row = book, first_row
        self._lock = threading.Lock()
        self._heads = Growing(np.uint8, (book.head_size // 4, BLOCK, 4)), Growing(np.int32)
        self._bodies, self._rows = Growing(np.int8, (len(book.steps),)), Growing(np.int32)
        self._errors = np.zeros(2)
        self._codes = self._assemble()

    def is_current(self, rows: Rows) -> bool:
        return self._first_row + len(self._codes.rows) >= len(rows.places)

    def covering(self, rows: Rows) -> Codes:
        """It may hold rows that are newer than the caller's."""
        if not self.is_current(rows):
            with self._lock:
                if not self.is_current(rows):
                    self._append(rows)
        return self._codes

    def _append(self, rows: Rows) -> None:
        done, count = len(self._rows), len(rows.places) - self._first_row
        bodies = np.empty((count - done, len(self._book.steps)), np.int8)
        encoded = encode(rows.shape, self._book, rows.places[self._first_row + done :], bodies)
        blocks = abreast.vacant(-(-count // BLOCK) - len(self._heads[0]), self._book.head_size)
        for column, more in zip(self._heads, blocks, strict=True):
            column.extend(more)
        # A search under way may see these lanes fill, but it stops at the count that it began with.
        abreast.put(Abreast(self._heads[0].array, self._heads[1].array), np.arange(done, count), encoded.heads)
        self._bodies.extend(bodies)
        self._rows.extend(np.arange(self._first_row + done, len(rows.places)))
        self._errors = np.maximum(self._errors, encoded.errors.max(axis=0))
        self._codes = self._assemble()

    def _assemble(self) -> Codes:
        cuts = np.append(np.arange(0, len(self._rows), LEAF_SIZE), len(self._rows))
        heads, leaves = Abreast(self._heads[0].array, self._heads[1].array), np.stack([cuts, -(-cuts // BLOCK)], axis=1)
        return Codes(heads, self._bodies.array, self._rows.array, leaves, *self._errors.tolist())
