"""Guesses at the layout and the roles of a table that has no header."""

import numpy as np

from app.formats import clues
from app.formats.cells import CODE, DATE, TEXT
from app.formats.grid import Grid
from app.formats.roles import Roles
from app.formats.source import Source, ambiguous


def _counts_within(grid: Grid, key: int, time: int) -> bool:
    """Whether one column repeats while another counts up evenly beside it."""
    keys, ticks = np.array(grid.sample(key)), grid.sample_numbers([time])[:, 0]
    order = np.argsort(keys, kind="stable")
    steps = np.diff(np.nan_to_num(ticks[order], posinf=0, neginf=0))[keys[order][1:] == keys[order][:-1]]
    return len(steps) >= max(4, len(keys) / 2) and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=1e-3))


def _calendar(grid: Grid, numeric: list[int]) -> list[int]:
    """The first columns, if they are a year, a month and as many smaller parts as make the rows rise."""
    order = np.zeros(len(grid.sample(0)))
    for at, (low, high) in enumerate([(1700, 2200), (1, 12), (1, 31), (0, 24), (0, 59)][: len(numeric) - 1]):
        own = grid.sample_numbers([at])[:, 0]
        if not (clues.is_whole(own) and ((low <= own) & (own <= high)).all()):
            break
        if at == 1 and own.max() < 12 and order.min() < order.max():  # quarters, or the steps of numbered series
            break
        if clues.rises(order := 100 * order + own):
            return [*range(at + 1)] if at and len(own) >= 8 else []
    return []


def _guess_times(source: Source, grid: Grid, roles: Roles, numeric: list[int]) -> None:
    """Without a header or dates, time is a second column that counts within the first, or a first that rises."""
    width, by_custom = len(grid.names), source.name.ending == "tsv" and not roles.layout
    if numeric[:2] == [0, 1] and (calendar := _calendar(grid, numeric)):
        roles.times = calendar
    elif width > 2 and 1 in numeric and not (by_custom and width > 3) and _counts_within(grid, 0, 1):
        if width > 3 and not (roles.layout or roles.ids):
            raise ambiguous(
                "Column 1 repeats while column 2 counts up, so a row may be a point of a series, or a whole one. "
                "Set layout to long or rows."
            )
        roles.ids, roles.times, roles.layout = [0] if roles.ids is None else roles.ids, [1], "long"
    elif numeric[:1] == [0] and numeric[1:]:
        first = grid.sample_numbers([0])[:, 0]
        if len(first) >= 8 and clues.rises(first) and (roles.layout or clues.runs_down(grid, numeric[1:])):
            roles.times = [0]


def _settle_rows(
    source: Source, grid: Grid, roles: Roles, numeric: list[int], texts: list[int], dated: list[int]
) -> None:
    """The id and the label can only stand before or after the values."""
    everything, tsv = range(len(grid.names)), source.name.ending == "tsv"
    edges = [at for at in roles.free(texts + dated) if not numeric or not numeric[0] < at < numeric[-1]]
    leading = [at for at in edges[:1] if at < min(numeric, default=len(everything)) and clues.is_distinct(grid, at)]
    if roles.ids is None and not (tsv and len(edges) == 1 and len(grid.sample(0)) <= 20 and roles.label is None):
        roles.ids = leading
    if roles.label is None:
        roles.label = roles.free(at for at in edges if at in texts)[:1]
        roles.label = roles.label or ([] if roles.values else clues.numeric_label(source, grid, numeric))
    roles.others = roles.free(edges)
    roles.values = roles.values or roles.free(everything)
    grid.open_ended = not source.options.value_columns and roles.values[-1:] == [everything[-1]]


def guess(source: Source, grid: Grid, roles: Roles) -> None:
    everything, tsv = range(len(grid.names)), source.name.ending == "tsv"
    numeric, dated, texts = (
        [at for at in roles.free(everything) if grid.kinds[at] in kinds]
        for kinds in (clues.NUMERIC, (DATE,), (TEXT, CODE))
    )
    if not roles.layout and (
        clues.is_archived(source) or (len(numeric) > 16 and texts and clues.is_distinct(grid, texts[0]))
    ):
        roles.layout = None if roles.times else "rows"
    if roles.times is None and roles.layout != "rows" and dated:
        roles.times = clues.times_by_kind(grid, dated)
    elif roles.times is None and roles.layout != "rows" and not roles.label:
        _guess_times(source, grid, roles, numeric)
    numeric, texts = roles.free(numeric), roles.free(texts)
    if not roles.layout and not roles.times:
        labelled = (
            texts or roles.ids or roles.label or (tsv and len(numeric) > 1 and clues.is_whole(grid.sample_numbers([0])))
        )
        down = numeric and not labelled and len(numeric) != source.target.length and clues.runs_down(grid, numeric)
        roles.layout = (
            None if down and not (roles.label is None and clues.numeric_label(source, grid, numeric)) else "rows"
        )
    if roles.layout != "rows":
        roles.keys, roles.values = texts, roles.values or numeric
        roles.others = roles.free(everything)
    else:
        _settle_rows(source, grid, roles, numeric, texts, dated)
