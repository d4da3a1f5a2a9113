"""JSON Lines: a series a line, as the API takes it or as a bare list; or a row of a table a line."""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from app import limits
from app.errors import Invalid, quoted
from app.formats import cells, fields, json_shapes, layouts, records
from app.formats.batch import Batch, values_of_lists
from app.formats.delimited import Chunks, Delimited, as_chunks
from app.formats.grid import namer
from app.formats.json_shapes import BROAD, LOOK, Record
from app.formats.source import BATCH_POINTS, Source, bad_file

_BATCH_RECORDS = 1 << 16
_KEYS = 100_000

Numbered = tuple[int, Record]


class _Bare(Record):
    """A list that came with no key, and so may be a series or a point of one."""


def _parsed(text: str, where: str) -> Any:
    try:
        return from_json(text.encode())
    except UnicodeError:
        raise
    except ValueError as error:
        raise bad_file(f"{where} is not JSON ({error}). Write one object a line.") from None


def _is_one_document(source: Source) -> bool:
    with closing(source.chunks(1 << 10)) as chunks:
        start = next(chunks, "")
    return bool(re.match(r'\s*(\[\s*\{|[\[{]\s*[\r\n]|\{\s*"series"\s*:\s*\[\s*\{)', start)) or (
        source.name.ending == "json" and bool(re.match(r"\s*\[\s*\[", start))
    )


def _items(source: Source, whole: bool) -> Iterator[tuple[int, Any]]:
    if not whole:
        return ((number, _parsed(line, f"line {number}")) for number, line in source.lines())
    text = ""
    for chunk in source.chunks():
        if len(text := text + chunk) > limits.BODY_BYTES:
            raise Invalid(
                "file_too_large", f"One JSON document may have {limits.BODY_BYTES >> 20} MiB. Write a record a line."
            )
    document = _parsed(text, "The file")
    items = document["series"] if isinstance(document, dict) and isinstance(document.get("series"), list) else document
    return enumerate(items if isinstance(items, list) and not _is_numbers(items[:1]) else [items], 1)


def _records(source: Source, whole: bool, unit: str) -> Generator[Numbered, None, None]:
    for number, item in _items(source, whole):
        if isinstance(item, dict) and json_shapes.is_split(item):
            yield from enumerate(json_shapes.split_rows(item), number)
            continue
        if not isinstance(item, dict | list):
            raise bad_file(f"{unit} {number} is {quoted(item)}. It must be an object, or a list of numbers.")
        yield number, json_shapes.with_times(item) if isinstance(item, dict) else _Bare(values=item)


def _is_numbers(items: list[Any]) -> bool:
    return any(type(item) in (int, float) for item in items)


def _is_series(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and (_is_series(value[0]) or _is_numbers(value) or value[0] is None)


def _points(values: Any, key: str, where: str, depth: int = 0) -> list[Any]:
    if not isinstance(values, list):
        raise bad_file(f"{where}: {quoted(key)} is {quoted(values)}. It must be a list of numbers.")
    kinds = set(map(type, values))
    if kinds == {list} and not depth:
        return [_points(channel, key, where, 1) for channel in values]
    if int in kinds and any(type(value) is int and abs(value) > limits.MAGNITUDE for value in values):
        raise Invalid("value_too_large", f"{where} has a value that is beyond ±{limits.MAGNITUDE:g}. Rescale it.")
    if kinds <= {int, float, type(None)}:
        return values
    for value in values:
        if type(value) not in (int, float, type(None)) and value != "NaN":
            raise bad_file(f"{where}: {quoted(key)} has {quoted(value)}, which is no number. Write a number or null.")
    return [None if value == "NaN" else value for value in values]


def _text(value: Any) -> str | None:
    return value or None if isinstance(value, str) else None if value is None else json.dumps(value, ensure_ascii=False)


def _batch(source: Source, numbered: list[Numbered], kinds: dict[str, int], unit: str) -> Batch:
    """`kinds` has each key so far: 2 if it has held a list of numbers, 1 if another list."""
    name, rows = namer(unit, np.array([number for number, _ in numbered])), [record for _, record in numbered]
    for key, value in chain.from_iterable(record.items() for record in rows):
        if kinds.get(key) != 2:
            kinds[key] = max(kinds.get(key, 0), isinstance(value, list) + _is_series(value))
    keys, depths = [*kinds], [*kinds.values()]
    lists, numeric = ([at for at, depth in enumerate(depths) if depth >= least] for least in (1, 2))
    roles, pace = records.roles_of(source, keys, lists, numeric or lists)

    def column(at: int) -> list[Any]:
        return [record.get(keys[at]) for record in rows]

    channels = [[_points(one, keys[at], name(row)) for row, one in enumerate(column(at))] for at in roles.values or ()]
    if len(channels) > 1 and any(one and isinstance(one[0], list) for one in chain(*channels)):
        raise bad_file("Several keys hold values, so each must be a flat list. Set value_columns to one of them.")
    stamps = None
    if roles.times:
        spelled = [
            [*map(_text, one)] if isinstance(one, list) else (one and [_text(one)]) or None
            for one in column(roles.times[0])
        ]
        stamps = pa.array(spelled, pa.large_list(pa.large_string()))
    starts, intervals = [column(at) for at in pace] or [[None] * len(rows)] * 2
    ids, others = (
        [cells.strings([*map(_text, column(at))]) for at in roles.ids or ()],
        {keys[at] for at in roles.others},
    )
    documents = [
        fields.document_of({key: value for key, value in sorted(record.items()) if key in others}, name, row)
        for row, record in enumerate(rows)
    ]
    return Batch(
        values_of_lists(channels[0] if len(channels) == 1 else [*zip(*channels, strict=True)], name),
        cells.joined(*ids, between="/") if ids else None,
        cells.strings([*map(_text, column(roles.label[0]))]) if roles.label else None,
        cells.strings(documents) if others else None,
        fields.times_of(stamps, starts, intervals, name) if pace or roles.times else None,
    )


def _listed(source: Source, numbered: Iterator[Numbered], unit: str) -> Iterator[Batch]:
    pending, size, kinds = list[Numbered](), 0, dict[str, int]()
    for number, record in numbered:
        pending.append((number, record))
        for value in record.values():
            if isinstance(value, list) and value:
                size += len(value) * (len(value[0]) if isinstance(value[0], list) else 1)
        if 4 * size > BATCH_POINTS or len(pending) == _BATCH_RECORDS:
            yield _batch(source, pending, kinds, unit)
            pending, size = [], 0
    if pending:
        yield _batch(source, pending, kinds, unit)


def _rows(numbered: Iterator[Numbered], cells_of: Callable[[int, Record], Iterable[Any]]) -> Iterator[list[str]]:
    """With an empty row for each blank line, so that the numbers of the lines hold."""
    last = 0
    for number, record in numbered:
        yield from [[]] * (number - last - 1)
        yield [_text(cell) or "" for cell in cells_of(number, record)]
        last = number


def _bare(record: Record) -> list[Any]:
    """Its list, if it was written as one and has no lists in it."""
    return record["values"] if isinstance(record, _Bare) and not _is_series([*record["values"], 0][0]) else []


def _bare_cells(unit: str, number: int, record: Record) -> list[Any]:
    if not (values := _bare(record)):
        raise bad_file(f"{unit} {number} is not a list of numbers, as those before it are.")
    return values


def _unpaired(source: Source, first: Record, numbered: Iterator[Numbered], unit: str) -> Iterator[Numbered]:
    places = json_shapes.paired_keys(source, first)
    if source.options.value_columns in places:
        others = places.keys() - {source.options.value_columns}
        places = {key: at for key, at in places.items() if key not in others}
        numbered = ((number, {key: one[key] for key in one if key not in others}) for number, one in numbered)
    if not places:
        return numbered
    source.note(f"{quoted([*places])} held times with values. If the lists are channels, set layout to rows.")
    return ((number, json_shapes.unpaired(source, one, places, f"{unit} {number}")) for number, one in numbered)


def _table(source: Source, chunks: Chunks, names: list[str] | None, unit: str) -> Iterator[Batch]:
    return layouts.read(source, Delimited(source, chunks, delimiter=",", decimal=".", names=names, unit=unit))


def read(source: Source) -> Iterator[Batch]:
    unit = "item" if (whole := _is_one_document(source)) else "line"
    again, layout = partial(_records, source, whole, unit), source.options.layout
    with closing(again()) as numbered:
        if not (first := [*islice(numbered, 1)]):
            return
        number, record = first[0]
        first += islice(numbered, LOOK - 1 if 0 < len(_bare(record)) <= BROAD else 1)
        rows = [_bare(one) for _, one in first]
        names = json_shapes.point_names(source, rows) if layout != "rows" else None
        if names or (layout not in (None, "rows") and all(rows)):
            chunks = as_chunks(lambda: _rows(again(), partial(_bare_cells, unit)))
            yield from _table(source, chunks, names, unit)
            return
        if len(first) == 1 and (table := json_shapes.by_columns(record)):
            chunks = as_chunks(lambda: ([_text(cell) or "" for cell in row] for row in table[1]))
            yield from _table(source, chunks, table[0], "row")
            return
        if any(_is_series(value) or key == "values" for key, value in record.items()):
            yield from _listed(source, _unpaired(source, record, chain(first, numbered), unit), unit)
            return
        if not source.options.value_columns:
            json_shapes.check_flat(record, f"{unit} {number}", alone=len(first) == 1)
        keys = [*dict.fromkeys(key for _, one in chain(first, numbered) for key in one)]
    if not 0 < len(keys) <= _KEYS:
        raise bad_file(f"The records have {len(keys)} different keys. They must have 1 to {_KEYS}.")
    chunks = as_chunks(lambda: _rows(again(), lambda _, one: map(one.get, keys)))
    yield from _table(source, chunks, keys, unit)
