"""NumPy's .npy: a series a row. Object arrays, which need pickle, are refused."""

import io
import tokenize
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app.errors import Invalid
from app.formats.batch import Batch, Values, values_of_array
from app.kernels.jit import Array

_BATCH_BYTES = 64 << 20
_FAULTS = (ValueError, EOFError, SyntaxError, TypeError, OverflowError, MemoryError, tokenize.TokenError)


def _unreadable(error: Exception) -> Invalid:
    return Invalid(
        "bad_file", f"This is not a whole .npy array of numbers ({str(error)[:120]}). Save it with numpy.save."
    )


def _as_rows(array: Array) -> Array:
    return array[None] if array.ndim == 1 else array


def read(path: Path) -> Iterator[tuple[Batch, float]]:
    def rows() -> Array:
        """A new map for each batch, so that pages which have been read do not stay in the process."""
        try:
            return _as_rows(np.lib.format.open_memmap(path, mode="c"))
        except _FAULTS as error:
            raise _unreadable(error) from None

    whole = rows()
    values_of_array(whole[:0] if whole.ndim else whole, str)
    step = max(1, _BATCH_BYTES * len(whole) // max(1, whole.size * max(4, whole.itemsize)))
    for start in range(0, len(whole), step):
        values = values_of_array(rows()[start : start + step], lambda index, start=start: f"row {start + index}")  # type: ignore[misc]
        yield Batch(values), min(1, (start + step) / len(whole))


def read_queries(body: bytes) -> Values:
    try:
        array = np.lib.format.read_array(io.BytesIO(body), allow_pickle=False)
    except _FAULTS as error:
        raise _unreadable(error) from None
    if not array.size:
        raise Invalid("empty_series", "The array has no values.")
    return values_of_array(_as_rows(array), lambda index: f"row {index}")
