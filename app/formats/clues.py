"""What a table's first rows suggest about its columns, whether or not it has a header."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from app.errors import quoted
from app.formats import cells, dates, vocabulary
from app.formats.cells import EMPTY, MISSING, NUMBER
from app.formats.grid import Grid
from app.formats.roles import first_named
from app.formats.source import Source, ambiguous
from app.kernels.jit import Array

NUMERIC = (NUMBER, MISSING, EMPTY)
_UNIX_UNITS = (1, 1e3, 1e6, 1e9)


def is_whole(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known)) and not (known % 1).any()


def rises(values: Array) -> bool:
    return len(values) > 1 and bool((values[1:] > values[:-1]).all())


def _known(grid: Grid, column: int) -> Array:
    values = grid.sample_numbers([column])[:, 0]
    return values[np.abs(values) < 1e100]


def counts(grid: Grid, column: int) -> bool:
    """Whether a column goes up by one from row to row, though it may start again."""
    return len(steps := np.diff(_known(grid, column))) >= 16 and bool((steps == 1).mean() >= 0.8)


def _goes_one_way(values: Array) -> bool:
    """Though it may start again."""
    ups, downs = ((steps := np.diff(values)) > 0).sum(), (steps < 0).sum()
    return bool(0 < max(ups, downs) >= 8 * min(ups, downs))


def are_unix_times(values: Array) -> bool:
    """Whether they could count seconds, or thousandths and so on, from 1970 to days between 1985 and 2039.

    Whole hours in thousandths, which is how pandas writes dates as JSON, may be of any year.
    """
    if len(values) > 1 and values.any() and np.abs(values).max() < 1e13 and not (values % 3_600_000).any():
        return True
    return bool(len(values)) and any(5e8 < values.min() / unit <= values.max() / unit < 2.2e9 for unit in _UNIX_UNITS)


def keeps_time(values: Array) -> bool:
    """Whether numbers move as a clock's do. To rise or fall is not enough: so does many a measurement."""
    if not _goes_one_way(values):
        return False
    steps = np.diff(values)
    even = len(steps) >= 15 and (step := np.median(steps)) > 0 and (np.abs(steps - step) < step / 50).mean() >= 0.8
    return bool(even) or are_unix_times(values)


def is_clock(grid: Grid, column: int) -> bool:
    return grid.kinds[column] == NUMBER and keeps_time(_known(grid, column))


def are_years(values: Array) -> bool:
    return rises(values := values[np.isfinite(values)]) and bool(
        values[0] >= 1500 and values[-1] <= vocabulary.MOST["year"]
    )


def tells_time(grid: Grid, column: int, *, alone: bool) -> bool:
    """Whether a column is a time, by a part of its name and by its numbers. `alone`, a first column need only rise."""
    if grid.kinds[column] != NUMBER or not vocabulary.mentions_time(key := grid.keys[column]):
        return False
    values = _known(grid, column)
    likely = (alone and column == 0) or "elapsed" in key or "timestamp" in key
    rising = len(values) > 16 and _goes_one_way(values) and np.sign(np.diff(values)).sum() > 0
    return keeps_time(values) or bool(likely and rising)


def wanders(grid: Grid, column: int) -> bool:
    """Whether a column goes up and down as times do neither in order nor shuffled: by small steps, or as T may."""
    if grid.kinds[column] != NUMBER or len(steps := np.diff(values := _known(grid, column))) < 16:
        return False
    ups, downs = (steps > 0).sum(), (steps < 0).sum()
    temperature = grid.names[column].startswith("T") and not is_whole(values)
    small = np.abs(steps).mean() < 0.8 * values.std()
    return bool(5 * min(ups, downs) > max(ups, downs) and (temperature or small))


def _in_order(grid: Grid, times: Sequence[int]) -> bool:
    """Whether most rows follow each other in time. Even as text, most times sort after the one before."""
    ways = [(one < other) - (one > other) for one, other in pairwise(zip(*map(grid.sample, times), strict=True))]
    return 4 * max(ways.count(1), ways.count(-1)) > 3 * len(ways)


def is_no_calendar(grid: Grid, column: int, times: Sequence[int] = ()) -> bool:
    """Whether a column called week, second or the like holds amounts.

    They go up and down. So do the parts of dates, but within their bounds, and shuffled times, but on an even scale.
    """
    if grid.kinds[column] != NUMBER or (key := grid.keys[column]) not in vocabulary.UNITS:
        return False
    ups, downs = ((steps := np.diff(values := _known(grid, column))) > 0).sum(), (steps < 0).sum()
    if not 0 < max(ups, downs) <= 2 * min(ups, downs):
        return False
    of_minute = key.startswith("sec") and bool({"minute", "min"} & {*grid.keys})
    most = 60 if of_minute else vocabulary.MOST.get(key, 0)
    if (of_minute or is_whole(values)) and 0 <= values.min() <= values.max() <= most:
        return False
    gaps = np.diff(np.unique(values))
    return _in_order(grid, times) or bool(2 * np.isclose(gaps, gaps.min()).sum() <= len(gaps))


def is_measured(grid: Grid, column: int) -> bool:
    """Whether a column that is named like a thing, as case_num is, has too many numbers to tell series apart."""
    if grid.kinds[column] != NUMBER or grid.keys[column].endswith("id") or grid.keys[column] in vocabulary.IDS:
        return False
    values = _known(grid, column)
    return len(values) >= 16 and 2 * len(np.unique(values)) > len(values) and (np.diff(values) == 1).mean() < 0.8


def is_like_ids(grid: Grid, column: int) -> bool:
    """Whether numbers take turns in one order, or come in stretches that are long or numbered one by one."""
    values = _known(grid, column)
    count, steps = len(np.unique(values)), (steps := np.diff(values))[steps != 0]
    if len(steps) < count:
        return len(values) >= 8 * count or bool((steps == 1).all())
    return len(values) >= 3 * count and bool((values[count:] == values[: len(values) - count]).all())


def are_distinct(texts: list[str]) -> bool:
    return len(set(texts) - {"", "true", "false"}) == len(texts)


def tell_rows_apart(grid: Grid, columns: Sequence[int]) -> bool:
    return len({*(rows := [*zip(*map(grid.sample, columns), strict=True)])}) == len(rows)


def is_distinct(grid: Grid, column: int) -> bool:
    return are_distinct(grid.sample(column))


def rows_with_values(grid: Grid, columns: list[int]) -> Array:
    """Which of the first rows are neither footnotes nor empty series, as far as the columns at both ends show."""
    return np.asarray(~np.isnan(grid.sample_numbers(columns[:16] + columns[-16:])).all(axis=1))


def runs_down(grid: Grid, columns: list[int]) -> bool:
    """Whether the numbers follow each other down the columns, and not along the rows."""
    values = grid.sample_numbers(columns[:64])
    if len(columns) == 1 or (len(columns) <= 3 and len(values) >= 16):
        return True
    values = values[(np.abs(values) < 1e100).all(axis=1)]
    if len(values) < max(16, min(len(columns), 64)):
        return False
    down, along = (np.abs(np.diff(values, axis=axis)).mean() for axis in (0, 1))
    return bool(2 * down < min(along, values.std(axis=0).mean()))


def is_like_classes(values: Array) -> bool:
    return is_whole(values) and len(np.unique(values)) <= min(100, len(values) / 2)


def _are_class_codes(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return is_whole(known) and -1 <= known.min() <= 1 and known.max() <= 100


def is_archived(source: Source) -> bool:
    """Whether the file is named as the UCR archive's are."""
    return source.name.stem.endswith(("_TRAIN", "_TEST"))


def _stands_out(values: Array) -> bool:
    """Whether the first column is whole numbers, and of another make than those beside it."""
    own, rest = values[:, 0], values[:, 1 : max(2, values.shape[1] - 1)]
    few = is_like_classes(own) and 2 * len(np.unique(own)) < len(np.unique(rest[:, 0]))
    return is_whole(own) and not np.isnan(own).any() and (few or not is_whole(rest))


def numeric_label(source: Source, grid: Grid, numeric: list[int]) -> list[int]:
    """In a row of nothing but numbers, the first or the last may be a label. In a .tsv it is by custom the first."""
    if len(numeric) < 2:
        return []
    values = grid.sample_numbers(numeric if len(numeric) <= 64 else numeric[:32] + numeric[-32:])
    first, last, length = values[:, 0], values[:, -1], source.target.length
    leads = numeric[0] == 0 and is_whole(first)
    by_custom = leads and source.name.ending == "tsv"
    if (leads and is_archived(source)) or (by_custom and (_stands_out(values) or _are_class_codes(first))):
        return numeric[:1]
    suspects = numeric[:1] if by_custom or _stands_out(values) else []
    suspects += (
        numeric[-1:] if _stands_out(values[:, ::-1]) and (_are_class_codes(last) or is_like_classes(last)) else []
    )
    if not suspects or len(numeric) == length:
        return []
    if len(numeric) - 1 == length and len(suspects) == 1 and (by_custom or not rises(first) or suspects != numeric[:1]):
        return suspects
    column = suspects[0] + 1
    raise ambiguous(
        f"Column {column} holds whole numbers, such as {quoted(grid.sample(column - 1)[0])}, which may be labels or "
        f"values. Set label_column to {column} or to none" + (", or id_column to 1." if column == 1 else ".")
    )


def bare_clock(grid: Grid) -> list[int]:
    """The column called time, if it has times of day with no colons: 183000 or 18.30.00."""
    named = first_named(grid.keys, range(len(grid.keys)), ["time", "zeit", "uhrzeit"])
    pattern = r"^([01]\d|2[0-3])(\.[0-5]\d\.|[0-5]\d)[0-5]\d$"
    return [at for at in named if cells.matching(cells.strings(grid.sample(at)), pattern).all()]


def times_by_kind(grid: Grid, dated: list[int]) -> list[int]:
    """The column of dates, with that of the times of day if they are apart."""
    samples = {at: cells.strings([text for text in grid.sample(at) if text]) for at in dated}
    clocks = [at for at in dated if cells.matching(samples[at], dates.CLOCK_PATTERN).all()]
    clocks += [] if (bare := bare_clock(grid)) == dated else bare
    days = [at for at in dated if at not in clocks]
    if not (day := first_named(grid.keys, days, vocabulary.TIMES) or days[:1]):
        return clocks[:1]
    if cells.matching(samples[day[0]], r"\d:\d").any() and not cells.matching(samples[day[0]], "00:00:00").all():
        return day
    hours = first_named(grid.keys, range(len(grid.keys)), ["hour", "hr"])
    return day + (clocks or [at for at in hours if not is_no_calendar(grid, at, day)])[:1]
