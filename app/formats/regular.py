"""Delimited text whose rows all have one width, read a column at a time.

Arrow's CSV reader alone takes all the time that an import may. These kernels find the cells and read the plain ones,
and leave every other cell to the code that reads irregular text, so that both give the same result.
"""

import threading
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.formats import cells, literals, marks
from app.formats.literals import DATE_AND_TIME, MARGIN, NO_INTEGER, matches, word
from app.formats.source import Chunk
from app.kernels import simd
from app.kernels.jit import Array, entry, i64, inlined, u64

_LF, _CR, _SPACE, _QUOTE, _APOSTROPHE, _TILDE = b"\n\r \"'~"
_FRONT = 8  # bytes
_AT_ONCE = 512  # cells, whose words are fetched one by one and then read several at a time
_MICROSECONDS = (pa.timestamp("us"), pa.timestamp("us", "UTC"))


class Cells(NamedTuple):
    """Cell `row * width + column` lies between that entry of `ends` and the next."""

    text: Array  # uint8, with `_FRONT` line ends before it and `MARGIN` bytes after it
    ends: Array  # int32
    width: int
    rows: int
    bare: bool  # whether it has no quotation mark and no carriage return
    spare: Array  # as long as `text`


@inlined
def _marks(text: Array, first: int, delimiter: int) -> int:
    """Which of 64 bytes may stand beside a quotation mark."""
    some = simd.load(text, first, 64)
    return matches(some, delimiter) | matches(some, _LF) | matches(some, _CR) | matches(some, _QUOTE)


@inlined
def _odd_so_far(bits: int) -> int:
    for shift in (1, 2, 4, 8, 16, 32):
        bits ^= bits << shift
    return bits


@entry
def _find_ends(text: Array, delimiter: int, width: int, ends: Array) -> tuple[int, bool]:
    """The rows, and whether they are bare. 0 if one is of another width, or a quotation mark is amid a cell alone."""
    count = rows = quoted = unusual = 0  # the last two have a bit for each byte
    for first in range(_FRONT, len(text) - MARGIN, 64):
        some = simd.load(text, first, 64)
        quotes, returns, breaks = matches(some, _QUOTE), matches(some, _CR), matches(some, _LF)
        quoted >>= 63
        if quotes | returns:
            unusual, quoted = 1, quoted ^ _odd_so_far(quotes)
            breaks |= returns & ~matches(simd.load(text, first + 1, 64), _LF)
            if quotes & ~(quoted & _marks(text, first - 1, delimiter) | ~quoted & _marks(text, first + 1, delimiter)):
                return 0, False
        marks, at = (breaks | matches(some, delimiter)) & ~quoted, count + 1
        count, rows = count + simd.count_bits(marks), rows + simd.count_bits(breaks & ~quoted)
        while marks:  # eight at a time, since the processor cannot foresee their number
            for place in range(8):
                ends[u64(at + place)], marks = first + simd.lowest_bit(marks), marks & (marks - 1)
            at += 8
    regular = quoted >= 0 and count == rows * width
    for cell in range(width, count + 1, width):
        regular &= text[u64(ends[u64(cell)])] != delimiter
    return rows * regular, not unusual


@inlined
def _bounds(table: Cells, cell: int) -> tuple[int, int]:
    """Within its quotation marks, if it has any."""
    start, stop = table.ends[u64(cell)] + 1, i64(table.ends[u64(cell + 1)])
    if table.bare:
        return start, stop
    stop -= (stop > start) & (table.text[u64(stop - 1)] == _CR)
    quoted = table.text[u64(start)] == _QUOTE
    return start + quoted, stop - quoted


@entry
def _read_numbers(table: Cells, columns: Array, point: int, numbers: Array) -> int:
    """Returns how many are NaN: the empty ones, and those that were declined."""
    step, gaps = max(1, _AT_ONCE // len(columns)), 0
    chosen = (np.arange(step).reshape(-1, 1) * table.width + columns).ravel()  # counted from a step's first
    heads, tails, sizes = np.empty(len(chosen), np.uint64), np.empty(len(chosen), np.uint64), np.empty_like(chosen)
    for first in range(0, table.rows, step):
        own, declined = numbers[first : first + step].reshape(-1), 0
        for at in range(len(own)):
            start, stop = _bounds(table, first * table.width + chosen[at])
            heads[at], tails[at], sizes[at] = word(table.text, start), word(table.text, stop - 8), stop - start
        for at in range(len(own)):
            own[at] = number = literals.short_number(heads[at], tails[at], sizes[at], point)
            declined += number != number
        for at in range(len(own) if declined else 0):
            if own[at] != own[at]:
                start, stop = _bounds(table, first * table.width + chosen[at])
                own[at] = number = literals.number(table.text, start, stop, point)
                gaps += number != number
    return gaps


@entry
def _read_integers(table: Cells, column: int, integers: Array) -> bool:
    for row in range(table.rows):
        start, stop = _bounds(table, row * table.width + column)
        integers[row] = integer = literals.integer(table.text, start, stop)
        if integer == NO_INTEGER:
            return False
    return True


@entry
def _read_timestamps(table: Cells, column: int, zoned: bool, ticks: Array) -> bool:
    words, sizes = np.empty((3, _AT_ONCE), np.uint64), np.empty(_AT_ONCE, np.int64)
    for first in range(0, table.rows, _AT_ONCE):
        own, sound, endings = ticks[first : first + _AT_ONCE], True, zoned
        for at in range(len(own)):
            start, stop = _bounds(table, (first + at) * table.width + column)
            words[0, at], words[1, at] = word(table.text, start), word(table.text, start + 8)
            words[2, at], sizes[at] = word(table.text, start + 11), stop - start
        for at in range(len(own)):
            own[at] = tick = literals.moment(words[0, at], words[1, at], words[2, at], sizes[at])
            sound &= tick != NO_INTEGER
            endings |= sizes[at] > DATE_AND_TIME
        for at in range(len(own) if endings else 0):
            if zoned or sizes[at] > DATE_AND_TIME:
                start, stop = _bounds(table, (first + at) * table.width + column)
                own[at] = literals.with_ending(own[at], table.text, start + DATE_AND_TIME, stop, zoned)
                sound &= own[at] != NO_INTEGER
        if not sound:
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
def _copy_texts(table: Cells, chosen: Array, codes: Array, offsets: Array) -> int:
    """Into `spare`, one text for each run of like cells. Returns their number."""
    text, copy = table.text, table.spare
    count, filled, before, size = 0, 0, 0, -1
    for index in range(len(chosen)):
        start, stop = _bounds(table, chosen[index])
        if _shared(text, before, start, stop - start) < stop - start or size != stop - start:
            before, size, quotes = start, stop - start, 0
            for at in range(start, stop, 32):
                some = simd.load(text, at, 32)
                simd.store(copy, filled + at - start, some)
                quotes |= 0 if table.bare else matches(some, _QUOTE) & ((1 << min(32, stop - at)) - 1)
            if quotes:
                while start < stop:
                    copy[filled] = text[start]
                    start, filled = start + 1 + (text[start] == _QUOTE), filled + 1
            else:
                filled += size
            count += 1
            offsets[u64(count)] = filled
        codes[index] = count - 1
    return count


@entry
def _are_plain(texts: Array, offsets: Array) -> bool:
    """Whether all are printable ASCII, with nothing to trim."""
    plain, marked = True, False
    for at in range(offsets[-1]):
        plain &= (texts[u64(at)] >= _SPACE) & (texts[u64(at)] <= _TILDE)
        marked |= (texts[u64(at)] == _SPACE) | (texts[u64(at)] == _APOSTROPHE)
    for index in range(len(offsets) - 1 if marked else 0):
        start, stop = u64(offsets[index]), u64(offsets[index + 1])
        if start < stop:
            plain &= (texts[start] != _SPACE) & (texts[start] != _APOSTROPHE) & (texts[stop - u64(1)] != _SPACE)
    return plain


class Splitter(threading.local):
    """Each thread uses its memory again, since fresh memory costs more than parsing does."""

    _room = Cells(np.empty(0), np.empty(0), 0, 0, False, np.empty(0))

    def split(self, chunk: Chunk, delimiter: str, width: int) -> Cells | None:
        """None unless the text is regular. The cells last until the thread's next call."""
        if not 0 < (length := sum(map(len, chunk))) < 1 << 30:
            return None
        size = _FRONT + length + (chunk[-1][-1] != _LF)
        if size + MARGIN > len(self._room.text):
            text = np.empty(size + MARGIN + size // 8, np.uint8)
            self._room = Cells(text, np.empty(len(text), np.int32), 0, 0, False, np.empty_like(text))
        text, ends = self._room.text[: size + MARGIN], self._room.ends
        text[:_FRONT], text[size - 1], text[size:], ends[0] = _LF, _LF, 0, _FRONT - 1
        np.concatenate([np.frombuffer(piece, np.uint8) for piece in chunk], out=text[_FRONT : _FRONT + length])
        rows, bare = _find_ends(text, ord(delimiter), width, ends)
        return self._room._replace(width=width, rows=rows, bare=bare) if rows else None


def _texts(table: Cells, chosen: Array) -> tuple[pa.Array, bool]:
    """Also returns whether they are plain."""
    codes, offsets = np.empty(len(chosen), np.int32), np.empty(len(chosen) + 1, np.int64)
    offsets[0] = 0
    offsets = offsets[: _copy_texts(table, chosen, codes, offsets) + 1]
    offsets, copy = offsets if len(offsets) > len(codes) else offsets.copy(), table.spare[: offsets[-1] + MARGIN].copy()
    runs = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(copy))
    if not (plain := _are_plain(copy, offsets)):
        runs.validate(full=True)
    return pa.DictionaryArray.from_arrays(codes, runs, safe=False), plain


def texts(table: Cells, column: int) -> pa.Array:
    """As a `Block` has them. Raises `ArrowInvalid` if they are not UTF-8."""
    written, plain = _texts(table, np.arange(column, table.rows * table.width, table.width))
    return written if plain else marks.tidied(written)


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
