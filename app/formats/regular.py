"""Delimited text whose rows all have one width, read a column at a time.

Arrow's CSV reader alone takes all the time that an import may. These kernels find the cells and read the plain ones,
and leave every other cell to the code that reads irregular text, so that both give the same result.
"""

import threading
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.formats import cells, literals
from app.formats.literals import MARGIN, NO_INTEGER, word
from app.formats.source import Chunk
from app.kernels import simd
from app.kernels.jit import Array, entry, i64, inlined, u64

_LF, _CR, _SPACE, _QUOTE, _APOSTROPHE, _TILDE = b"\n\r \"'~"
_MICROSECONDS = (pa.timestamp("us"), pa.timestamp("us", "UTC"))


class Cells(NamedTuple):
    """Cell `row * width + column` lies between that entry of `ends` and the next."""

    text: Array  # uint8, with a line end before it and `MARGIN` bytes after it
    ends: Array  # int32
    width: int
    rows: int
    spare: Array  # as long as `text`


@inlined
def _where(bytes_: simd.Vec, byte: int) -> int:
    return (bytes_ <= byte) & ~(bytes_ < byte)  # type: ignore[no-any-return]


@entry
def _find_ends(text: Array, delimiter: int, width: int, ends: Array) -> int:
    """The number of cells. 0 if a row is of another width, or a quotation mark is not at a cell's edge or doubled."""
    count, row_end, quoted = 0, width, False
    for first in range(1, len(text) - MARGIN, 64):
        some = simd.load(text, first, 64)
        marks = _where(some, delimiter) | _where(some, _LF) | _where(some, _CR) | _where(some, _QUOTE)
        while marks:
            at = first + simd.lowest_bit(marks)
            marks, byte = marks & (marks - 1), text[u64(at)]
            if byte == _QUOTE:
                beside, quoted = text[u64(at + 1 if quoted else at - 1)], not quoted
                if not (beside == delimiter) | (beside == _LF) | (beside == _CR) | (beside == _QUOTE):
                    return 0
            elif not quoted and (byte != _CR or text[u64(at + 1)] != _LF):
                count += 1
                ends[u64(count)] = at
                if byte != delimiter:
                    if count != row_end:
                        return 0
                    row_end += width
    return 0 if quoted else count


@inlined
def _bounds(text: Array, ends: Array, cell: int) -> tuple[int, int]:
    """Within its quotation marks, if it has any."""
    start, stop = ends[u64(cell)] + 1, i64(ends[u64(cell + 1)])
    stop -= (stop > start) & (text[u64(stop - 1)] == _CR)
    quoted = text[u64(start)] == _QUOTE
    return start + quoted, stop - quoted


@entry
def _read_numbers(table: Cells, columns: Array, point: int, numbers: Array) -> int:
    """Returns how many are NaN: the empty ones, and those that were declined."""
    text, ends, gaps = table.text, table.ends, 0
    for row in range(table.rows):
        for place in range(len(columns)):
            start, stop = _bounds(text, ends, row * table.width + columns[place])
            numbers[row, place] = number = literals.number(text, start, stop, point)
            gaps += number != number
    return gaps


@entry
def _read_integers(table: Cells, column: int, integers: Array) -> bool:
    text, ends = table.text, table.ends
    for row in range(table.rows):
        start, stop = _bounds(text, ends, row * table.width + column)
        integers[row] = integer = literals.integer(text, start, stop)
        if integer == NO_INTEGER:
            return False
    return True


@entry
def _read_timestamps(table: Cells, column: int, zoned: bool, ticks: Array) -> bool:
    text, ends = table.text, table.ends
    for row in range(table.rows):
        start, stop = _bounds(text, ends, row * table.width + column)
        ticks[row] = tick = literals.timestamp(text, start, stop, zoned)
        if tick == NO_INTEGER:
            return False
    return True


@inlined
def _shared(text: Array, one: int, other: int, size: int) -> int:
    """How many bytes are alike from two places, up to `size`."""
    at = 0
    while size - at > 8 and word(text, one + at) == word(text, other + at):
        at += 8
    return min(size, at + (simd.lowest_bit(i64(word(text, one + at) ^ word(text, other + at))) >> 3))


@entry
def _copy_texts(table: Cells, chosen: Array, codes: Array, offsets: Array, copy: Array) -> tuple[int, bool]:
    """One text for each run of like cells. Returns their number, and whether all are ASCII with nothing to trim."""
    text, ends = table.text, table.ends
    count, filled, plain, before, size = 0, 0, True, 0, -1
    for index in range(len(chosen)):
        start, stop = _bounds(text, ends, chosen[index])
        if _shared(text, before, start, stop - start) < stop - start or size != stop - start:
            before, size, unusual = start, stop - start, 0
            for at in range(start, stop, 32):
                some = simd.load(text, at, 32)
                simd.store(copy, filled + at - start, some)
                unusual |= ((some < _SPACE) | (some > _TILDE) | _where(some, _QUOTE)) & ((1 << min(32, stop - at)) - 1)
            if unusual:
                at = start
                while at < stop:
                    copy[filled] = text[at]
                    at, filled = at + 1 + (text[at] == _QUOTE), filled + 1
            else:
                filled += size
            first, last = text[u64(start)], text[u64(stop - 1)]
            plain &= (unusual == 0) & (first != _SPACE) & (first != _APOSTROPHE) & (last != _SPACE)
            count += 1
            offsets[u64(count)] = filled
        codes[index] = count - 1
    return count, plain


class Splitter(threading.local):
    """Each thread uses its memory again, since fresh memory costs more than parsing does."""

    _room = Cells(np.empty(0), np.empty(0), 0, 0, np.empty(0))

    def split(self, chunk: Chunk, delimiter: str, width: int) -> Cells | None:
        """None unless the text is regular. The cells last until the thread's next call."""
        if not 0 < (length := sum(map(len, chunk))) < 1 << 30:
            return None
        size = 1 + length + (chunk[-1][-1] != _LF)
        if size + MARGIN > len(self._room.text):
            room = size + MARGIN + size // 8
            self._room = Cells(np.empty(room, np.uint8), np.empty(room, np.int32), 0, 0, np.empty(room, np.uint8))
        text, ends = self._room.text[: size + MARGIN], self._room.ends
        text[0], text[size - 1], text[size:], ends[0] = _LF, _LF, 0, 0
        np.concatenate([np.frombuffer(piece, np.uint8) for piece in chunk], out=text[1 : 1 + length])
        count = _find_ends(text, ord(delimiter), width, ends)
        return self._room._replace(width=width, rows=count // width) if count else None


def _texts(table: Cells, chosen: Array) -> tuple[pa.Array, bool]:
    codes, offsets = np.empty(len(chosen), np.int32), np.empty(len(chosen) + 1, np.int64)
    copy, offsets[0] = table.spare, 0
    count, plain = _copy_texts(table, chosen, codes, offsets, copy)
    buffers = (pa.py_buffer(one.copy()) for one in (offsets[: count + 1], copy[: offsets[count]]))
    runs = pa.LargeStringArray.from_buffers(count, *buffers)
    if not plain:
        runs.validate(full=True)
    return pa.DictionaryArray.from_arrays(codes, runs, safe=False), plain


def _column(table: Cells, column: int) -> Array:
    return np.arange(column, table.rows * table.width, table.width)


def texts(table: Cells, column: int) -> pa.Array:
    """As a `Block` has them. Raises `ArrowInvalid` if they are not UTF-8."""
    written, plain = _texts(table, _column(table, column))
    return written if plain else cells.tidied(written)


def numbers(table: Cells, columns: list[int], decimal: str | None) -> tuple[Array, bool]:
    """(rows, columns), and whether any may be missing. Raises `Invalid` for a cell that is no number."""
    matrix, places = np.empty((table.rows, len(columns))), np.array(columns, np.int64)
    if gaps := _read_numbers(table, places, ord(decimal or "."), matrix):
        rows, at = np.divmod(declined := np.flatnonzero(np.isnan(matrix)), len(columns))
        written, _ = _texts(table, rows * table.width + places[at])
        matrix.flat[declined] = cells.numbers(written.dictionary, decimal, str)[written.indices.to_numpy()]
    return matrix, bool(gaps)


def times(table: Cells, column: int, kind: pa.DataType, decimal: str | None) -> pa.Array:
    """Of this type if all are, and else as texts."""
    ticks = np.empty(table.rows, np.int64)
    if kind == pa.float64():
        floats = np.empty((table.rows, 1))
        if not _read_numbers(table, np.array([column]), ord(decimal or "."), floats):
            return pa.array(floats[:, 0])
    elif (kind == pa.int64() and _read_integers(table, column, ticks)) or (
        kind in _MICROSECONDS and _read_timestamps(table, column, bool(kind.tz), ticks)
    ):
        return pa.array(ticks).view(kind)
    return typed(texts(table, column), kind, decimal)


def typed(written: pa.Array, kind: pa.DataType | None, decimal: str | None) -> pa.Array:
    """Texts as this type if all are of it, and else as they are."""
    with suppress(pa.ArrowInvalid):
        if kind and (decimal != "," or kind != pa.float64()):
            return written.dictionary.cast(kind).take(written.indices)
    return written
