"""A whole table in memory. With a point a row, no series is known to be whole before the last row."""

import bisect
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.errors import Invalid
from app.formats import fields, grouping
from app.formats.batch import Namer
from app.formats.grid import Grid
from app.formats.lexicon import Lexicon
from app.kernels.jit import Array

MANY = 1024  # series, beyond which their next rows do not all stay in the cache
_TICKS = (pa.int64(), pa.float64())


def encoded(column: pa.Array) -> pa.Array:
    return column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column, null_encoding="encode")


class _Pile:
    """Rows that are copied into place as they come. Room costs nothing until it is used, and moving costs much."""

    def __init__(self, expected: int) -> None:
        self._expected, self._room = expected, np.empty(0)
        self.rows = self._room

    def extend(self, rows: Array, order: Array | None) -> None:
        held, size = len(self.rows), len(self.rows) + len(rows)
        kind = np.result_type(self.rows, rows) if held else rows.dtype
        if size > len(self._room) or kind != self._room.dtype:
            self._room = np.empty((self._expected if size <= self._expected else 2 * size, *rows.shape[1:]), kind)
            if held:
                self._room[:held] = self.rows
        if order is None:
            self._room[held:size] = rows
        else:
            grouping.taken(rows.astype(kind, copy=False), order, self._room[held:size])
        self.rows = self._room[:size]


class _Column:
    """Text becomes one dictionary array, whose codes count up in the order in which the file has its texts."""

    def __init__(self, expected: int) -> None:
        self.lexicon, self._codes = Lexicon(), _Pile(expected)
        self._kind, self._ticks, self._typed = pa.null(), _Pile(expected), list[pa.Array]()

    def coded(self, chunk: pa.Array) -> pa.Array | Array:
        """Codes, if it is text. A file's times come typed until one does not fit the type, and then all are text."""
        if not pa.types.is_dictionary(chunk.type):
            if not self.lexicon.size:
                return chunk
            chunk = encoded(fields.texts_of(chunk).fill_null(""))
        elif len(self._ticks.rows) or self._typed:
            earlier, self._ticks, self._typed = self.whole(), _Pile(0), []
            self.extend(self.coded(encoded(fields.texts_of(earlier).fill_null(""))), None)
        codes = self.lexicon.codes(chunk.dictionary)
        return codes if len(codes) == len(chunk) else codes.take(chunk.indices.to_numpy())

    def extend(self, chunk: pa.Array | Array, order: Array | None) -> None:
        if isinstance(chunk, np.ndarray):
            self._codes.extend(chunk, order)
        elif self._typed or chunk.null_count or not (pa.types.is_timestamp(chunk.type) or chunk.type in _TICKS):
            self._typed.append(chunk if order is None else chunk.take(order))
        else:
            self._kind = chunk.type
            self._ticks.extend(chunk.view(pa.int64()).to_numpy(), order)

    def whole(self) -> pa.Array:
        if self.lexicon.size:
            return pa.DictionaryArray.from_arrays(self._codes.rows, self.lexicon.texts(), safe=False)
        chunks = ([pa.array(self._ticks.rows).view(self._kind)] if len(self._ticks.rows) else []) + self._typed
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


@dataclass
class Table:
    cells: dict[int, pa.Array]
    numbers: Array  # (rows, value columns)
    where: Namer
    skips: bool = False  # whether blank rows lay between these

    @classmethod
    def of(cls, grid: Grid, texts: list[int], numbers: list[int], times: list[int], key: int | None) -> "Table":
        """Within each block, rows with like texts in column `key` may be moved together.

        Where many series are mixed, that keeps the later search for each one's rows within the cache.
        """
        expected = min(grid.expected_rows, limits.LONG_VALUES // len(numbers))
        matrix, columns = _Pile(expected), {at: _Column(expected) for at in texts}
        starts, lines, moves = list[int](), list[range | Array](), list[Array | None]()
        for block in grid.blocks(texts, numbers, times):
            if matrix.rows.size + block.numbers.size > limits.LONG_VALUES:
                message = f"A table with a point a row may have {limits.LONG_VALUES} values. Split the file."
                raise Invalid("file_too_large", message)
            chunks = {at: columns[at].coded(chunk) for at, chunk in block.cells.items()}
            coarse = grouping.coarse(chunks[key]) if key is not None and columns[key].lexicon.size > MANY else None
            order = None if coarse is None else grouping.rough_order(coarse)
            starts.append(len(matrix.rows))
            lines.append(block.lines)
            moves.append(coarse)  # which is a quarter of the size of the order
            matrix.extend(block.numbers, order)
            for at, chunk in chunks.items():
                columns[at].extend(chunk, order)

        def where(row: int) -> str:
            place = bisect.bisect_right(starts, row) - 1
            coarse, own = moves[place], row - starts[place]
            return f"{grid.unit} {lines[place][own if coarse is None else grouping.rough_order(coarse)[own]]}"

        whole = {at: columns.pop(at).whole() for at in texts}
        return cls(whole, matrix.rows, where, lines[-1][-1] - lines[0][0] >= len(matrix.rows))
