"""Parquet and Arrow: a table of plain columns in any layout, or a series a row in columns of lists."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.errors import Invalid, quoted
from app.formats import cells, clues, fields, layouts, records
from app.formats.batch import Batch, Namer, Values, offsets_of, other_channels, values_of_array
from app.formats.cells import CODE, DATE, EMPTY, NUMBER, TEXT
from app.formats.grid import Block, Grid, namer
from app.formats.source import BATCH_POINTS, Source, bad_file
from app.kernels.jit import Array

SETTINGS_KEY = b"wavekin.settings"

_SAMPLE_ROWS = 2000

_Shares = Iterator[tuple[pa.RecordBatch, float]]  # each with the share of the file that has been read by then


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def _innermost(kind: pa.DataType) -> pa.DataType:
    return _innermost(kind.value_type) if _is_list(kind) else kind


def _plain(column: pa.Array) -> pa.Array:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return column.cast(pa.large_string()) if _is_text(column.type) else column


def _floats(column: pa.Array, where: Namer) -> Array:
    """In the narrowest float that holds them."""
    if _is_text((column := _plain(column)).type):
        return cells.numbers(column, None, where)
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan, np.float32)
    if not _is_number(column.type):
        raise Invalid("bad_type", f"{where(0)} holds {column.type}, and not numbers. Set value_columns to others.")
    column = column.cast(pa.large_string()).cast(pa.float64()) if pa.types.is_decimal(column.type) else column
    if pa.types.is_floating(column.type):
        return values_of_array(column.to_numpy(False)[None], where).points
    points = values_of_array(column.fill_null(0).to_numpy()[None], where).points
    if column.null_count:
        points[column.is_null().to_numpy(False)] = np.nan
    return points


class _Plain(Grid):
    def __init__(self, first: pa.RecordBatch, batches: Iterator[pa.RecordBatch]) -> None:
        self._first, self._batches = first[:_SAMPLE_ROWS], chain([first], batches)
        self.names = [name.strip() for name in first.schema.names]
        self.kinds = [self._kind(at) for at in range(len(self.names))]

    def _kind(self, at: int) -> int:
        kind = _plain(self._first[at][:1]).type
        if pa.types.is_null(kind):
            return EMPTY
        if not _is_text(kind):
            return NUMBER if _is_number(kind) else DATE if pa.types.is_temporal(kind) else TEXT
        common = np.bincount(cells.kinds_of(cells.strings(self.sample(at))), minlength=TEXT + 1)[NUMBER:].argmax()
        return (CODE, DATE, TEXT)[int(common)]

    def sample(self, column: int) -> list[str]:
        own = _plain(self._first[column])
        if pa.types.is_nested(own.type):
            return [""] * len(own)
        return fields.texts_of(own).fill_null("").to_pylist()  # type: ignore[no-any-return]

    def sample_numbers(self, columns: Sequence[int]) -> Array:
        return np.stack([cells.numbers_or_nan(cells.strings(self.sample(at)), None) for at in columns], axis=1)

    def blocks(self, texts: list[int], numbers: list[int], times: Sequence[int] = ()) -> Iterator[Block]:
        first = 0
        for batch in self._batches:
            lines, first = range(first, first + len(batch)), first + len(batch)
            others = {at: _plain(batch[at]) for at in texts}
            others |= {at: pc.dictionary_encode(one.fill_null("")) for at, one in others.items() if _is_text(one.type)}
            matrix = [_floats(batch[at], _cell_namer(lines, self.shown(at))) for at in numbers]
            yield Block(others, np.stack(matrix, axis=1), lines)


def _cell_namer(lines: range, column: str) -> Namer:
    return lambda index: f"row {lines[index]}, {column},"


def _sizes(lists: pa.Array) -> Array:
    return pc.list_value_length(lists).fill_null(0).to_numpy()  # type: ignore[no-any-return]


def _values(columns: list[pa.Array], name: Namer) -> Values:
    """From one column of lists, or of a list for each channel; or from a column for each channel."""
    count = len(columns[0])
    if len(columns) > 1:
        common = pa.large_list(
            pa.float32() if {one.type.value_type for one in columns} == {pa.float32()} else pa.float64()
        )
        channels = pa.concat_arrays([one.cast(common) for one in columns])
        channels, each = (
            channels.take(np.arange(len(channels)).reshape(-1, count).T.ravel()),
            np.full(count, len(columns)),
        )
    elif _is_list(columns[0].type.value_type):
        channels, each = columns[0].flatten(), _sizes(columns[0])
    else:
        channels, each = columns[0], np.ones(count, np.int64)
    if not each.all():
        raise Invalid("empty_series", f"{name(int(each.argmin()))} has no values.")
    if len(wrong := np.flatnonzero(each != each[0])):
        raise other_channels(name, int(wrong[0]), each[wrong[0]], each[0])
    sizes = _sizes(channels).reshape(count, -1)
    if len(wrong := np.flatnonzero((sizes != sizes[:, :1]).any(axis=1))):
        raise Invalid("ragged_channels", f"{name(int(wrong[0]))}: its channels differ in length.")
    offsets = offsets_of(sizes.sum(axis=1))
    points = _floats(channels.flatten(), lambda at: name(min(count, int(np.searchsorted(offsets, at, "right"))) - 1))
    return Values(points, offsets, int(each[0]), name)


def _listed(source: Source, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[Batch]:
    lists = [at for at, kind in enumerate(schema.types) if _is_list(kind)]
    roles, pace = records.roles_of(
        source, schema.names, lists, [at for at in lists if _is_number(_innermost(schema.types[at]))]
    )
    first = 0
    for batch in batches:
        name, first = namer("row", np.arange(first, first + len(batch))), first + len(batch)
        stamps = batch[roles.times[0]] if roles.times else None
        if stamps is not None:
            stamps = stamps.cast(pa.large_list(_plain(stamps.values[:0]).type))
        starts, intervals = [fields.texts_of(batch[at]).to_pylist() for at in pace] or [[None] * len(batch)] * 2
        yield Batch(
            _values([batch[at] for at in roles.values or ()], name),
            fields.ids_of([batch[at] for at in roles.ids or ()], name),
            fields.texts_of(batch[roles.label[0]]) if roles.label else None,
            fields.documents_of([(schema.names[at], _plain(batch[at]), False) for at in roles.others], name),
            fields.times_of(stamps, starts, intervals, name) if pace or roles.times else None,
        )


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, orjson.JSONDecodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise bad_file(f"This is not a sound {kind} table of series ({quoted(str(error))}). Write it again.") from None


def _checked(source: Source, shares: _Shares) -> _Shares:
    size = 0
    for batch, done in shares:
        source.check_unpacked(size := size + batch.get_total_buffer_size())
        batch.validate(full=True)
        yield batch, done


def _range_index(schema: pa.Schema, count_rows: Callable[[], int]) -> tuple[pa.Field, range] | None:
    """pandas saves an index that counts evenly, as years and ids may, as a remark in the schema and not as a column."""
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        [index] = schema.pandas_metadata["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        ends = np.array([numbers[0], numbers[-1]], np.int64)
        telling = name is not None or clues.are_years(ends) or clues.are_unix_times(ends)
        # The remark outlives the rows that it was made for, in a table that was cut or joined.
        if telling and name not in schema.names and len(numbers) == count_rows():
            return pa.field("__index_level_0__" if name is None else str(name), pa.int64()), numbers
    return None


def _column_of(numbers: range) -> pa.Array:
    """Its numbers fit in 64 bits, though its step may not. Sums that wrap round still give them."""
    start, step = (np.uint64(one % 2**64) for one in (numbers.start, numbers.step))
    return pa.array((start + step * np.arange(len(numbers), dtype=np.uint64)).view(np.int64))


def _read(source: Source, schema: pa.Schema, shares: _Shares, count_rows: Callable[[], int]) -> Iterator[Batch]:
    index = _range_index(schema, count_rows)
    schema = schema.insert(0, index[0]) if index else schema

    def batches() -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch, done in _checked(source, shares):
            if index:
                own = index[1][rows : (rows := rows + len(batch))]
                batch = batch.add_column(0, index[0], _column_of(own))
            step = max(1, 8 * BATCH_POINTS * len(batch) // max(1, batch.nbytes))
            yield from (batch[start : start + step] for start in range(0, len(batch), step))
            source.progress(done)

    if settings := (schema.metadata or {}).get(SETTINGS_KEY):
        source.settings = orjson.loads(settings)
        names = source.settings.get("channel_names") if isinstance(source.settings, dict) else None
        source.channel_names = [*map(str, names)] if isinstance(names, list) else None
    if any(_is_list(kind) and _is_number(_innermost(kind)) for kind in schema.types):
        yield from _listed(source, schema, batches())
    elif (first := next(rest := batches(), None)) is not None:
        yield from layouts.read(source, _Plain(first, rest))


def read_parquet(source: Source) -> Iterator[Batch]:
    def shares(file: Any) -> _Shares:
        """The first row sizes the batches: asking for a damaged column's own metadata would abort the process."""
        done, first = 0, next(file.iter_batches(1), None)
        step = 1 if first is None else max(1, min(1 << 18, 8 * BATCH_POINTS // max(1, first.nbytes)))
        for index in range(file.num_row_groups):
            for batch in file.iter_batches(step, [index]):
                done += len(batch)
                yield batch, min(1, done / max(1, file.metadata.num_rows))

    with _reading("Parquet"), pq.ParquetFile(source.path, buffer_size=1 << 20, pre_buffer=False) as file:
        yield from _read(source, file.schema_arrow, shares(file), lambda: file.metadata.num_rows)


def _opened(file: Any) -> tuple[pa.Schema, _Shares]:
    if file.read_at(6, 0) == b"ARROW1":
        reader = pa.ipc.open_file(file)
        count = reader.num_record_batches
        return reader.schema, ((reader.get_batch(index), (index + 1) / count) for index in range(count))
    file.seek(0)
    reader = pa.ipc.open_stream(file)
    return reader.schema, ((batch, file.tell() / file.size()) for batch in reader)


def read_arrow(source: Source) -> Iterator[Batch]:
    def count_rows() -> int:
        with pa.OSFile(str(source.path)) as file:
            return sum(len(batch) for batch, _ in _checked(source, _opened(file)[1]))

    with _reading("Arrow"), pa.OSFile(str(source.path)) as file:
        yield from _read(source, *_opened(file), count_rows)
