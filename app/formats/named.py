"""Guesses at the layout and the roles of a table that has a header."""

import re
from collections import defaultdict
from itertools import compress, takewhile
from typing import NamedTuple

import numpy as np

from app.errors import quoted
from app.formats import cells, clues, vocabulary
from app.formats.cells import CODE, DATE, EMPTY, NUMBER, TEXT
from app.formats.grid import Grid, key_of
from app.formats.roles import Roles, first_named
from app.formats.source import Source, ambiguous

_DATES = "<dates>"  # the stem of columns that are named by dates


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
        elif name.casefold() in vocabulary.MONTHS:
            found["month"].append((-1, at))
        elif match := re.fullmatch(r"(.*?)([0-9]{1,9})[\])]?", name.casefold()):
            found[match[1]].append((int(match[2]), at))
    runs = []
    for stem, members in found.items():
        numbers = sorted(number for number, _ in members)
        if numbers == [*range(numbers[0], numbers[0] + len(numbers))] and not re.search(r"lag|-$|minus", stem):
            members.sort()
        if stem in vocabulary.BLANK_STEMS:  # such names are given to a column of ids or labels too
            ends = (members[0], members[-1])
            members = [one for one in members if one not in ends or grid.kinds[one[1]] != TEXT]
        if len(members) > 1:
            runs.append(_Run(stem if stem == _DATES else stem.strip("_ .-[("), [at for _, at in members]))
    return sorted(runs, key=lambda run: -len(run.columns))


def _calendar(grid: Grid, free: list[int], words: list[str]) -> list[int]:
    """The columns of the year, the month and so on, as far as the table has them."""
    parts: list[int] = []
    for word in words:
        if not (part := first_named(grid.keys, (at for at in free if at not in parts), [word])):
            break
        if len(parts) < 5 and grid.kinds[part[0]] == NUMBER and not clues.is_whole(grid.sample_numbers(part)):
            break  # only seconds have fractions
        parts += part
    return parts


def _guess_times(grid: Grid, free: list[int]) -> list[int]:
    keys = grid.keys
    if dated := [at for at in free if grid.kinds[at] == DATE]:
        named = first_named(keys, free, ["timestamp", "datetime"])
        return named if named and named[0] not in dated else clues.times_by_kind(grid, dated)
    short = (parts for words in vocabulary.SHORT_CALENDARS if len(parts := _calendar(grid, free, words)) > 2)
    calendar = next(short, None) or _calendar(grid, free, vocabulary.CALENDAR)
    doubted = [at for at in free if keys[at] in vocabulary.DOUBTFUL_TIMES and clues.wanders(grid, at)]
    doubted += [at for at in free if clues.is_no_calendar(grid, at)]
    free = [at for at in free if at not in doubted]
    named = first_named(keys, free, vocabulary.TIMES) or [at for at in free if vocabulary.is_time(keys[at])][:1]
    if len(calendar) == 1 and all(keys[at] in vocabulary.PERIODS for at in named):
        calendar += first_named(keys, free, vocabulary.PERIODS)
    if named and len(calendar) < 2:
        return named + (clues.bare_clock(grid) if keys[named[0]] in ("date", "datum") else [])
    if not (calendar := calendar or first_named(keys, free, vocabulary.CALENDAR)) and doubted:
        raise ambiguous(
            f"The numbers in {grid.shown(doubted[0])} go up and down, so they may be times or values. "
            f"Set time_column to {quoted(grid.name(doubted[0]))}, to another column or to none."
        )
    return calendar


def _is_other_time(grid: Grid, at: int) -> bool:
    """Whether a column of numbers is one more spelling of the time, and no channel."""
    if grid.keys[at] in vocabulary.DOUBTFUL_TIMES:
        steps = clues.is_whole(grid.sample_numbers([at])) and not grid.names[at].startswith("T")
        return not clues.wanders(grid, at) if steps else clues.is_clock(grid, at)
    return vocabulary.is_time(grid.keys[at]) or clues.tells_time(grid, at, alone=False)


def _holds_rows(source: Source, grid: Grid, roles: Roles, run: _Run | None, numeric: list[int]) -> bool:
    """Whether each row of a table with a header is a whole series."""
    named = roles.ids or [at for at in roles.keys if grid.keys[at] not in vocabulary.INDEXES]
    # An id that comes twice by mistake must not change the layout.
    distinct = any(1.5 * len(set(sample := grid.sample(at))) > len(sample) for at in named)
    if run and (
        run.stem in (_DATES, *vocabulary.CLOCK_STEMS) or (run.stem in vocabulary.TIME_STEMS and len(run.columns) >= 8)
    ):
        temperatures = run.stem == "t" and not re.fullmatch(r"t_?0+", grid.names[run.columns[0]])  # as T1 to T9 may be
        if roles.times and temperatures and not (distinct or roles.label):
            whole = 2 * len(run.columns) > len(numeric) and not clues.runs_down(grid, run.columns)
            return whole and len(run.columns) >= 8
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
        return not repeats and bool(named or roles.label or not clues.runs_down(grid, run.columns))
    if not roles.label or any(grid.keys[at] in vocabulary.IDS for at in named):
        return False
    if len(numeric) > 3 and clues.runs_down(grid, numeric):
        raise ambiguous(
            f"Each row has a label, in {grid.shown(roles.label[0])}, but the numbers run on down the columns. "
            "Set layout to rows if a row is a series, or to long if it is a point."
        )
    return True


def _label_among(grid: Grid, roles: Roles, rest: list[int]) -> list[int]:
    """Beside a row of values: a column with a name such as target, or in a table without ids the only one of text."""
    keys = grid.keys
    if (len(rest) > 2 or roles.values) and (outcome := first_named(keys, rest, vocabulary.OUTCOMES)):
        return outcome
    texts = [at for at in rest if grid.kinds[at] in (TEXT, CODE) and not vocabulary.is_thing(keys[at])]
    return texts if not roles.ids and len(texts) == 1 and keys[texts[0]] not in vocabulary.REMARKS else []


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
        likely = [at for at in likely + (roles.times or []) if grid.kinds[at] != EMPTY]
        likely = [at for at in likely if at not in (roles.values or ())]
        kept = clues.rows_with_values(grid, roles.values or numeric)
        texts = {at: [*compress(grid.sample(at), kept)] or grid.sample(at) for at in sure + likely}
        usable = [at for at in likely if clues.are_distinct(texts[at])]
        sure = [at for at in sure if not usable or len(set(texts[at])) > 1 or len(texts[at]) < 3]
        roles.ids = roles.free(sure)[:1] or usable[:1] or roles.free(_levels(grid))
    elif roles.times and not (source.options.id_column or source.options.time_column):
        roles.ids += roles.times  # the levels of an index
    roles.times = roles.channel = []
    rest = [at for at in roles.free(everything) if at not in _counters(grid)]
    if roles.label is None:
        roles.label = _label_among(grid, roles, rest)
        bare = runs and runs[0].stem in vocabulary.BLANK_STEMS and not (rest or roles.ids or roles.channels)
        if bare and not source.options.value_columns:
            roles.label = clues.numeric_label(source, grid, runs[0].columns)
            roles.values = [at for at in roles.values or () if at not in roles.label]
    if roles.values is None:
        aside = vocabulary.SUMMARIES + vocabulary.REMARKS
        roles.values = [at for at in roles.free(numeric) if keys[at] not in aside and not vocabulary.is_thing(keys[at])]
    roles.others = roles.free(at for at in rest if grid.names[at] or grid.kinds[at] != EMPTY)


def _indexes(grid: Grid) -> list[int]:
    """pandas' index, if it has numbers."""
    named = [at for at, key in enumerate(grid.keys) if key == "index_level_0" or (at == 0 and key in ("", "index"))]
    return [at for at in named if grid.kinds[at] == NUMBER]


def _counters(grid: Grid) -> list[int]:
    """Columns that only number the rows, as pandas' index does."""
    unnamed = [
        at
        for at, key in enumerate(grid.keys[:3])
        if re.fullmatch(r"unnamed_0(_\d)?|" if at == 0 else r"unnamed_0(_\d)?", key)
    ]
    named = [at for at, key in enumerate(grid.keys) if key in vocabulary.INDEXES]
    numbers = {at: grid.sample_numbers([at])[:, 0] for at in unnamed + named if grid.kinds[at] == NUMBER}
    timed = [at for at in _indexes(grid) if clues.are_unix_times(numbers[at]) and clues.keeps_time(numbers[at])]
    return [at for at, own in numbers.items() if clues.is_whole(own) and at not in timed]


def _levels(grid: Grid) -> list[int]:
    """pandas' index of several levels with no names, if the first repeats."""
    levels = [at for at, key in enumerate(grid.keys) if re.fullmatch(r"index_level_\d", key)]
    levels = levels or [*takewhile(lambda at: grid.names[at] in ("", f"level_{at}"), range(len(grid.names)))]
    if not 1 < len(levels) < len(grid.names) or any(grid.kinds[at] == EMPTY for at in levels):
        return []
    measured = any(grid.kinds[at] == NUMBER and not clues.is_whole(grid.sample_numbers([at])) for at in levels[:-1])
    return [] if measured or clues.is_distinct(grid, levels[0]) or clues.wanders(grid, levels[-1]) else levels


def _take_levels(grid: Grid, roles: Roles) -> None:
    """The last level is the time."""
    levels = roles.free(_levels(grid))
    if len(levels) > 1 and grid.kinds[levels[-1]] in (NUMBER, DATE) and roles.ids is None and roles.times is None:
        roles.ids, roles.times = levels[:-1], levels[-1:]


def _unnamed_time(grid: Grid, numeric: list[int], *, keyed: bool) -> list[int]:
    """A time under a name of its own: open_time, a ruler such as x or wavelength, or a count within each series."""
    if told := next(([at] for at in numeric if clues.tells_time(grid, at, alone=True)), None):
        return told
    if numeric[:1] == [0]:
        steps = np.diff(np.nan_to_num(grid.sample_numbers([0])[:, 0], posinf=0, neginf=0))
        if len(steps) >= 16 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-2, atol=0):
            return [0]
    return [at for at in numeric[:1] if keyed and vocabulary.is_count(grid.keys[at]) and clues.counts(grid, at)]


def _measured_keys(grid: Grid, roles: Roles, times: list[int], *, alone: bool) -> list[int]:
    """Columns that are named like ids, but hold values. They are `alone` if no other column has numbers."""
    sparse = len(times) == 1 and clues.is_distinct(grid, times[0])
    measured = [at for at in roles.keys if sparse and clues.is_measured(grid, at)]
    tallies = [at for at in roles.keys if at > times[0] and grid.kinds[at] == NUMBER]
    tallies = [at for at in tallies if vocabulary.may_be_tally(grid.keys[at]) and not clues.is_like_ids(grid, at)]
    others = [at for at in roles.keys if at not in tallies]
    tallies = tallies if tallies and clues.tell_rows_apart(grid, times + (roles.ids or []) + others) else []
    sure = [at for at in measured if at > times[0] and grid.keys[at].endswith(("num", "number"))]
    if (doubted := [at for at in measured + tallies if at not in sure]) and not alone and roles.ids is None:
        raise ambiguous(
            f"No two rows need {grid.shown(doubted[0])} to tell them apart, so its numbers may be ids or values. "
            f"Set id_column to {quoted(grid.name(doubted[0]))}, to another column or to none."
        )
    return measured + tallies


def _settle_points(
    source: Source, grid: Grid, roles: Roles, numeric: list[int], in_runs: set[int], channels: set[str]
) -> None:
    """As far as the first rows can. `channels` are the collection's, and `settling` does the rest."""
    keys, counters = grid.keys, _counters(grid)
    if roles.values is None and roles.times:
        measured = _measured_keys(grid, roles, roles.times, alone=not numeric)
        numeric, roles.keys = sorted({*numeric, *measured}), [at for at in roles.keys if at not in measured]
    if roles.values is None and len(numeric) > 1:
        spare = [at for at in numeric if keys[at] not in channels]
        if not roles.times and source.options.time_column is None:
            roles.times = _unnamed_time(grid, spare, keyed=bool(roles.ids or roles.keys))
        if roles.times and roles.free(spare)[:1] == [0] and len(roles.free(numeric)) > 1 and clues.counts(grid, 0):
            roles.others.append(0)  # it numbers the rows
        numeric = roles.free(numeric)
    if not (roles.times or roles.ids or roles.keys or source.options.time_column):
        indexes = [at for at in roles.free(_indexes(grid)) if at in counters]
        roles.times = [at for at in indexes if clues.are_years(grid.sample_numbers([at])[:, 0])][:1]
    doubtful = [at for at in roles.label or () if keys[at] in vocabulary.DOUBTFUL_LABELS and grid.kinds[at] == NUMBER]
    if doubtful and not source.options.label_column and not clues.is_whole(grid.sample_numbers(doubtful)):
        numeric, roles.label = numeric + doubtful, None
    if roles.label is None and roles.values is None and len(numeric) > 1:
        outcome = first_named(keys, numeric, ["target", "outcome"])
        roles.label = [at for at in outcome if clues.is_like_classes(grid.sample_numbers([at]))] or None
    if roles.values is None:
        calendar = (
            [*vocabulary.CALENDAR, "weekday", "dayofweek", "day_of_week", "week", "quarter"] if roles.times else []
        )
        free = roles.free(sorted({*numeric, *in_runs}))
        amounts = {at for at in free if keys[at] in channels or clues.is_no_calendar(grid, at, roles.times or ())}
        free = [at for at in free if at in amounts or keys[at] not in calendar]
        roles.values = [at for at in free if at in amounts or not _is_other_time(grid, at)]
        roles.values = roles.values or [at for at in free if not vocabulary.is_time(keys[at])]
        if wanted := [at for at in roles.values if keys[at] in channels]:
            roles.values = wanted if len(wanted) == len(channels) else roles.values
    roles.keys = roles.free(roles.keys)
    roles.others += roles.free(
        at for at in range(len(keys)) if at not in counters and (grid.names[at] or grid.kinds[at] != EMPTY)
    )


def guess(source: Source, grid: Grid, roles: Roles) -> None:
    keys, counters = grid.keys, _counters(grid)
    channels = {key_of(name) for name in source.target.channel_names or ()}
    _take_levels(grid, roles)
    free = [at for at in roles.free(range(len(keys))) if at not in counters and keys[at] not in channels]
    if roles.label is None:
        roles.label = first_named(keys, free, vocabulary.LABELS) or None
    if roles.times is None:
        roles.times = _guess_times(grid, roles.free(free))
        for at in [] if roles.times else [at for at in _indexes(grid) if at in free][:1]:
            rises = keys[at] != "index" and clues.rises(grid.sample_numbers([at])[:, 0])  # so may an index of prices
            roles.times = [at] if rises or clues.is_clock(grid, at) else []
    free = roles.free(free)
    sure = first_named(keys, free, vocabulary.IDS)
    things = [at for at in free if vocabulary.is_thing(keys[at]) and at not in sure]
    things = [at for at in things if grid.kinds[at] != NUMBER or clues.is_whole(grid.sample_numbers([at]))]
    texts = [at for at in free if grid.kinds[at] in (TEXT, CODE) and keys[at] not in vocabulary.REMARKS]
    aside = {*sure, *things, *counters}
    unclaimed = [at for at in roles.free(range(len(keys))) if at not in aside]
    numeric = [at for at in unclaimed if grid.kinds[at] in clues.NUMERIC and keys[at] not in vocabulary.REMARKS]
    numeric = roles.values or [at for at in numeric if grid.names[at] or grid.kinds[at] != EMPTY]
    runs = _runs(grid, roles.values or unclaimed)
    runs = [run for run in runs if 2 * len(set(run.columns) & set(numeric)) >= len(run.columns)]
    sizes = [len(run.columns) for run in runs]
    runs = runs if runs and 2 * sizes[0] * sizes.count(sizes[0]) > len(numeric) else []
    in_runs = {at for run in runs for at in run.columns}
    if not roles.times and not runs and source.options.time_column is None:
        # Times in a spelling that is not known must not pass for the ids of series that are a row each.
        odd = [at for at in texts if at not in aside and clues.is_distinct(grid, at)]
        roles.times = [at for at in odd if cells.matching(cells.strings(grid.sample(at)), r"\d:\d\d:\d\d").all()][:1]
        texts = roles.free(texts)
    roles.keys = list(dict.fromkeys(at for at in sure + things + texts if at not in in_runs))
    if roles.channel is None and len(numeric) == 1 and len(roles.ids or ()) + len(roles.keys) > 1:
        roles.channel = first_named(keys, texts, vocabulary.CHANNELS)
    if roles.layout == "rows" or (
        not roles.layout and _holds_rows(source, grid, roles, runs[0] if runs else None, numeric)
    ):
        roles.layout = "rows"
        _settle_rows(source, grid, roles, runs, numeric)
    else:
        _settle_points(source, grid, roles, numeric, in_runs, channels)
