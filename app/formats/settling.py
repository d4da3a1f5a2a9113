"""The roles that only all the rows of a table with a point a row can settle."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.errors import Invalid, quoted
from app.formats import fields, vocabulary
from app.formats.grid import Grid, key_of
from app.formats.grouping import Groups, grouped
from app.formats.held import Table, encoded
from app.formats.roles import Roles, first_named
from app.formats.source import RECORDING, Source, ambiguous
from app.kernels.jit import Array


def _codes(column: pa.Array) -> Array:
    return encoded(column).indices.to_numpy()  # type: ignore[no-any-return]


def combined_codes(columns: list[pa.Array], count: int) -> Array:
    codes = _codes(columns[0]) if columns else np.zeros(count, np.int32)
    for column in columns[1:]:
        codes = _codes(pa.array(codes.astype(np.int64) << 32 | _codes(column)))
    return codes


def find_series(grid: Grid, roles: Roles, table: Table, ticks: Array | None) -> Groups:
    """Settle the id columns: the fewest of the likely ones that leave no series with a time twice."""
    count, channel = len(table.numbers), roles.channel or []

    def by(ids: list[int]) -> Groups:
        return grouped(combined_codes([table.cells[at] for at in ids + channel], count), ticks)

    if roles.ids is not None:
        return by(roles.ids)
    distinct = {at: len(encoded(table.cells[at]).dictionary) for at in roles.keys}
    keys = [at for at in roles.keys if distinct[at] < count or count == 1]
    named = [at for at in keys if grid.keys[at] in vocabulary.IDS or vocabulary.is_thing(grid.keys[at])]
    leading = [
        at for at in keys[:1] if at < min(roles.values or [0]) and (ticks is None or at < min(roles.times or [0]))
    ]
    roles.ids = named[:1] or leading
    groups = by(roles.ids)
    # With no times, nothing shows that two series were joined, so each column that names a thing counts.
    loose = ticks is None and bool(named) and grid.keys[named[0]] not in {*vocabulary.IDS} - {"item_id"}
    for at in keys + (roles.label or []):
        if at in roles.ids or (groups.repeat is None and not (loose and at in named)):
            continue
        series = len((finer := by([*roles.ids, at])).offsets) - 1
        counts_points = groups.repeat is None and 2 * series > count
        if series >= len(groups.offsets) and not counts_points:
            roles.ids, groups = [*roles.ids, at], finer
    return groups


def _sole_rows(column: pa.Array, groups: Groups) -> tuple[Array, int | None]:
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
    clash = int(groups.rows(clashes[:1])[0]) if len(clashes) else None
    return groups.rows(places[np.searchsorted(places, starts)]), clash


def _describes_series(own: Array, groups: Groups) -> bool:
    """Whether a column of numbers never changes within a series. The same number in all is only a dead channel."""
    firsts, lasts = own[groups.rows(groups.offsets[:-1])], own[groups.rows(groups.offsets[1:] - 1)]
    if len(own) == len(firsts) or (firsts != lasts).any() or (firsts == firsts[0]).all():
        return False
    return bool((groups.sorted(own) == np.repeat(firsts, np.diff(groups.offsets))).all())


def sift_values(source: Source, grid: Grid, roles: Roles, table: Table, groups: Groups) -> None:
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


def are_channels(source: Source, grid: Grid, columns: list[int], length: int) -> bool:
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


def repeated(grid: Grid, roles: Roles, table: Table, groups: Groups) -> Invalid:
    assert groups.repeat and roles.times
    one, other = sorted(groups.rows(np.array([groups.repeat - 1, groups.repeat])).tolist())
    fields.ids_of([table.cells[at][other : other + 1] for at in roles.ids or ()], lambda _: table.where(other))
    time = " ".join(fields.texts_of(table.cells[at][other : other + 1])[0].as_py() for at in roles.times)
    return Invalid(
        "bad_times",
        f"{table.where(other)} has the time {quoted(time)}, as {table.where(one)} of the same series does. Set "
        "id_column to the columns that tell the series apart, or time_column to none to keep the order of the rows.",
    )


def note_lookalikes(source: Source, ids: pa.Array) -> None:
    """An id that has a no-break space or a decomposed accent in only some of its rows splits its series."""
    if pc.string_is_ascii(ids).false_count:
        codes = _codes(pc.utf8_normalize(ids, "NFKD"))
        if len(twins := np.flatnonzero(codes != np.arange(len(codes)))):
            one, other = (quoted(ids[int(at)].as_py()) for at in (codes[twins[0]], twins[0]))
            source.note(f"The ids {one} and {other} look alike, but differ in their characters and are two series.")


def described(source: Source, grid: Grid, roles: Roles, table: Table, groups: Groups) -> dict[int, pa.Array]:
    """The label and metadata columns, with an entry for each series. Those that change within one are left out."""
    columns, others = {}, [at for at in roles.others if at not in (roles.ids or ())]
    for at in dict.fromkeys([*(roles.label or ()), *others]):
        rows, clash = _sole_rows(table.cells[at], groups)
        if clash is None:
            columns[at] = table.cells[at].take(rows)
        elif [at] == roles.label and (roles.ids or source.options.label_column):
            label = quoted(fields.texts_of(table.cells[at][clash : clash + 1])[0].as_py())
            raise ambiguous(
                f"{table.where(clash)} has the label {label}, in {grid.shown(at)}, unlike another row of its series. "
                "Give each series one label, or set label_column to none."
            )
        else:
            source.note(f"{grid.shown(at)} is not among the values, changes within a series, and was left out.")
    roles.others = [at for at in others if at in columns]
    if roles.label is None:
        roles.label = first_named(grid.keys, roles.others, vocabulary.OUTCOMES)
    roles.label = [at for at in roles.label if at in columns]
    roles.others = [at for at in roles.others if at not in roles.label]
    return columns
