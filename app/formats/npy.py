"""NumPy's .npy: a series a row. Object arrays, which need pickle, are refused."""

import io
import tokenize
from collections.abc import Iterator

import numpy as np

from app.errors import Invalid
from app.formats.batch import Batch, Values, values_of_array
from app.formats.source import RECORDING, Source, ambiguous
from app.kernels.jit import Array

_BATCH_BYTES = 64 << 20
_BATCH_ROWS = 1 << 20
_FAULTS = (ValueError, EOFError, SyntaxError, TypeError, OverflowError, MemoryError, tokenize.TokenError)


def _unreadable(error: Exception) -> Invalid:
    return Invalid(
        "bad_file", f"This is not a whole .npy array of numbers ({str(error)[:120]}). Save it with numpy.save."
    )


def _as_rows(array: Array) -> Array:
    return array[None] if array.ndim == 1 else array


def _layout(source: Source, shape: tuple[int, ...]) -> str:
    """In three dimensions, any layout but rows means (series, length, channels)."""
    if len(shape) != 2 or source.options.layout:
        return source.options.layout or "rows"
    if shape[1] == 1 < shape[0] or shape[1] == source.target.channels != 1:
        return "long"
    if shape[1] <= 3 and shape[0] >= RECORDING and shape[1] != source.target.length:
        raise ambiguous(
            f"The array, of shape {shape}, may be many series of {shape[1]} points, {shape[1]} series, or one of "
            f"{shape[1]} channels. Set layout to rows, columns or long."
        )
    return "rows"


def read(source: Source) -> Iterator[Batch]:
    def mapped() -> Array:
        """A new map for each batch, so that pages which have been read do not stay in the process."""
        try:
            return np.lib.format.open_memmap(source.path, mode="c")
        except _FAULTS as error:
            raise _unreadable(error) from None

    layout = source.report["layout"] = _layout(source, mapped().shape)

    def rows() -> Array:
        array = mapped()
        if layout == "rows" or array.ndim not in (2, 3):
            return _as_rows(array)
        return array.T[None] if layout == "long" and array.ndim == 2 else array.swapaxes(-1, -2)

    whole = rows()
    values_of_array(whole[:0] if whole.ndim else whole, str)
    step = max(1, min(_BATCH_ROWS, _BATCH_BYTES * len(whole) // max(1, whole.size * max(4, whole.itemsize))))
    for start in range(0, len(whole), step):
        stop = min(start + step, len(whole))
        yield Batch(values_of_array(rows()[start:stop], lambda index, start=start: f"row {start + index}"))  # type: ignore[misc]
        source.progress(stop / len(whole))


def read_queries(body: bytes) -> Values:
    try:
        array = np.lib.format.read_array(io.BytesIO(body), allow_pickle=False)
    except _FAULTS as error:
        raise _unreadable(error) from None
    if not array.size:
        raise Invalid("empty_series", "The array has no values.")
    return values_of_array(_as_rows(array), lambda index: f"row {index}")
