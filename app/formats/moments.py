"""The time of each row of a table, from the column or columns that hold it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid
from app.formats import cells, dates, fields, vocabulary
from app.formats.batch import Namer
from app.formats.cells import CODE, DATE, NUMBER
from app.formats.grid import Grid
from app.formats.source import Source
from app.kernels.jit import Array

_SERIALS = (20_000, 80_000)  # a spreadsheet's numbers for the days from 1954 to 2119


def _parsed(source: Source, column: pa.Array, where: Namer, decimal: str | None, *, numeric: bool) -> pa.Array:
    """Each distinct text is parsed once."""
    column = column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    texts = column.dictionary

    def row_of(code: int) -> str:
        return where(pc.index(column.indices, code).as_py())

    if not numeric:
        return dates.parse(source, texts, row_of).take(column.indices)
    if cells.matching(texts, cells.WHOLE).all():
        return texts.cast(pa.int64()).take(column.indices)
    return pa.array(cells.numbers(texts, decimal, row_of), from_pandas=True).take(column.indices)


def of_texts(source: Source, texts: pa.Array, where: Namer) -> pa.Array:
    return _parsed(source, texts, where, None, numeric=bool(cells.kinds_of(texts[:1])[0] == NUMBER))


def _spelled(grid: Grid, columns: dict[int, pa.Array]) -> pa.Array:
    """One text from a year, a month and so on, or from a day and a time of day."""
    texts = [fields.texts_of(column) for column in columns.values()]
    if (second := grid.keys[[*columns][1]]) in vocabulary.PERIODS:
        return cells.joined(texts[0], second[0], pc.utf8_ltrim(texts[1], "QqWw"))
    if re.fullmatch(r"\d{1,4}", texts[0][0].as_py()):
        texts = [pc.utf8_lpad(text, 2, "0") for text in texts]
        texts = [cells.joined(*texts[:3], between="-"), *([cells.joined(*texts[3:], between=":")] if texts[3:] else [])]
    clocks = [pc.replace_substring_regex(text, r"^(\d\d?)$", r"\1:00") for text in texts[1:]]
    return cells.joined(pc.replace_substring_regex(texts[0], r"[ T]00:00:00$", ""), *clocks, between=" ")


def _combined(source: Source, grid: Grid, columns: dict[int, pa.Array], where: Namer) -> pa.Array:
    """Weeks that are not ISO's, such as a week 0 or the 53rd of 2014, have no sure date."""
    spelled = _spelled(grid, columns)
    try:
        return _parsed(source, spelled, where, None, numeric=False)
    except Invalid:
        if not cells.matching(spelled, r"^\d{4}w([0-4]?\d|5[0-3])$").all():
            raise
    source.note("The weeks are not all ISO weeks, so the times are numbers such as 201453.")
    years, weeks = (pc.list_element(pc.split_pattern(spelled, "w"), at).cast(pa.int64()) for at in (0, 1))
    return pc.add(pc.multiply(years, 100), weeks)


def _check_present(column: pa.Array, where: Namer) -> None:
    if pa.types.is_dictionary(column.type):
        absent = pc.is_in(column.dictionary, cells.strings(cells.MISSING_MARKERS))
        absent = absent.take(column.indices) if absent.true_count else absent
    elif column.null_count or pa.types.is_floating(column.type):
        absent = column.is_null(nan_is_null=True)
    else:
        return
    if absent.true_count:
        row = where(pc.index(absent, True).as_py())
        raise Invalid("bad_times", f"{row} has no time. Give it one or remove it, or set time_column to none.")


def of_columns(source: Source, grid: Grid, columns: dict[int, pa.Array], where: Namer) -> pa.Array | None:
    """Timestamps or numbers."""
    if not columns:
        return None
    for column in columns.values():
        _check_present(column, where)
    if len(columns) > 1:
        return _combined(source, grid, columns, where)
    ((at, column),) = columns.items()
    if pa.types.is_time(column.type):
        column = pc.dictionary_encode(fields.texts_of(column))
    if pa.types.is_dictionary(column.type):
        column = _parsed(source, column, where, grid.decimal, numeric=grid.kinds[at] in (NUMBER, CODE))
    if pa.types.is_date(column.type):
        return column.cast(pa.timestamp("ms"))
    if pa.types.is_duration(column.type):
        return pa.array(column.to_numpy(False) / np.timedelta64(1, "s"))
    if pa.types.is_timestamp(column.type):
        return column
    ticks = (column if pa.types.is_integer(column.type) else column.cast(pa.float64())).to_numpy()
    serial = _SERIALS[0] < ticks.min() <= ticks.max() < _SERIALS[1]
    if re.fullmatch(r"date|dates|ds|datum|fecha|day|date_?time", grid.keys[at]):
        if pa.types.is_integer(column.type) and 1800_01_01 <= ticks.min() <= ticks.max() <= 2200_12_31:
            return _parsed(source, fields.texts_of(column), where, None, numeric=False)
        if serial:
            source.note(f"{grid.shown(at)} was read as a spreadsheet's day numbers, in which 45292 is 2024-01-01.")
            return dates.of_serials(ticks)
    elif serial and grid.kinds[at] != DATE:
        source.note(f"{grid.shown(at)} was kept as numbers. If they are a spreadsheet's dates, call the column date.")
    return pa.array(ticks)


def ticks_of(stamps: pa.Array) -> Array:
    return (stamps.view(pa.int64()) if pa.types.is_timestamp(stamps.type) else stamps).to_numpy()  # type: ignore[no-any-return]


def are_times_of_day(grid: Grid, columns: list[int]) -> bool:
    return len(columns) == 1 and bool(re.match(dates.CLOCK_PATTERN, grid.sample(columns[0])[0]))


def check_one_day(order: Array | None, offsets: Array, where: Namer) -> None:
    """Times of day that are out of order may have passed midnight, and then sorting them would be wrong."""
    if order is not None and len(back := np.setdiff1d(np.flatnonzero(np.diff(order) < 0) + 1, offsets)):
        raise Invalid(
            "bad_times",
            f"{where(int(order[back[0] - 1]))} has an earlier time of day than a row above it, and no date. "
            "Add the date, or set time_column to none to keep the order of the rows.",
        )
