"""Guesses at a table's layout and at its columns' roles, from its names and its first rows."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from app.errors import quoted
from app.formats import cells, dates, vocabulary
from app.formats.cells import CODE, DATE, EMPTY, MISSING, NUMBER, TEXT
from app.formats.grid import Grid, key_of
from app.formats.roles import LONG_EXPORT, WIDE_EXPORT, Roles, first_named
from app.formats.source import Source, ambiguous, bad_file
from app.kernels.jit import Array

_NUMERIC = (NUMBER, MISSING, EMPTY)
_DATES = "<dates>"  # the stem of columns that are named by dates


def _is_whole(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known)) and not (known % 1).any()


def _rises(values: Array) -> bool:
    return len(values) > 1 and bool((values[1:] > values[:-1]).all())


def _is_distinct(grid: Grid, column: int) -> bool:
    sample = grid.sample(column)
    return len(set(sample) - {"", "true", "false"}) == len(sample)


def _runs_down(grid: Grid, columns: list[int]) -> bool:
    """Whether the numbers follow each other down the columns, and not along the rows."""
    values = grid.sample_numbers(columns[:64])
    if len(columns) == 1 or (len(columns) <= 3 and len(values) >= 16):
        return True
    values = values[(np.abs(values) < 1e100).all(axis=1)]
    if len(values) < max(16, min(len(columns), 64)):
        return False
    down, along = (np.abs(np.diff(values, axis=axis)).mean() for axis in (0, 1))
    return bool(2 * down < min(along, values.std(axis=0).mean()))


def _is_like_classes(values: Array) -> bool:
    return _is_whole(values) and len(np.unique(values)) <= min(100, len(values) / 2)


def _are_class_codes(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return _is_whole(known) and -1 <= known.min() <= 1 and known.max() <= 100


def _is_archived(source: Source) -> bool:
    """Whether the file is named as the UCR archive's are."""
    return source.name.stem.endswith(("_TRAIN", "_TEST"))


def _stands_out(values: Array) -> bool:
    """Whether the first column is whole numbers, and of another make than those beside it."""
    own, rest = values[:, 0], values[:, 1 : max(2, values.shape[1] - 1)]
    few = _is_like_classes(own) and 2 * len(np.unique(own)) < len(np.unique(rest[:, 0]))
    return _is_whole(own) and not np.isnan(own).any() and (few or not _is_whole(rest))


def _numeric_label(source: Source, grid: Grid, numeric: list[int]) -> list[int]:
    """In a row of nothing but numbers, the first or the last may be a label. In a .tsv it is by custom the first."""
    if len(numeric) < 2:
        return []
    values = grid.sample_numbers(numeric if len(numeric) <= 64 else numeric[:32] + numeric[-32:])
    first, last, length = values[:, 0], values[:, -1], source.target.length
    leads = numeric[0] == 0 and _is_whole(first)
    by_custom = leads and source.name.ending == "tsv"
    if (leads and _is_archived(source)) or (by_custom and (_stands_out(values) or _are_class_codes(first))):
        return numeric[:1]
    suspects = numeric[:1] if by_custom or _stands_out(values) else []
    suspects += (
        numeric[-1:] if _stands_out(values[:, ::-1]) and (_are_class_codes(last) or _is_like_classes(last)) else []
    )
    if not suspects or len(numeric) == length:
        return []
    if (
        len(numeric) - 1 == length
        and len(suspects) == 1
        and (by_custom or not _rises(first) or suspects != numeric[:1])
    ):
        return suspects
    column = suspects[0] + 1
    raise ambiguous(
        f"Column {column} holds whole numbers, such as {quoted(grid.sample(column - 1)[0])}, which may be labels or "
        f"values. Set label_column to {column} or to none" + (", or id_column to 1." if column == 1 else ".")
    )


def _counts_within(grid: Grid, key: int, time: int) -> bool:
    """Whether one column repeats while another counts up evenly beside it."""
    keys, ticks = np.array(grid.sample(key)), grid.sample_numbers([time])[:, 0]
    order = np.argsort(keys, kind="stable")
    steps = np.diff(np.nan_to_num(ticks[order], posinf=0, neginf=0))[keys[order][1:] == keys[order][:-1]]
    return len(steps) >= max(4, len(keys) / 2) and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=1e-3))


def _times_by_kind(grid: Grid, dated: list[int]) -> list[int]:
    """The column of dates, with that of the times of day if they are apart."""
    samples = {at: cells.strings([text for text in grid.sample(at) if text]) for at in dated}
    clocks = [at for at in dated if cells.matching(samples[at], dates.CLOCK_PATTERN).all()]
    days = [at for at in dated if at not in clocks]
    if not (day := first_named(grid.keys, days, vocabulary.TIMES) or days[:1]):
        return clocks[:1]
    if cells.matching(samples[day[0]], r"\d:\d").any() and not cells.matching(samples[day[0]], "00:00:00").all():
        return day
    return day + (clocks or first_named(grid.keys, range(len(grid.keys)), ["hour", "hr"]))[:1]


def _unnamed_times(source: Source, grid: Grid, roles: Roles, numeric: list[int]) -> None:
    """Without a header or dates, time is a second column that counts within the first, or a first that rises."""
    width, by_custom = len(grid.names), source.name.ending == "tsv" and not roles.layout
    if width > 2 and 1 in numeric and not (by_custom and width > 3) and _counts_within(grid, 0, 1):
        if width > 3 and not (roles.layout or roles.ids):
            raise ambiguous(
                "Column 1 repeats while column 2 counts up, so a row may be a point of a series, or a whole one. "
                "Set layout to long or rows."
            )
        roles.ids, roles.times, roles.layout = [0] if roles.ids is None else roles.ids, [1], "long"
    elif numeric[:1] == [0] and numeric[1:]:
        first = grid.sample_numbers([0])[:, 0]
        if len(first) >= 8 and _rises(first) and (roles.layout or _runs_down(grid, numeric[1:])):
            roles.times = [0]


def _guess_unnamed(source: Source, grid: Grid, roles: Roles) -> None:
    everything, tsv = range(len(grid.names)), source.name.ending == "tsv"
    numeric, dated, texts = (
        [at for at in roles.free(everything) if grid.kinds[at] in kinds] for kinds in (_NUMERIC, (DATE,), (TEXT, CODE))
    )
    if not roles.layout and (_is_archived(source) or (len(numeric) > 16 and texts and _is_distinct(grid, texts[0]))):
        roles.layout = None if roles.times else "rows"
    if roles.times is None and roles.layout != "rows" and dated:
        roles.times = _times_by_kind(grid, dated)
    elif roles.times is None and roles.layout != "rows" and not roles.label:
        _unnamed_times(source, grid, roles, numeric)
    numeric, texts = roles.free(numeric), roles.free(texts)
    if not roles.layout and not roles.times:
        labelled = (
            texts or roles.ids or roles.label or (tsv and len(numeric) > 1 and _is_whole(grid.sample_numbers([0])))
        )
        down = numeric and not labelled and len(numeric) != source.target.length and _runs_down(grid, numeric)
        roles.layout = None if down and not (roles.label is None and _numeric_label(source, grid, numeric)) else "rows"
    if roles.layout != "rows":
        roles.keys, roles.values = texts, roles.values or numeric
        roles.others = roles.free(everything)
        return
    edges = [at for at in roles.free(texts + dated) if not numeric or not numeric[0] < at < numeric[-1]]
    leading = [at for at in edges[:1] if at < min(numeric, default=len(everything)) and _is_distinct(grid, at)]
    if roles.ids is None and not (tsv and len(edges) == 1 and len(grid.sample(0)) <= 20 and roles.label is None):
        roles.ids = leading
    if roles.label is None:
        roles.label = roles.free(at for at in edges if at in texts)[:1]
        roles.label = roles.label or ([] if roles.values else _numeric_label(source, grid, numeric))
    roles.others = roles.free(edges)
    roles.values = roles.values or roles.free(everything)
    grid.open_ended = not source.options.value_columns and roles.values[-1:] == [everything[-1]]


class _Run(NamedTuple):
    """Columns that are numbered alike, such as t0 to t99, or named by dates."""

    stem: str
    columns: list[int]


def _runs(grid: Grid, columns: list[int]) -> list[_Run]:
    """The longest first. Numbers that count one by one give the order; lags, which count back, keep the file's."""
    kinds, found = cells.kinds_of(cells.strings(grid.names)), defaultdict(list)
    for at in columns:
        name = grid.names[at]
        if kinds[at] in (NUMBER, DATE):
            found["" if kinds[at] == NUMBER else _DATES].append(
                (int(name) if re.fullmatch("[0-9]{1,9}", name) else -1, at)
            )
        elif name.casefold() in dates.MONTHS:
            found["month"].append((-1, at))
        elif match := re.fullmatch(r"(.*?)([0-9]{1,9})[\])]?", name.casefold()):
            found[match[1]].append((int(match[2]), at))
    runs = []
    for stem, members in found.items():
        numbers = sorted(number for number, _ in members)
        if numbers == [*range(numbers[0], numbers[0] + len(numbers))] and not re.search(r"lag|-$|minus", stem):
            members.sort()
        if len(members) > 1:
            runs.append(_Run(stem if stem == _DATES else stem.strip("_ .-[("), [at for _, at in members]))
    return sorted(runs, key=lambda run: -len(run.columns))


def _named_times(grid: Grid, free: list[int]) -> list[int]:
    keys = grid.keys
    if dated := [at for at in free if grid.kinds[at] == DATE]:
        named = first_named(keys, free, ["timestamp", "datetime"])
        return named if named and named[0] not in dated else _times_by_kind(grid, dated)
    calendar: list[int] = []
    for word in vocabulary.CALENDAR:
        if not (part := first_named(keys, free, [word])):
            break
        calendar += part
    named = first_named(keys, free, vocabulary.TIMES) or [at for at in free if vocabulary.is_time(keys[at])][:1]
    if len(calendar) > 1 or not named:
        return calendar or first_named(keys, free, vocabulary.CALENDAR)
    return named


def _holds_rows(source: Source, grid: Grid, roles: Roles, run: _Run | None, numeric: list[int]) -> bool:
    """Whether each row of a table with a header is a whole series."""
    named = roles.ids or roles.keys
    # An id that comes twice by mistake must not change the layout.
    distinct = any(1.5 * len(set(sample := grid.sample(at))) > len(sample) for at in named)
    if run and (
        run.stem in (_DATES, *vocabulary.CLOCK_STEMS) or (run.stem in vocabulary.TIME_STEMS and len(run.columns) >= 8)
    ):
        return not roles.times or len(run.columns) >= 8 or run.stem == _DATES
    alike = run is not None and run.stem in vocabulary.CHANNEL_STEMS + vocabulary.SERIES_STEMS
    if roles.times:
        return run is not None and len(run.columns) >= 32 and not alike and (distinct or bool(roles.label))
    if len(numeric) < 2 or roles.channel or (not distinct and (source.target.channels or 1) == len(numeric)):
        return False
    quantities = vocabulary.are_channels([grid.keys[at] for at in numeric])
    counted = all(grid.kinds[at] == NUMBER for at in named)
    if (distinct and not (quantities and counted)) or len(numeric) == source.target.length:
        return True
    if quantities:
        return False
    if run and not alike:
        repeats = any(grid.keys[at] in vocabulary.IDS for at in named) and len(run.columns) < 32
        return not repeats and bool(named or roles.label or not _runs_down(grid, run.columns))
    return bool(roles.label) and not any(grid.keys[at] in vocabulary.IDS for at in named)


def _settle_rows(source: Source, grid: Grid, roles: Roles, runs: list[_Run], numeric: list[int]) -> None:
    keys, everything = grid.keys, range(len(grid.names))
    if roles.values is None and runs:
        alike = [run for run in runs if len(run.columns) == len(runs[0].columns)]
        roles.values = [at for run in alike for at in run.columns]
        roles.channels = [run.stem for run in alike] if len(alike) > 1 else None
    if roles.ids is None:
        sure = [at for at in roles.keys if keys[at] in vocabulary.IDS]
        ends = (len(_counters(grid)), everything[-1])
        likely = [at for at in roles.keys if at in ends or vocabulary.is_thing(keys[at])]
        usable = [at for at in likely + (roles.times or []) if _is_distinct(grid, at) and grid.kinds[at] != EMPTY]
        roles.ids = roles.free(sure)[:1] or [at for at in usable if at not in (roles.values or ())][:1]
    roles.times = roles.channel = []
    rest = [at for at in roles.free(everything) if at not in _counters(grid)]
    if roles.label is None:
        roles.label = first_named(keys, rest, vocabulary.OUTCOMES) if len(rest) > 2 or roles.values else []
        texts = [at for at in rest if grid.kinds[at] in (TEXT, CODE) and not vocabulary.is_thing(keys[at])]
        if not roles.label and not roles.ids and len(texts) == 1 and keys[texts[0]] not in vocabulary.REMARKS:
            roles.label = texts
        if (
            not roles.label
            and runs
            and runs[0].stem in vocabulary.BLANK_STEMS
            and not roles.ids
            and roles.channels is None
            and not rest
        ):
            roles.label = [] if source.options.value_columns else _numeric_label(source, grid, runs[0].columns)
            roles.values = [at for at in roles.values or () if at not in roles.label]
    if roles.values is None:
        aside = vocabulary.SUMMARIES + vocabulary.REMARKS
        roles.values = [at for at in roles.free(numeric) if keys[at] not in aside and not vocabulary.is_thing(keys[at])]
    roles.others = roles.free(at for at in rest if grid.names[at] or grid.kinds[at] != EMPTY)


def _counters(grid: Grid) -> list[int]:
    """Columns that only number the rows, as pandas' index does."""
    unnamed = [
        at
        for at, key in enumerate(grid.keys[:3])
        if re.fullmatch(r"unnamed_0(_\d)?|" if at == 0 else r"unnamed_0(_\d)?", key)
    ]
    named = [at for at, key in enumerate(grid.keys) if key in vocabulary.INDEXES]
    return [at for at in unnamed + named if grid.kinds[at] == NUMBER and _is_whole(grid.sample_numbers([at]))]


def _guess_named(source: Source, grid: Grid, roles: Roles) -> None:
    keys, counters = grid.keys, _counters(grid)
    channels = {key_of(name) for name in source.target.channel_names or ()}
    free = [at for at in roles.free(range(len(keys))) if at not in counters and keys[at] not in channels]
    if roles.label is None:
        roles.label = first_named(keys, free, vocabulary.LABELS) or None
    if roles.times is None:
        roles.times = _named_times(grid, roles.free(free))
        if not roles.times and 0 in free and not keys[0] and grid.kinds[0] == NUMBER:
            roles.times = [0] if _rises(grid.sample_numbers([0])[:, 0]) else []
    free = roles.free(free)
    sure = first_named(keys, free, vocabulary.IDS)
    things = [at for at in free if vocabulary.is_thing(keys[at]) and at not in sure]
    things = [at for at in things if grid.kinds[at] != NUMBER or _is_whole(grid.sample_numbers([at]))]
    texts = [at for at in free if grid.kinds[at] in (TEXT, CODE) and keys[at] not in vocabulary.REMARKS]
    aside = {*sure, *things, *counters}
    unclaimed = [at for at in roles.free(range(len(keys))) if at not in aside]
    numeric = [at for at in unclaimed if grid.kinds[at] in _NUMERIC and keys[at] not in vocabulary.REMARKS]
    numeric = roles.values or [at for at in numeric if grid.names[at] or grid.kinds[at] != EMPTY]
    runs = _runs(grid, roles.values or unclaimed)
    runs = [run for run in runs if 2 * len(set(run.columns) & set(numeric)) >= len(run.columns)]
    runs = runs if runs and 2 * sum(len(run.columns) for run in runs) > len(numeric) else []
    in_runs = {at for run in runs for at in run.columns}
    roles.keys = list(dict.fromkeys(at for at in sure + things + texts if at not in in_runs))
    if roles.channel is None and len(numeric) == 1 and len(roles.ids or ()) + len(roles.keys) > 1:
        roles.channel = first_named(keys, texts, vocabulary.CHANNELS)
    if roles.layout == "rows" or (
        not roles.layout and _holds_rows(source, grid, roles, runs[0] if runs else None, numeric)
    ):
        roles.layout = "rows"
        return _settle_rows(source, grid, roles, runs, numeric)
    if not roles.times and source.options.time_column is None and roles.values is None and numeric[:1] == [0]:
        steps = np.diff(np.nan_to_num(grid.sample_numbers([0])[:, 0], posinf=0, neginf=0))
        if numeric[1:] and len(steps) >= 16 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-2, atol=0):
            roles.times = [numeric.pop(0)]  # a ruler under some other name, such as x or wavelength
    if roles.label is None and roles.values is None and len(numeric) > 1:
        outcome = first_named(keys, numeric, ["target", "outcome"])
        roles.label = [at for at in outcome if _is_like_classes(grid.sample_numbers([at]))] or None
    if roles.values is None:
        calendar = (
            [*vocabulary.CALENDAR, "weekday", "dayofweek", "day_of_week", "week", "quarter"] if roles.times else []
        )
        roles.values = [
            at
            for at in roles.free(sorted({*numeric, *in_runs}))
            if keys[at] not in calendar and not vocabulary.is_time(keys[at])
        ]
        if wanted := [at for at in roles.values if keys[at] in channels]:
            roles.values = wanted if len(wanted) == len(channels) else roles.values
    roles.keys = roles.free(roles.keys)
    roles.others = roles.free(
        at for at in range(len(keys)) if at not in counters and (grid.names[at] or grid.kinds[at] != EMPTY)
    )
    return None


def guess(source: Source, grid: Grid) -> Roles:
    roles, names = Roles.given(grid.names, source.options), grid.names
    untouched = roles == Roles(None, None, None, None, None, None)
    if untouched and names[: len(LONG_EXPORT)] == LONG_EXPORT:
        roles = Roles(
            [0], [1], [5], [], [*range(len(LONG_EXPORT), len(names))], "long", [], [2, 3, 4, 6], exported=True
        )
    elif untouched and names == [*WIDE_EXPORT, *(f"t{at}" for at in range(len(names) - len(WIDE_EXPORT)))]:
        roles = Roles([0], [1], [], [], [*range(len(WIDE_EXPORT), len(names))], "rows", [], [2], exported=True)
    elif grid.headed:
        _guess_named(source, grid, roles)
    else:
        _guess_unnamed(source, grid, roles)
    if not roles.values:
        raise bad_file(
            f"No column of the file holds a series' numbers: its first row is {_first_row(grid)}. "
            "Check that it is a table, and set delimiter, decimal, skip_rows or value_columns."
        )
    return roles


def _first_row(grid: Grid) -> str:
    return quoted([grid.sample(at)[0] for at in range(min(6, len(grid.names)))])
