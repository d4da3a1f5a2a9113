"""Arrays laid out for kernels."""

import math
from typing import Any

import numpy as np

from app import capacity
from app.kernels.jit import Array


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _unfilled(shape: tuple[int, ...], dtype: Any) -> Array:
    """Its pages take no memory until they are written."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > capacity.WORTH_ASKING:
        capacity.require(size, patience=3)
    raw = np.empty(size + 64, np.uint8)  # unlike np.zeros, this asks the system for huge pages
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)  # type: ignore[no-any-return]


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    array = _unfilled(shape, dtype)
    array.fill(0)
    return array


def aligned_copy(array: Array) -> Array:
    copy = _unfilled(array.shape, array.dtype)
    copy[...] = array
    return copy


def read_only(array: Array, dtype: type) -> Array:
    """As Arrow's arrays are, so that a kernel is compiled once for each type."""
    view: Array = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class Growing:
    """An array that grows at its end, in amortised constant time. Arrays handed out earlier stay as they were."""

    def __init__(self, dtype: Any, row_shape: tuple[int, ...] = ()) -> None:
        self._buffer = aligned((0, *row_shape), dtype)
        self.array = self._buffer

    def __len__(self) -> int:
        return len(self.array)

    def reserve(self, count: int) -> None:
        size = len(self.array)
        if size + count > len(self._buffer):
            self._move(size + count + size // 4 + 16)

    def extend(self, rows: Array) -> None:
        self.reserve(len(rows))
        size = len(self.array)
        self._buffer[size : size + len(rows)] = rows
        self.array = self._buffer[: size + len(rows)]

    def assign(self, rows: Array, values: Any) -> None:
        """Change rows, in a copy."""
        self._move(len(self._buffer))
        self.array[rows] = values

    def _move(self, room: int) -> None:
        moved = _unfilled((room, *self._buffer.shape[1:]), self._buffer.dtype)
        moved[: len(self.array)] = self.array
        self._buffer, self.array = moved, moved[: len(self.array)]
