"""The UCR archive's .tsv: a series a line, its label first. NaN at the end of a line pads a shorter series."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, quoted
from app.formats.batch import Batch, Values

_BATCH_CHARACTERS = 16 << 20


def _is_number(text: str) -> bool:
    try:
        pa.scalar(text).cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _numbers(cells: pa.Array, numbers: list[int]) -> pa.Array:
    """`cells` has a list for each line."""
    flat = pc.utf8_trim_whitespace(cells.flatten())
    flat = pc.if_else(pc.equal(flat, ""), "nan", flat)
    try:
        return flat.cast(pa.float64())
    except pa.ArrowInvalid:
        text = next(text for text in flat.unique().to_pylist() if not _is_number(text))
        line = numbers[pc.list_parent_indices(cells)[pc.index(flat, text).as_py()].as_py()]
        raise Invalid(
            "bad_file",
            f"Line {line} has {quoted(text)}, which is no number. A line is a label and then numbers, between tabs.",
        ) from None


def _batch(lines: list[str], numbers: list[int]) -> Batch:
    cells = pc.split_pattern(pa.array(lines, pa.large_string()), "\t")
    sizes = pc.list_value_length(cells).to_numpy() - 1
    if not sizes.all():
        raise Invalid(
            "bad_file", f"Line {numbers[sizes.argmin()]} has no tab. A line is a label and then numbers, between tabs."
        )
    labels = pc.utf8_trim_whitespace(pc.list_element(cells, 0))
    points = _numbers(pc.list_slice(cells, 1), numbers).to_numpy()
    starts = np.cumsum(sizes) - sizes
    within = np.arange(len(points)) - np.repeat(starts, sizes)
    lengths = np.maximum.reduceat(np.where(np.isnan(points), 0, within + 1), starts)
    lengths = np.where(lengths, lengths, sizes)  # a line of nothing but NaN is left for the validator to name
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    values = Values(points[within < np.repeat(lengths, sizes)], offsets, 1, lambda index: f"line {numbers[index]}")
    return Batch(values, labels=pc.if_else(pc.equal(labels, ""), None, labels))


def read(path: Path) -> Iterator[tuple[Batch, float]]:
    size, first = path.stat().st_size, 1
    with path.open("rb") as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
        try:
            while lines := file.readlines(_BATCH_CHARACTERS):
                if kept := [index for index, line in enumerate(lines) if not line.isspace()]:
                    batch = _batch([lines[index] for index in kept], [first + index for index in kept])
                    yield batch, raw.tell() / size
                first += len(lines)
        except UnicodeDecodeError:
            raise Invalid("bad_encoding", "The file is not UTF-8 text. Save it as UTF-8.") from None
