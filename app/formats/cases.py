"""What .ts, .tsf and relational .arff share: tags above an @data line, then a series a line, with commas."""

from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from app.errors import Invalid, quoted
from app.formats import cells, fields, moments, times
from app.formats.batch import Batch, Values, offsets_of, other_channels
from app.formats.grid import namer
from app.formats.source import CHUNK, Source, bad_file
from app.formats.times import Pace

Lines = Generator[tuple[int, str], None, None]


class Case(NamedTuple):
    channels: list[str]
    id: str | None = None
    label: str | None = None
    metadata: dict[str, Any] | None = None
    pace: Pace | None = None
    stamps: list[str] | None = None


def content(source: Source) -> Lines:
    """The lines that are no comments."""
    return ((number, line) for number, line in source.lines() if line[0] not in "#%")


def tags(lines: Lines, kind: str) -> list[tuple[str, str]]:
    """Each tag in lower case, with the rest of its line. `lines` is left at the first line of data."""
    found: list[tuple[str, str]] = []
    for number, line in lines:
        tag, *rest = line.split(None, 1)
        if tag.lower() == "@data":
            return found
        if not line.startswith("@"):
            line.encode()  # so that a wrong encoding is named as the cause
            raise bad_file(
                f"line {number} is {quoted(line)}, but above @data a {kind} file has only tags and comments."
            )
        found.append((tag[1:].lower().replace("_", ""), "".join(rest)))
    raise bad_file(f"The file has no @data line, so it is not a whole {kind} file.")


def _batch(source: Source, lines: list[int], cases: list[Case]) -> Batch:
    name, channels = namer("line", np.array(lines)), len(cases[0].channels)
    for index, case in enumerate(cases):
        if len(case.channels) != channels:
            raise other_channels(name, index, len(case.channels), channels)
    lists = pc.split_pattern(cells.strings([channel for case in cases for channel in case.channels]), ",")
    sizes = pc.list_value_length(lists).to_numpy().reshape(-1, channels)
    if len(wrong := np.flatnonzero((sizes != sizes[:, :1]).any(axis=1))):
        raise Invalid(
            "ragged_channels",
            f"{name(int(wrong[0]))}: its channels differ in length: {quoted(sizes[wrong[0]].tolist())}. "
            + (
                "If the last is a label, put @classLabel true in the header."
                if sizes[wrong[0], -1] == 1
                else "Give them one length, with ? where a value is missing."
            ),
        )
    offsets = offsets_of(sizes.sum(axis=1))
    points = cells.numbers(lists.values, None, lambda at: name(int(np.searchsorted(offsets, at, "right")) - 1))
    if cases[0].stamps is None:
        clocks = times.times_of([case.pace for case in cases])
    else:
        ends = offsets // channels
        stamps = cells.strings([stamp for case in cases for stamp in case.stamps or ()])
        stamps = moments.of_texts(source, stamps, lambda at: name(int(np.searchsorted(ends, at, "right")) - 1))
        clocks = times.stamped(stamps, ends, name)
    ids, labels = cells.strings([case.id for case in cases]), cells.strings([case.label for case in cases])
    documents = cells.strings([fields.document_of(case.metadata or {}, name, at) for at, case in enumerate(cases)])
    ids, labels, documents = (None if one.null_count == len(one) else one for one in (ids, labels, documents))
    return Batch(Values(points, offsets, channels, name), ids, labels, documents, clocks)


def batches(source: Source, lines: Lines, parse: Callable[[str, str], Case]) -> Iterator[Batch]:
    """`parse` takes a line, and how to name it."""
    numbers, cases, size = list[int](), list[Case](), 0
    for number, line in lines:
        numbers.append(number)
        cases.append(parse(line, f"line {number}"))
        if (size := size + len(line) + 100) >= CHUNK:
            yield _batch(source, numbers, cases)
            numbers, cases, size = [], [], 0
    if cases:
        yield _batch(source, numbers, cases)
