"""Tables with a point a row: series one below another, in any order of rows, or side by side in columns.

No series is known to be whole before the last row, so such a table is held in memory.
"""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.errors import Invalid, quoted
from app.formats import cells, fields, moments, times, vocabulary, wide
from app.formats.batch import Batch, Namer, offsets_of, spans, values_of_points
from app.formats.cells import MISSING, NUMBER
from app.formats.grid import Grid, key_of
from app.formats.roles import Roles, first_named
from app.formats.source import BATCH_POINTS, RECORDING, Source, ambiguous, bad_file
from app.kernels.jit import Array


def _whole_column(chunks: list[pa.Array]) -> pa.Array:
    """Text becomes one dictionary array, whose codes count up in the order in which its texts first come."""
    if not any(pa.types.is_dictionary(chunk.type) for chunk in chunks):
        return pa.concat_arrays(chunks)
    chunks = [
        one if pa.types.is_dictionary(one.type) else encoded(fields.texts_of(one).fill_null("")) for one in chunks
    ]
    known = pc.dictionary_encode(pa.concat_arrays([chunk.dictionary for chunk in chunks]))
    codes = np.split(known.indices.to_numpy(), np.cumsum([len(chunk.dictionary) for chunk in chunks]))
    indices = np.concatenate([own[chunk.indices.to_numpy()] for own, chunk in zip(codes, chunks, strict=False)])
    return pa.DictionaryArray.from_arrays(indices, known.dictionary, safe=False)


def encoded(column: pa.Array) -> pa.Array:
    return column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column, null_encoding="encode")


def _codes(column: pa.Array) -> Array:
    return encoded(column).indices.to_numpy()  # type: ignore[no-any-return]


@dataclass
class _Table:
    cells: dict[int, pa.Array]
    numbers: Array  # (rows, value columns)
    where: Namer
    skips: bool = False  # whether blank rows lay between these

    @classmethod
    def of(cls, grid: Grid, texts: list[int], numbers: list[int], times: list[int]) -> "_Table":
        """Fresh memory is dear, so the numbers grow in place, and a run of line numbers is kept as a range."""
        matrix, chunks = np.empty((0, len(numbers)), np.float32), {at: list[pa.Array]() for at in texts}
        starts, lines = list[int](), list[range | Array]()
        for block in grid.blocks(texts, numbers, times):
            if matrix.size + block.numbers.size > limits.LONG_VALUES:
                message = f"A table with a point a row may have {limits.LONG_VALUES} values. Split the file."
                raise Invalid("file_too_large", message)
            starts.append(len(matrix))
            matrix = matrix.astype(np.result_type(matrix, block.numbers), copy=False)
            matrix.resize((len(matrix) + len(block.lines), len(numbers)), refcheck=False)
            matrix[starts[-1] :] = block.numbers
            run = range(block.lines[0], block.lines[-1] + 1)
            lines.append(run if len(run) == len(block.lines) else block.lines)
            for at, column in block.cells.items():
                chunks[at].append(column)

        def where(row: int) -> str:
            place = bisect.bisect_right(starts, row) - 1
            return f"{grid.unit} {lines[place][row - starts[place]]}"

        columns = {at: _whole_column(chunks.pop(at)) for at in texts}
        return cls(columns, matrix, where, lines[-1][-1] - lines[0][0] >= len(matrix))


class _Groups(NamedTuple):
    """The rows, series after series and each in the order of time."""

    order: Array | None  # None if they are so already
    offsets: Array
    repeat: int | None  # a place in that order whose time is that of the place before

    def rows(self, places: Array) -> Array:
        return places if self.order is None else self.order[places]

    def sorted(self, array: Array) -> Array:
        return array if self.order is None else array.take(self.order, axis=0)


def _stable_order(codes: Array) -> Array:
    """A sort of plain integers is many times quicker than a stable argsort."""
    packed = codes.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(codes), dtype=np.int32)
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def _grouped(codes: Array, ticks: Array | None) -> _Groups:
    if (codes[1:] >= codes[:-1]).all():
        order, sizes = None, np.diff(np.searchsorted(codes, np.arange(codes[-1] + 2, dtype=codes.dtype)))
    else:
        order, sizes = _stable_order(codes), np.bincount(codes)
    groups = _Groups(order, offsets_of(sizes[sizes > 0]), None)
    if ticks is None:
        return groups

    def first_fault(ticks: Array) -> int | None:
        rising = ticks[1:] > ticks[:-1]
        rising[groups.offsets[1:-1] - 1] = True
        return None if rising.all() else int(rising.argmin()) + 1

    if first_fault(own := groups.sorted(ticks)) is None:
        return groups
    lengths = np.diff(groups.offsets)
    if (lengths == lengths[0]).all():
        places = own.reshape(len(lengths), -1).argsort(axis=1)
        places += groups.offsets[:-1, None]
        places = places.ravel()
    else:
        places = own.argsort()
        places = places[_stable_order(groups.sorted(codes)[places])]
    return _Groups(groups.rows(places), groups.offsets, first_fault(own[places]))


def _combined(columns: list[pa.Array], count: int) -> Array:
    codes = _codes(columns[0]) if columns else np.zeros(count, np.int32)
    for column in columns[1:]:
        codes = _codes(pa.array(codes.astype(np.int64) << 32 | _codes(column)))
    return codes


def _find_series(grid: Grid, roles: Roles, table: _Table, ticks: Array | None) -> _Groups:
    """Settle the id columns: the fewest of the likely ones that leave no series with a time twice."""
    count, channel = len(table.numbers), roles.channel or []

    def grouped(ids: list[int]) -> _Groups:
        return _grouped(_combined([table.cells[at] for at in ids + channel], count), ticks)

    if roles.ids is not None:
        return grouped(roles.ids)
    distinct = {at: len(encoded(table.cells[at]).dictionary) for at in roles.keys}
    keys = [at for at in roles.keys if distinct[at] < count or count == 1]
    named = [at for at in keys if grid.keys[at] in vocabulary.IDS or vocabulary.is_thing(grid.keys[at])]
    leading = [
        at for at in keys[:1] if at < min(roles.values or [0]) and (ticks is None or at < min(roles.times or [0]))
    ]
    roles.ids = named[:1] or leading
    groups = grouped(roles.ids)
    for at in keys + (roles.label or []):
        if (
            groups.repeat is not None
            and at not in roles.ids
            and len((finer := grouped([*roles.ids, at])).offsets) > len(groups.offsets)
        ):
            roles.ids, groups = [*roles.ids, at], finer
    return groups


def _sole_rows(column: pa.Array, groups: _Groups) -> tuple[Array, int | None]:
    """For each series, a row that has its one value of the column; and a row that has another, if there is one."""
    column, starts = encoded(column), groups.offsets[:-1]
    empty = column.dictionary.is_null(nan_is_null=True)
    empty = pc.equal(column.dictionary, "") if pa.types.is_large_string(column.dictionary.type) else empty
    codes = groups.sorted(column.indices.to_numpy())
    if (empty := empty.fill_null(True).to_numpy(False)).any():
        codes = np.where(empty[codes], -1, codes)
    same = codes == np.repeat(np.maximum.reduceat(codes, starts), np.diff(groups.offsets))
    if same.all():
        return groups.rows(starts), None
    places, clashes = np.flatnonzero(same), np.flatnonzero(~same & (codes >= 0))
    return groups.rows(places[np.searchsorted(places, starts)]), int(groups.rows(clashes[:1])[0]) if len(
        clashes
    ) else None


def _describes_series(own: Array, groups: _Groups) -> bool:
    """Whether a column of numbers never changes within a series. The same number in all is only a dead channel."""
    firsts, lasts = own[groups.rows(groups.offsets[:-1])], own[groups.rows(groups.offsets[1:] - 1)]
    if len(own) == len(firsts) or (firsts != lasts).any() or (firsts == firsts[0]).all():
        return False
    return bool((groups.sorted(own) == np.repeat(firsts, np.diff(groups.offsets))).all())


def _sift_values(source: Source, grid: Grid, roles: Roles, table: _Table, groups: _Groups) -> None:
    """Take from the values each column that is empty, or that is metadata."""
    columns, kept = roles.values or [], list[int]()
    known = {key_of(name) for name in source.target.channel_names or ()}
    for place, at in enumerate(columns):
        own = table.numbers[:, place]
        spare = grid.keys[at] not in known and len(columns) - place + len(kept) > 1
        if spare and np.isnan(own[0]) and np.isnan(own).all():
            source.note(f"{grid.shown(at)} is empty and was left out.")
        elif spare and _describes_series(own, groups):
            whole = (np.abs(own) < 2**53).all() and not (own % 1).any()
            table.cells[at] = pa.array(own.astype(np.int64) if whole else own)
            roles.others.append(at)
        else:
            kept.append(place)
    if len(kept) < len(columns):
        table.numbers, roles.values = table.numbers[:, kept], [columns[place] for place in kept]


def _are_channels(source: Source, grid: Grid, columns: list[int], length: int) -> bool:
    """Whether columns side by side are the channels of one recording, and not each a series."""
    keys = [grid.keys[at] for at in columns]
    if source.single or len(columns) == 1:
        return True
    if source.target.channels:
        return source.target.channels > 1
    stems = {re.sub(r"_?\d+$", "", key) for key in keys}
    if len(columns) > limits.CHANNELS or (len(stems) == 1 and stems <= {*vocabulary.SERIES_STEMS}):
        return False
    return vocabulary.are_channels(keys) or (length >= RECORDING and len(columns) <= 32)


def _by_column(
    source: Source, grid: Grid, roles: Roles, table: _Table, groups: _Groups, stamps: pa.Array | None
) -> Iterator[Batch]:
    """A series starts with its first value if there are times, and ends with its last."""
    columns, points = roles.values or [], groups.sorted(table.numbers)
    stamps = stamps if stamps is None or groups.order is None else stamps.take(groups.order)
    step = max(1, BATCH_POINTS // len(points))
    for first in range(0, len(columns), step):
        some, matrix = columns[first : first + step], points[:, first : first + step].T
        names = [grid.shown(at) for at in some]
        known, places = ~np.isnan(matrix) | source.target.keeps(len(points)), np.arange(len(points))
        starts, stops = known.argmax(axis=1) * (stamps is not None), len(points) - known[:, ::-1].argmax(axis=1)
        kept, offsets = (places >= starts[:, None]) & (places < stops[:, None]), offsets_of(stops - starts)
        yield Batch(
            values_of_points(matrix[kept][:, None], offsets, names.__getitem__),
            cells.strings([grid.name(at) for at in some]) if grid.headed else None,
            times=None if stamps is None else times.stamped(stamps.take(kept.nonzero()[1]), offsets, names.__getitem__),
        )


def _pivoted(source: Source, grid: Grid, roles: Roles, table: _Table, ticks: Array | None) -> tuple[_Table, Array]:
    """A table that has a row for each channel of each point, with a column for each channel, and the rows it kept."""
    channel = encoded(table.cells[(roles.channel or [])[0]])
    names, count = fields.texts_of(channel.dictionary).to_pylist(), len(table.numbers)
    if len(roles.values or ()) > 1 or len(names) > limits.CHANNELS or None in names or ticks is None:
        raise bad_file(
            f"{grid.shown((roles.channel or [])[0])} names channels, so there must be a time column, one value column, "
            f"and up to {limits.CHANNELS} names, none empty. If it does not, set channel_column to none."
        )
    points = _combined([*(table.cells[at] for at in roles.ids or ()), pa.array(ticks)], count)
    rows = np.unique(points, return_index=True)[1]
    numbers = np.full((len(rows), len(names)), np.nan, table.numbers.dtype)
    numbers[points, channel.indices.to_numpy()] = table.numbers[:, 0]
    source.channel_names, where = names, table.where
    return _Table({at: one.take(rows) for at, one in table.cells.items()}, numbers, lambda at: where(rows[at])), rows


def _repeated(grid: Grid, roles: Roles, table: _Table, groups: _Groups) -> Invalid:
    assert groups.repeat and roles.times
    one, other = sorted(groups.rows(np.array([groups.repeat - 1, groups.repeat])).tolist())
    time = fields.texts_of(table.cells[roles.times[0]][other : other + 1])[0].as_py()
    return Invalid(
        "bad_times",
        f"{table.where(other)} has the time {quoted(time)}, as {table.where(one)} of the same series does. Set "
        "id_column to the columns that tell the series apart, or time_column to none to keep the order of the rows.",
    )


def _described(source: Source, grid: Grid, roles: Roles, table: _Table, groups: _Groups) -> dict[int, pa.Array]:
    """The label and metadata columns, with an entry for each series. Those that change within one are left out."""
    described = {}
    for at in dict.fromkeys([*(roles.label or ()), *roles.others]):
        rows, clash = _sole_rows(table.cells[at], groups)
        if clash is None:
            described[at] = table.cells[at].take(rows)
        elif [at] == roles.label and (roles.ids or source.options.label_column):
            raise ambiguous(
                f"{table.where(clash)} has another label, in {grid.shown(at)}, than other rows of its series. "
                "Give each series one label, or set label_column to none."
            )
        else:
            source.note(f"{grid.shown(at)} is not among the values, changes within a series, and was left out.")
    roles.others = [at for at in roles.others if at in described and at not in (roles.ids or ())]
    if roles.label is None:
        roles.label = first_named(grid.keys, roles.others, vocabulary.OUTCOMES)
    roles.label = [at for at in roles.label if at in described]
    roles.others = [at for at in roles.others if at not in roles.label]
    return described


def channel_names(names: list[str]) -> list[str] | None:
    """None for names that only say that these are values."""
    generic = names == [f"channel_{at}" for at in range(len(names))] or (
        len(names) == 1 and names[0].casefold() in ("value", "y")
    )
    return None if generic or not all(names) else names


def _by_row(
    source: Source, grid: Grid, roles: Roles, table: _Table, groups: _Groups, stamps: pa.Array | None
) -> Iterator[Batch]:
    starts, pace, spelled = groups.rows(groups.offsets[:-1]), [], None
    if roles.exported:
        spelled, stamps = table.cells[roles.others.pop()], None
    described = _described(source, grid, roles, table, groups)
    if {"start", "interval"} <= {grid.keys[at] for at in roles.others} and stamps is None:
        pace = [first_named(grid.keys, roles.others, [word])[0] for word in ("start", "interval")]
        roles.others = [at for at in roles.others if at not in pace]
    source.report |= roles.report(grid.names)
    if not roles.channel:
        source.channel_names = channel_names([grid.names[at] for at in roles.values or ()])
    where, batch = table.where, None
    ids = fields.ids_of([table.cells[at].take(starts) for at in roles.ids or ()], lambda at: where(starts[at]))
    for span in spans(groups.offsets, BATCH_POINTS // table.numbers.shape[1]):
        first, last = groups.offsets[span.start], groups.offsets[span.stop]
        rows = slice(first, last) if groups.order is None else groups.order[first:last]
        offsets, own = groups.offsets[span.start : span.stop + 1] - first, None if ids is None else ids[span]
        name = _namer(own)
        clocks = None if stamps is None else times.stamped(_taken(stamps, rows), offsets, name)
        if pace:
            texts = None if spelled is None else fields.texts_of(_taken(spelled, rows))
            firsts, intervals = (fields.texts_of(described[at][span]).to_pylist() for at in pace)
            clocks = fields.times_of(None if texts is None else _lists(texts, offsets), firsts, intervals, name)
        others = [(grid.name(at), described[at][span], grid.kinds[at] in (NUMBER, MISSING)) for at in roles.others]
        labels = fields.texts_of(described[roles.label[0]][span]) if roles.label else None
        batch = Batch(
            values_of_points(table.numbers[rows], offsets, name), own, labels, fields.documents_of(others, name), clocks
        )
        yield batch
    if batch and stamps is None:
        wide.check_no_total(source, roles, batch)


def _namer(ids: pa.Array | None) -> Namer:
    return lambda at: "The series" if ids is None else f"series {quoted(ids[at].as_py())}"


def _taken(column: pa.Array, rows: slice | Array) -> pa.Array:
    return column[rows] if isinstance(rows, slice) else column.take(rows)


def _lists(texts: pa.Array, offsets: Array) -> pa.Array:
    """Without the nulls."""
    return pa.LargeListArray.from_arrays(offsets_of(texts.is_valid().to_numpy(False))[offsets], texts.drop_null())


def read(source: Source, grid: Grid, roles: Roles) -> Iterator[Batch]:
    roles.times = roles.times or []
    texts = [*(roles.ids or ()), *(roles.label or ()), *roles.times, *(roles.channel or ()), *roles.keys, *roles.others]
    table = _Table.of(grid, [*dict.fromkeys(texts)], roles.values or [], roles.times)
    stamps = moments.of_columns(source, grid, {at: table.cells[at] for at in roles.times}, table.where)
    ticks = None if stamps is None else moments.ticks_of(stamps)
    if stamps is None and table.skips:
        source.note("Blank rows were left out. Write NaN in those that stand for a missing point.")
    if roles.layout == "columns":
        roles.ids = roles.channel = []
    groups = _find_series(grid, roles, table, ticks)
    if groups.repeat is not None:
        raise _repeated(grid, roles, table, groups)
    if ticks is not None and moments.are_times_of_day(grid, roles.times):
        moments.check_one_day(groups.order, groups.offsets, table.where)
    if roles.channel:
        table, rows = _pivoted(source, grid, roles, table, ticks)
        assert stamps is not None and ticks is not None
        stamps, groups = (
            stamps.take(rows),
            _grouped(_combined([table.cells[at] for at in roles.ids or ()], len(rows)), ticks[rows]),
        )
    elif not source.options.value_columns and not roles.exported:
        _sift_values(source, grid, roles, table, groups)
    if not roles.layout:
        alone = (
            not roles.ids
            and not roles.channel
            and not _are_channels(source, grid, roles.values or [], len(table.numbers))
        )
        roles.layout = "columns" if alone else "long"
    if roles.layout == "long":
        return _by_row(source, grid, roles, table, groups, stamps)
    for at in [*(roles.label or ()), *roles.others]:
        source.note(f"{grid.shown(at)} is not among the values, and was left out.")
    roles.label, roles.others = [], []
    source.report |= roles.report(grid.names)
    return _by_column(source, grid, roles, table, groups, stamps)
