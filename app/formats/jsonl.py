"""JSON Lines: a series a line, as the API takes it or as a bare list; or a row of a table a line."""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice, pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from app import limits
from app.errors import Invalid, quoted
from app.formats import cells, fields, layouts, records
from app.formats.batch import Batch, values_of_lists
from app.formats.delimited import Delimited, as_chunks
from app.formats.grid import namer
from app.formats.source import BATCH_POINTS, Source, bad_file

_BATCH_RECORDS = 1 << 16
_KEYS = 100_000
_LOOK, _NARROW = 16, 8  # so many lists, of at most so many numbers, may be the points of a series

Record = dict[str, Any]
Numbered = tuple[int, Record]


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


def _is_split(item: Record) -> bool:
    """Whether it is a whole table, as pandas writes it with orient="split"."""
    if not {"columns", "data"} <= item.keys() <= {"columns", "index", "data"}:
        return False
    lists = all(isinstance(one, list) for one in item.values())
    return lists and all(isinstance(row, list) and len(row) == len(item["columns"]) for row in item["data"])


def _split_rows(table: Record) -> Iterator[Record]:
    names = [str(name) for name in table["columns"]]
    for index, row in zip(chain(table.get("index", ()), repeat(None)), table["data"], strict=False):
        yield ({} if index is None else {"index": index}) | dict(zip(names, row, strict=True))


def _records(source: Source, whole: bool, unit: str) -> Generator[Numbered, None, None]:
    for number, item in _items(source, whole):
        if isinstance(item, dict) and _is_split(item):
            yield from enumerate(_split_rows(item), number)
            continue
        if not isinstance(item, dict | list):
            raise bad_file(f"{unit} {number} is {quoted(item)}. It must be an object, or a list of numbers.")
        yield number, item if isinstance(item, dict) else {"values": item}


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
    """Its list, if it has nothing else and the list starts with a number."""
    values = record.get("values")
    return values if len(record) == 1 and isinstance(values, list) and _is_numbers(values[:1]) else []


def _bare_cells(unit: str, number: int, record: Record) -> list[Any]:
    if not (values := _bare(record)):
        raise bad_file(f"{unit} {number} is not a list that starts with a number, as those before it are.")
    return values


def _are_points(source: Source, rows: list[list[Any]]) -> bool:
    """Whether bare lists are [time, value] pairs or the like, as many services send them."""
    if source.options.layout:
        return source.options.layout != "rows" and all(rows)
    narrow = len(rows) == _LOOK and all(1 < len(row) <= _NARROW and len(row) != source.target.length for row in rows)
    return narrow and all(one[0] < other[0] for one, other in pairwise(rows))


def read(source: Source) -> Iterator[Batch]:
    unit = "item" if (whole := _is_one_document(source)) else "line"
    again = partial(_records, source, whole, unit)
    with closing(again()) as numbered:
        if not (first := [*islice(numbered, 1)]):
            return
        first += islice(numbered, _LOOK - 1 if 0 < len(_bare(first[0][1])) <= _NARROW else 0)
        if _are_points(source, [_bare(record) for _, record in first]):
            chunks = as_chunks(lambda: _rows(again(), partial(_bare_cells, unit)))
            yield from layouts.read(source, Delimited(source, chunks, delimiter=",", decimal=".", unit=unit))
            return
        if any(_is_series(value) or key == "values" for key, value in first[0][1].items()):
            yield from _listed(source, chain(first, numbered), unit)
            return
        keys = [*dict.fromkeys(key for _, record in chain(first, numbered) for key in record)]
    if not 0 < len(keys) <= _KEYS:
        raise bad_file(f"The records have {len(keys)} different keys. They must have 1 to {_KEYS}.")
    chunks = as_chunks(lambda: _rows(again(), lambda _, record: map(record.get, keys)))
    yield from layouts.read(source, Delimited(source, chunks, delimiter=",", decimal=".", names=keys, unit=unit))
