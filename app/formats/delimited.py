"""CSV and its kin. Kernels read each chunk that is regular. Others are split into texts first, which is slower."""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, counted, quoted
from app.formats import cells, dates, dialect, layouts, marks, regular
from app.formats.batch import Batch
from app.formats.cells import CODE, DATE, EMPTY, NUMBER
from app.formats.dialect import Sample, Start
from app.formats.grid import Block, Grid
from app.formats.pipeline import ahead
from app.formats.roles import LONG_EXPORT, WIDE_EXPORT
from app.formats.source import BATCH_POINTS, CHUNK, Chunk, Source, bad_file, decoded
from app.kernels.jit import Array

SAMPLE = 1 << 17  # bytes
_EXPORTS = (",".join([*WIDE_EXPORT, "t0"]), ",".join(LONG_EXPORT))  # in which any text may be, so nothing is guessed

_Types = dict[int, pa.DataType | None]  # columns of text, each with the type that it is expected to spell
Chunks = Callable[..., Generator[Chunk, None, None]]  # as `Source.raw_chunks`


def as_chunks(rows: Callable[[], Iterable[Sequence[str]]]) -> Chunks:
    """For formats whose cells are read as CSV's are, so that they share all guesses and messages."""

    def chunks(size: int | None = None) -> Generator[Chunk, None, None]:
        writer = csv.writer(text := io.StringIO())
        for row in rows():
            writer.writerow(row)
            if text.tell() >= (size or CHUNK):
                yield [memoryview(text.getvalue().encode())]
                writer = csv.writer(text := io.StringIO())
        yield [memoryview(text.getvalue().encode())]

    return chunks


def _head(chunks: Chunks) -> str:
    """Enough text to guess from."""
    text = ""
    with closing(chunks(SAMPLE)) as pieces:
        for piece in islice(pieces, 16):
            text += decoded(piece)
            if max(text.count("\n"), text.count("\r")) >= 40 or len(text) > 32 * SAMPLE:
                break
    return text


class Delimited(Grid):
    def __init__(
        self,
        source: Source,
        chunks: Chunks,
        *,
        delimiter: str | None = None,
        decimal: str | None = None,
        names: list[str] | None = None,
        unit: str = "line",
    ) -> None:
        """The keywords are for formats that come here as CSV, and so know these things."""
        self._splitter = regular.Splitter()
        self._chunks, self.unit, head = chunks, unit, _head(chunks)
        if exported := not names and head.startswith(_EXPORTS) and source.options.delimiter is None:
            delimiter, decimal = ",", "."
        self._delimiter = delimiter or dialect.delimiter_of(head, source.options)
        whole = Sample.of(written := dialect.split(head, self._delimiter))
        self._start = Start(None, 0) if names else Start(0, 1) if exported else dialect.start_of(whole, source.options)
        rows = np.flatnonzero(whole.filled())
        self._sample = sample = whole.only(rows[rows >= self._start.data])
        if not len(sample.sizes):
            raise Invalid("empty_file", "The file holds no series: there are no rows below its header.")
        self.expected_rows = int(1.25 * len(written) * source.size() / len(head))
        self._width = int(np.bincount(sample.sizes).argmax())
        header = names or self._header(source, written, head)
        self._start = self._start if header else Start(None, self._start.data)
        used = int(np.flatnonzero((sample.kinds != EMPTY).any(axis=0))[-1]) + 1
        while not names and len(header) > used and not header[-1]:
            header.pop()
        self.headed, self.names = bool(header), header or [""] * used
        self.kinds = [*sample.column_kinds().tolist(), *[EMPTY] * len(self.names)][: len(self.names)]
        coded = np.logical_or.reduce(cells.matching(sample.texts, r"^0\d+$")[sample.places])
        for column in np.flatnonzero(coded[: len(self.names) if self.headed else 1]):
            self.kinds[column] = CODE if self.kinds[column] == NUMBER else self.kinds[column]
        numeric = sample.texts.take(sample.places[(sample.kinds == NUMBER) & (sample.column_kinds() == NUMBER)])
        self.decimal = source.options.decimal or decimal or cells.decimal_mark(numeric, self._delimiter)
        if not names:
            skipped = self._start.data if self._start.header is None else self._start.header
            source.report |= {"header": self.headed, "skip_rows": skipped}
            for row in rows[(rows > (self._start.lower or skipped)) & (rows < self._start.data)]:
                source.note(f"{unit} {row + 1}, below the header, has no values and was left out.")
        if not delimiter:
            source.report |= {"delimiter": self._delimiter, "decimal": self.decimal or "."}

    def _header(self, source: Source, rows: pa.Array, head: str) -> list[str]:
        """The columns' names, or none."""
        if (row := self._start.header) is None:
            return []
        written, spaced = rows[row].values, self._delimiter == " "
        names: list[str] = marks.unmarked(written).to_pylist()
        if dialect.states_sizes(names, self._width):
            source.note(f"line {row + 1} gives sizes and classes, {quoted(names[2:])}, whose numbers are the labels.")
            return [*(f"v{at}" for at in range(1, self._width)), "label"]
        if self._start.lower is not None:
            names = dialect.paired(names, marks.unmarked(rows[self._start.lower].values).to_pylist())
        if all(re.fullmatch("'.*'", name) for name in names):  # as PhysioNet writes them
            names = [name[1:-1] for name in names]
        comment = written[0].as_py().startswith(("#", "%") if spaced else "#")
        if comment and (len(names[0]) > 1 or spaced):  # as NumPy and MATLAB write it
            names = names[1:] if len(names[0]) == 1 else [names[0].lstrip("#% "), *names[1:]]
        if spaced and (self._sample.sizes == self._width).all() and len(names) != self._width:
            names = re.split(r"\0(?![(\[])", "\0".join(names))  # a unit belongs to the name before it
            names = [name.replace("\0", " ") for name in names]
            if (len(names) > self._width or (comment and len(names) < self._width)) and not source.options.header:
                dialect.check_no_lost_role(names, row + 1, self._start.data)
                source.note(f"line {row + 1} does not have one name for each column, and was left out.")
                return []
        numbered = self._delimiter != "," or re.search(r'[\r\n]"\d+",', head)
        if numbered and (self._sample.filled() == len(names) + 1).all():
            names.insert(0, "")  # R names no column of row names
        return names

    def _places(self, columns: Sequence[int]) -> Array:
        known, places = np.array(columns, np.int64), self._sample.places
        return np.where(known < places.shape[1], places.take(known, 1, mode="clip"), len(self._sample.texts) - 1)

    def sample(self, column: int) -> list[str]:
        return self._sample.texts.take(self._places([column])[:, 0]).to_pylist()  # type: ignore[no-any-return]

    def sample_numbers(self, columns: Sequence[int]) -> Array:
        places = self._places(columns)
        return cells.numbers_or_nan(self._sample.texts.take(places.ravel()), self.decimal).reshape(places.shape)

    def _type_of_time(self, column: int) -> pa.DataType | None:
        kinds = {NUMBER: (pa.int64(), pa.float64()), DATE: dates.ISO_TYPES}.get(self.kinds[column], ())
        for kind in kinds:
            with suppress(pa.ArrowInvalid):
                cells.strings(self.sample(column)).cast(kind)
                return kind
        return None

    def _regular(self, texts: _Types, numbers: list[int], chunk: Chunk) -> tuple[dict[int, pa.Array], Array] | Chunk:
        """The chunk itself, unless every row is of the usual width, is not blank, and has only sound cells."""
        if self._delimiter == " " or max([*texts, *numbers]) >= self._width:
            return chunk
        if not (table := self._splitter.split(chunk, self._delimiter, self._width)):
            return chunk
        try:
            if not all(_empty(regular.texts(table, at)).all() for at in range(len(self.names), self._width)):
                return chunk
            matrix, gaps = regular.numbers(table, numbers, self.decimal)
            others = {
                at: regular.times(table, at, kind, self.decimal) if kind else regular.texts(table, at)
                for at, kind in texts.items()
            }
        except (pa.ArrowInvalid, Invalid):
            return chunk
        blank = gaps and np.logical_and.reduce([np.isnan(matrix).all(axis=1), *map(_empty, others.values())]).any()
        return chunk if blank else (others, matrix)

    def _irregular(self, rows: pa.Array, first: int, texts: _Types, numbers: list[int]) -> Iterator[Block]:
        sizes = pc.list_value_length(rows).to_numpy()
        if len(rows) > 1 and len(rows) * max(len(self.names), int(sizes.max())) > BATCH_POINTS:
            half = len(rows) // 2
            yield from self._irregular(rows[:half], first, texts, numbers)
            yield from self._irregular(rows[half:], first + half, texts, numbers)
            return
        flat = dialect.flattened(rows)
        places = dialect.places(rows, np.arange(max(len(self.names), int(sizes.max()))))
        filled = (pc.binary_length(pc.utf8_trim_whitespace(flat)).to_numpy() > 0)[places]
        if not len(kept := np.flatnonzero(filled.any(axis=1))):
            return
        places, lines = places[kept], first + kept
        extra = filled[kept, len(self.names) :].any(axis=1)
        if self.open_ended:
            numbers, extra = [*numbers, *range(len(self.names), places.shape[1])], extra & False
        short = (sizes[kept] <= max(texts, default=-1)) | (sizes[kept] <= numbers[0])
        if (wrong := extra | short).any():
            row = int(kept[wrong.argmax()])
            raise bad_file(
                f"{self.unit} {first + row}, which starts {quoted(rows[row].values[:3].to_pylist())}, has "
                f"{counted(sizes[row], 'cell')}, but the table has {counted(len(self.names), 'column')}. "
                "Mend or remove it, or set delimiter."
            )

        def where(index: int) -> str:
            return f"{self.unit} {lines[index // len(numbers)]}, {self.shown(numbers[index % len(numbers)])},"

        try:
            matrix = cells.numbers(flat.take(places[:, numbers].ravel()), self.decimal, where).reshape(len(kept), -1)
        except Invalid as error:
            mend = " To leave a column out, list the others in value_columns." if len(numbers) > 1 else ""
            raise bad_file(error.message + mend) from None
        others = {at: marks.tidied(pc.dictionary_encode(flat.take(places[:, at]))) for at in texts}
        yield Block({at: regular.typed(one, texts[at], self.decimal) for at, one in others.items()}, matrix, lines)

    def blocks(self, texts: list[int], numbers: list[int], times: Sequence[int] = ()) -> Iterator[Block]:
        kinds = {at: self._type_of_time(at) if at in times else None for at in texts}
        line = self._start.data + 1
        for result in ahead(partial(self._regular, kinds, numbers), self._body()):
            if isinstance(result, tuple):
                yield Block(*result, range(line, line := line + len(result[1])))
            elif len(rows := dialect.split(decoded(result), self._delimiter, line)):
                yield from self._irregular(rows, line, kinds, numbers)
                line += len(rows)

    def _body(self) -> Iterator[Chunk]:
        above = self._start.data
        for chunk in self._chunks():
            if not above:
                yield chunk
                continue
            text = chunk[0] if len(chunk) == 1 else memoryview(b"".join(chunk))
            end, found = dialect.end_of_rows(text, self._delimiter, above)
            above -= found
            yield [text[end:]]


def _empty(column: pa.Array) -> Array:
    if not pa.types.is_dictionary(column.type):
        return np.zeros(len(column), np.bool_)
    return (pc.binary_length(column.dictionary).to_numpy() == 0).take(column.indices.to_numpy())  # type: ignore[no-any-return]


def read(source: Source) -> Iterator[Batch]:
    return layouts.read(source, Delimited(source, partial(source.raw_chunks, quoted=True)))
