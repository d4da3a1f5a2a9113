"""CSV and its kin. Arrow's reader takes each chunk that is regular; others are split into cells first."""

import csv
import io
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from app.errors import Invalid, quoted
from app.formats import cells, dates, dialect, layouts
from app.formats.batch import Batch
from app.formats.cells import CODE, DATE, EMPTY, NUMBER
from app.formats.dialect import Sample, Start
from app.formats.grid import Block, Grid
from app.formats.roles import LONG_EXPORT, WIDE_EXPORT
from app.formats.source import BATCH_POINTS, CHUNK, Source, bad_file
from app.kernels import pool
from app.kernels.jit import Array

SAMPLE = 1 << 17  # characters
_ARROW_COLUMNS = 4096  # beyond so many, its cost for each column outweighs its speed
_THREADS = 4
_EXPORTS = (",".join([*WIDE_EXPORT, "t0"]), ",".join(LONG_EXPORT))  # in which any text may be, so nothing is guessed

Chunks = Callable[..., Generator[str, None, None]]  # as `Source.chunks`


def as_chunks(rows: Callable[[], Iterable[Sequence[str]]]) -> Chunks:
    """For formats whose cells are read as CSV's are, so that they share all guesses and messages."""

    def chunks(size: int | None = None) -> Generator[str, None, None]:
        writer = csv.writer(text := io.StringIO())
        for row in rows():
            writer.writerow(row)
            if text.tell() >= (size or CHUNK):
                yield text.getvalue()
                writer = csv.writer(text := io.StringIO())
        yield text.getvalue()

    return chunks


def _head(chunks: Chunks) -> str:
    """Enough text to guess from."""
    text = ""
    with closing(chunks(SAMPLE)) as pieces:
        for piece in islice(pieces, 16):
            text += piece
            if max(text.count("\n"), text.count("\r")) >= 40 or len(text) > 32 * SAMPLE:
                break
    return text


def _ahead(work: Callable[[str], Block | None], texts: Iterable[str]) -> Iterator[tuple[str, Block | None]]:
    """Each text with the result of `work`, which a few threads do in advance."""
    threads, pending = min(_THREADS, pool.threads()), deque[tuple[str, Future[Block | None]]]()
    with ThreadPoolExecutor(threads, "csv") as executor:
        for text in texts:
            pending.append((text, executor.submit(work, text)))
            if len(pending) > threads:
                yield pending[0][0], pending.popleft()[1].result()
        for text, future in pending:
            yield text, future.result()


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
        self.headed = bool(names) or self._start.header is not None
        self.names = names or self._names(written)
        self.kinds = [*sample.column_kinds().tolist(), *[EMPTY] * len(self.names)][: len(self.names)]
        coded = np.logical_or.reduce(cells.matching(sample.texts, r"^0\d+$")[sample.places])
        for column in np.flatnonzero(coded[: len(self.names) if self.headed else 1]):
            self.kinds[column] = CODE if self.kinds[column] == NUMBER else self.kinds[column]
        self._width = int(np.bincount(sample.sizes).argmax())
        numeric = sample.texts.take(sample.places[(sample.kinds == NUMBER) & (sample.column_kinds() == NUMBER)])
        self.decimal = source.options.decimal or decimal or cells.decimal_mark(numeric, self._delimiter)
        if not names:
            skipped = self._start.data if self._start.header is None else self._start.header
            source.report |= {"header": self.headed, "skip_rows": skipped}
            for row in rows[(rows > skipped) & (rows < self._start.data)]:
                source.note(f"{unit} {row + 1}, below the header, has no values and was left out.")
        if not delimiter:
            source.report |= {"delimiter": self._delimiter, "decimal": self.decimal or "."}

    def _names(self, rows: pa.Array) -> list[str]:
        used = int(np.flatnonzero((self._sample.kinds != EMPTY).any(axis=0))[-1]) + 1
        if (row := self._start.header) is None:
            return [""] * used
        written = rows[row].values
        names: list[str] = cells.unmarked(written).to_pylist()
        if written[0].as_py().startswith("#") and (names[0] != "#" or self._delimiter == " "):  # as NumPy writes it
            names = names[1:] if names[0] == "#" else [names[0].lstrip("# "), *names[1:]]
        if self._delimiter != "," and (self._sample.filled() == len(names) + 1).all():
            names.insert(0, "")  # R names no column of row names
        while len(names) > used and not names[-1]:
            names.pop()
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

    def _regular(self, types: dict[int, pa.DataType], numbers: list[int], text: str) -> Block | None:
        """None unless every row is of the usual width and is not blank, and every number is plain."""
        if self._delimiter == " " or self._width > _ARROW_COLUMNS:
            return None
        if (has_quotes := '"' in text) and (f'{self._delimiter} "' in text or text.count('"') % 2):
            return None
        data, names = text.encode(), [*map(str, range(self._width))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={str(column): kind for column, kind in types.items()},
                    include_columns=[*map(str, types)],
                    null_values=cells.MISSING_MARKERS,
                    decimal_point=self.decimal or ".",
                ),
            )
        except (pa.ArrowInvalid, pa.ArrowKeyError):
            return None
        if not len(table):
            return None
        values = table.select([*map(str, numbers)])
        matrix = np.concatenate(
            [batch.to_tensor(null_to_nan=True).to_numpy() for batch in values.to_batches() if len(batch)]
        )
        others = {
            column: table[str(column)].combine_chunks() for column in types.keys() - numbers if column < len(self.names)
        }
        if any(one.null_count for one in others.values()):
            return None
        others = {column: _tidied(one) if pa.types.is_dictionary(one.type) else one for column, one in others.items()}
        if all(one.null_count for one in values.columns):
            blank = np.flatnonzero(np.isnan(matrix).all(axis=1))
            if any(not any(one[row].as_py() for one in others.values()) for row in blank.tolist()):
                return None
        return Block(others, matrix, np.arange(len(table)))

    def _irregular(self, rows: pa.Array, first: int, texts: list[int], numbers: list[int]) -> Iterator[Block]:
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
                f"{self.unit} {first + row}, which starts {quoted(rows[row].values[:3].to_pylist())}, has {sizes[row]} "
                f"cells, but the table has {len(self.names)} columns. Mend or remove it, or set delimiter."
            )

        def where(index: int) -> str:
            return f"{self.unit} {lines[index // len(numbers)]}, {self.shown(numbers[index % len(numbers)])},"

        matrix = cells.numbers(flat.take(places[:, numbers].ravel()), self.decimal, where).reshape(len(kept), -1)
        yield Block({at: _tidied(pc.dictionary_encode(flat.take(places[:, at]))) for at in texts}, matrix, lines)

    def blocks(self, texts: list[int], numbers: list[int], times: Sequence[int] = ()) -> Iterator[Block]:
        types = dict.fromkeys(texts, pa.dictionary(pa.int32(), pa.string())) | dict.fromkeys(numbers, pa.float64())
        types |= {column: kind for column in times if (kind := self._type_of_time(column))}
        types |= dict.fromkeys(range(len(self.names), self._width), pa.null())
        line = self._start.data + 1
        for text, block in _ahead(partial(self._regular, types, numbers), self._body()):
            if block:
                yield block._replace(lines=block.lines + line)
                line += len(block.lines)
            elif len(rows := dialect.split(text, self._delimiter, line)):
                yield from self._irregular(rows, line, texts, numbers)
                line += len(rows)

    def _body(self) -> Iterator[str]:
        above = self._start.data
        for text in self._chunks():
            end, found = dialect.end_of_rows(text, self._delimiter, above)
            above -= found
            if end < len(text):
                yield text[end:]


def _tidied(texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(texts.indices, cells.unmarked(texts.dictionary.cast(pa.large_string())))


def read(source: Source) -> Iterator[Batch]:
    return layouts.read(source, Delimited(source, partial(source.chunks, quoted=True)))
