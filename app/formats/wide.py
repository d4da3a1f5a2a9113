"""Tables with a series a row. They are streamed."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import counted, quoted
from app.formats import cells, dates, fields, times, vocabulary
from app.formats.batch import Batch, offsets_of, unpadded, values_of_array
from app.formats.cells import DATE, MISSING, NUMBER
from app.formats.grid import Block, Grid, key_of, namer
from app.formats.options import Importing
from app.formats.roles import Roles
from app.formats.source import Source, ambiguous


def _dates_of_header(source: Source, grid: Grid, columns: list[int]) -> tuple[list[int], pa.Array | None]:
    """Columns that are named by days, in the order of those, and the days."""
    names = cells.strings([grid.names[at] for at in columns])
    if (cells.kinds_of(names) != DATE).any() or cells.matching(names, dates.CLOCK_PATTERN).any():
        return columns, None
    stamps = dates.parse(source, names, lambda _: "The header")
    order = pc.sort_indices(stamps).to_numpy()
    return [columns[at] for at in order], stamps.take(order)


def _class_names(labels: pa.Array) -> pa.Array:
    """A file that was written as one array of floats has 1.0 or 1.0000000e+00 for the class 1."""
    if not (floats := cells.matching(labels, r"^-?(\d\.\d{3,}[eE]\+0*\d|(0|[1-9]\d{0,8})\.0+)$")).any():
        return labels
    return pc.if_else(floats, fields.texts_of(pc.if_else(floats, labels, None).cast(pa.float64())), labels)


def check_no_total(source: Source, roles: Roles, last: Batch) -> None:
    """A total below the data would otherwise pass for a series."""
    names = last.labels if last.ids is None else last.ids
    if names is not None and not roles.exported and not (source.options.id_column or source.options.label_column):
        name = names[-1].as_py() or ""
        if key_of(name) in vocabulary.SUMMARIES and pc.equal(names, name).true_count == 1:
            raise ambiguous(
                f"The last series, {quoted(name)}, may be a sum of those above it. Remove it, or to keep it set "
                f"{'label_column' if last.ids is None else 'id_column'}."
            )


def _with_values(source: Source, grid: Grid, blocks: Iterator[Block]) -> Iterator[Block]:
    """Less the footnotes and empty series of statistical tables. Rows with no ids are known by their places."""
    empty = list[int]()
    for block in blocks:
        suspects = np.flatnonzero(np.isnan(block.numbers[:, 0]))
        if not len(gone := suspects[np.isnan(block.numbers[suspects]).all(axis=1)]):
            yield block
            continue
        lines = np.asarray(block.lines)
        empty += lines[gone].tolist()
        if len(kept := np.delete(np.arange(len(lines)), gone)):
            yield Block({at: one.take(kept) for at, one in block.cells.items()}, block.numbers[kept], lines[kept])
    if empty:
        source.note(f"Left out for having no values: {counted(len(empty), 'row')}, from {grid.unit} {empty[0]}.")


def read(source: Source, grid: Grid, roles: Roles) -> Iterator[Batch]:
    ids, label, batch = roles.ids or [], roles.label or [], None
    columns, stamps = _dates_of_header(source, grid, roles.values or [])
    source.report |= roles.report(grid.names)
    roles.note_possible_label(source, grid)
    source.channel_names = roles.channels
    channels = len(roles.channels or [""])
    dated = stamps is not None or (grid.headed and re.search(r"(?<!\d)(19|20)\d\d(?!\d)", grid.names[columns[0]]))
    blocks = grid.blocks([*{*ids, *label, *roles.others}], columns)
    noted = isinstance(source.options, Importing)  # a search shows no notes, so it must not lose a row
    for block in _with_values(source, grid, blocks) if ids and dated and noted else blocks:
        name, matrix = namer(grid.unit, block.lines), block.numbers.reshape(len(block.lines), channels, -1)
        values = values_of_array(matrix, name) if source.target.keeps(matrix.shape[2]) else unpadded(matrix, name)
        labels = fields.texts_of(block.cells[label[0]]) if label else None
        others = [(grid.name(at), block.cells[at], grid.kinds[at] in (NUMBER, MISSING)) for at in roles.others]
        clocks = None
        if stamps is not None:
            offsets = offsets_of(lengths := values.lengths())
            clocks = times.stamped(
                stamps.take(np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)), offsets, name
            )
        batch = Batch(
            values,
            fields.ids_of([block.cells[at] for at in ids], name),
            labels if labels is None or (grid.headed and not grid.names[label[0]].isdigit()) else _class_names(labels),
            fields.documents_of(others, name),
            clocks,
        )
        yield batch
    if batch:
        check_no_total(source, roles, batch)
