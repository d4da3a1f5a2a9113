"""Tables with a point a row: series one below another, in any order of rows, or side by side in columns."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from app import limits
from app.errors import quoted
from app.formats import cells, fields, moments, settling, times, wide
from app.formats.batch import Batch, Namer, offsets_of, spans, values_of_points
from app.formats.cells import MISSING, NUMBER
from app.formats.grid import Grid
from app.formats.grouping import Groups, grouped, taken
from app.formats.held import Table, encoded
from app.formats.pipeline import ahead
from app.formats.roles import Roles, first_named
from app.formats.source import BATCH_POINTS, Source, bad_file
from app.kernels.jit import Array

_BATCH_VALUES = 1 << 20  # each batch is a blob, with syncs of its own


def _by_column(
    source: Source, grid: Grid, roles: Roles, table: Table, groups: Groups, stamps: pa.Array | None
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


def _pivoted(
    source: Source, grid: Grid, roles: Roles, table: Table, stamps: pa.Array | None
) -> tuple[Table, Groups, pa.Array]:
    """A table that has a row for each channel of each point, with a column for each channel instead."""
    channel = encoded(table.cells[(roles.channel or [])[0]])
    names, count = fields.texts_of(channel.dictionary).to_pylist(), len(table.numbers)
    if len(roles.values or ()) > 1 or len(names) > limits.CHANNELS or None in names or stamps is None:
        raise bad_file(
            f"{grid.shown((roles.channel or [])[0])} names channels, so there must be a time column, one value column, "
            f"and up to {limits.CHANNELS} names, none empty. If it does not, set channel_column to none."
        )
    points = settling.combined_codes([*(table.cells[at] for at in roles.ids or ()), stamps], count)
    rows = np.unique(points, return_index=True)[1]
    numbers = np.full((len(rows), len(names)), np.nan, table.numbers.dtype)
    numbers[points, channel.indices.to_numpy()] = table.numbers[:, 0]
    source.channel_names, where = names, table.where
    table = Table({at: one.take(rows) for at, one in table.cells.items()}, numbers, lambda at: where(rows[at]))
    codes, stamps = settling.combined_codes([table.cells[at] for at in roles.ids or ()], len(rows)), stamps.take(rows)
    return table, grouped(codes, moments.ticks_of(stamps)), stamps


def _channel_names(names: list[str]) -> list[str] | None:
    """None for names that only say that these are values."""
    generic = names == [f"channel_{at}" for at in range(len(names))] or (
        len(names) == 1 and names[0].casefold() in ("value", "y")
    )
    return None if generic or not all(names) else names


def _by_row(
    source: Source, grid: Grid, roles: Roles, table: Table, groups: Groups, stamps: pa.Array | None
) -> Iterator[Batch]:
    starts, pace, spelled = groups.rows(groups.offsets[:-1]), [], None
    if roles.exported:
        spelled, stamps = table.cells[roles.others.pop()], None
    described = settling.described(source, grid, roles, table, groups)
    if {"start", "interval"} <= {grid.keys[at] for at in roles.others} and stamps is None:
        pace = [first_named(grid.keys, roles.others, [word])[0] for word in ("start", "interval")]
        roles.others = [at for at in roles.others if at not in pace]
    source.report |= roles.report(grid.names)
    roles.note_possible_label(source, grid)
    if not roles.channel:
        source.channel_names = _channel_names([grid.names[at] for at in roles.values or ()])
    where, batch = table.where, None
    ids = fields.ids_of([table.cells[at].take(starts) for at in roles.ids or ()], lambda at: where(starts[at]))
    if ids is not None:
        settling.note_lookalikes(source, ids)

    def batch_of(span: slice) -> Batch:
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
        points = table.numbers[rows] if isinstance(rows, slice) else taken(table.numbers, rows)
        return Batch(values_of_points(points, offsets, name), own, labels, fields.documents_of(others, name), clocks)

    for batch in ahead(batch_of, spans(groups.offsets, _BATCH_VALUES // table.numbers.shape[1])):
        yield batch
    if batch and stamps is None:
        wide.check_no_total(source, roles, batch)


def _namer(ids: pa.Array | None) -> Namer:
    return lambda at: "The series" if ids is None else f"series {quoted(ids[at].as_py())}"


def _taken(column: pa.Array, rows: slice | Array) -> pa.Array:
    if isinstance(rows, slice):
        return column[rows]
    if pa.types.is_timestamp(column.type):
        return pa.array(taken(moments.ticks_of(column), rows)).view(column.type)
    return column.take(rows)


def _lists(texts: pa.Array, offsets: Array) -> pa.Array:
    """Without the nulls."""
    return pa.LargeListArray.from_arrays(offsets_of(texts.is_valid().to_numpy(False))[offsets], texts.drop_null())


def _held(grid: Grid, roles: Roles) -> Table:
    times = roles.times or []
    texts = [*(roles.ids or ()), *(roles.label or ()), *times, *(roles.channel or ()), *roles.keys, *roles.others]
    by_time = times and not moments.are_times_of_day(grid, times)  # else the order of the rows counts
    key = next(iter(roles.ids or roles.keys), None) if by_time else None
    return Table.of(grid, [*dict.fromkeys(texts)], roles.values or [], times, key)


def read(source: Source, grid: Grid, roles: Roles) -> Iterator[Batch]:
    roles.times, table = roles.times or [], _held(grid, roles)
    stamps = moments.of_columns(source, grid, {at: table.cells[at] for at in roles.times}, table.where)
    ticks = None if stamps is None else moments.ticks_of(stamps)
    if stamps is None and table.skips:
        source.note("Blank rows were left out. Write NaN in those that stand for a missing point.")
    if roles.layout == "columns":
        roles.ids = roles.channel = []
    groups = settling.find_series(grid, roles, table, ticks)
    if groups.repeat is not None:
        raise settling.repeated(grid, roles, table, groups)
    if ticks is not None and moments.are_times_of_day(grid, roles.times):
        moments.check_one_day(groups.order, groups.offsets, table.where)
    if roles.channel:
        table, groups, stamps = _pivoted(source, grid, roles, table, stamps)
    elif not source.options.value_columns and not roles.exported:
        settling.sift_values(source, grid, roles, table, groups)
    if not roles.layout:
        keyed, length = roles.ids or roles.channel, len(table.numbers)
        roles.layout = "long" if keyed or settling.are_channels(source, grid, roles.values or [], length) else "columns"
    if roles.layout == "long":
        return _by_row(source, grid, roles, table, groups, stamps)
    for at in [*(roles.label or ()), *roles.others]:
        source.note(f"{grid.shown(at)} is not among the values, and was left out.")
    roles.label, roles.others = [], []
    source.report |= roles.report(grid.names)
    return _by_column(source, grid, roles, table, groups, stamps)
