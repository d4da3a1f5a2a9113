"""The shapes in which other programs write series as JSON."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np

from app import limits
from app.errors import Invalid, quoted
from app.formats import cells, clues, fields, vocabulary
from app.formats.grid import key_of
from app.formats.source import Source, ambiguous, bad_file
from app.kernels.jit import Array

LOOK, NARROW = 16, 8  # so many lists, of at most so many numbers, show whether they are the points of a series
BROAD = 32  # numbers that a point may have, if it starts with a date or a Unix time

Record = dict[str, Any]


def is_split(item: Record) -> bool:
    """Whether it is a whole table, as pandas writes it with orient="split"."""
    if not {"columns", "data"} <= item.keys() <= {"columns", "index", "data"}:
        return False
    lists = all(isinstance(one, list) for one in item.values())
    return lists and all(isinstance(row, list) and len(row) == len(item["columns"]) for row in item["data"])


def split_rows(table: Record) -> Iterator[Record]:
    names = [str(name) for name in table["columns"]]
    for index, row in zip(chain(table.get("index", ()), repeat(None)), table["data"], strict=False):
        yield ({} if index is None else {"index": index}) | dict(zip(names, row, strict=True))


def with_times(item: Record) -> Record:
    """One series that pandas wrote with orient="split" has its times as its index, unless that numbers the points."""
    index, data = item.get("index"), item.get("data")
    if item.keys() != {"name", "index", "data"} or not (isinstance(index, list) and isinstance(data, list) and index):
        return item
    if index == [*range(len(data))]:
        return {"name": item["name"], "data": data}
    numbers = _numbers([[one] for one in index], 0)
    if not (_are_dates(index) or clues.rises(numbers) or clues.are_unix_times(numbers)):
        return item
    way = -1 if index == sorted(index, key=str if _are_dates(index[:1]) else float, reverse=True) else 1
    return {"name": item["name"], "data": data[::way], "timestamps": index[::way]}


def _likeness_to_index(keys: list[str]) -> int:
    """2 for times, 1 for other whole numbers, and 0 for names."""
    if not cells.matching(texts := cells.strings(keys), cells.WHOLE).all():
        return 2 * _are_dates(keys[:LOOK])
    return 1 + clues.are_unix_times(cells.numbers_or_nan(texts, None))


def by_columns(document: Record) -> tuple[list[str], list[list[Any]]] | None:
    """Names and rows, if it is as pandas writes a table by default: {column: {index: cell}}, or a series of times.

    With orient="index" the two kinds of key swap, so the inner ones must be more like an index than the outer.
    """
    columns = {"value": document} if _likeness_to_index([*document]) == 2 and _is_flat(document) else document
    first = next(iter(columns.values()), None)
    if not (first and all(_is_flat(one) and one.keys() == first.keys() for one in columns.values())):
        return None
    if (likeness := _likeness_to_index(index := [*first])) <= _likeness_to_index([*columns]):
        return None
    if likeness == 1 and index == sorted(index):  # keys that were sorted as text have 10 before 2
        index.sort(key=int)
    return ["", *columns], [[key, *(one[key] for one in columns.values())] for key in index]


def _is_flat(item: Any) -> bool:
    return isinstance(item, dict) and not any(isinstance(one, dict | list) for one in item.values())


def _are_dates(items: list[Any]) -> bool:
    texts = all(isinstance(one, str) for one in items)
    return texts and bool((cells.kinds_of(cells.strings(items)) == cells.DATE).all())


def _numbers(rows: list[list[Any]], at: int) -> Array:
    """None at all, unless each row has one there."""
    own: list[Any] = [fields.number_or_text(row[at]) if isinstance(row[at], str) else row[at] for row in rows]
    sound = all(type(one) in (int, float) and abs(one) < limits.MAGNITUDE for one in own)
    return np.array(own if sound else [], np.float64)


def _are_rows(rows: Any) -> bool:
    if not (isinstance(rows, list) and rows and all(isinstance(row, list) for row in rows)):
        return False
    return len({*map(len, rows)}) == 1 and len(rows[0]) > 1


def _time_place(rows: list[list[Any]]) -> int | None:
    """Where short lists have their time, if they are points: first, or second in a pair."""
    if (width := len(rows[0])) > BROAD:
        return None
    if _are_dates([row[0] for row in rows]):
        return 0
    first, second = _numbers(rows, 0), _numbers(rows, 1)
    if clues.are_unix_times(first) != clues.are_unix_times(second):
        at = int(clues.are_unix_times(second))
        if clues.keeps_time((first, second)[at]) and (at == 0 or width == 2):
            return at
    steady = len(first) >= LOOK and width <= NARROW and (clues.keeps_time(first) or (width == 2 and clues.rises(first)))
    return 0 if steady else None


def _further_times(rows: list[list[Any]]) -> list[int]:
    """The places of Unix times that follow the first, as a candle's close does."""
    if len(rows[0]) < 3 or not clues.are_unix_times(first := _numbers(rows, 0)):
        return []
    others = ((place, _numbers(rows, place)) for place in range(2, len(rows[0])))
    return [place for place, own in others if len(own) and np.allclose(own, first, rtol=1e-2)]


def point_names(source: Source, rows: list[list[Any]]) -> list[str] | None:
    """Names for the cells of bare lists, if those are [time, value] pairs or the like."""
    if not _are_rows(rows) or (not source.options.layout and len(rows[0]) == source.target.length):
        return None
    first, width = _numbers(rows, 0), len(rows[0])
    if (at := _time_place(rows)) is None:
        apart = clues.are_unix_times(first) and first.min() > 100 * np.abs(_numbers(rows, 1)).max(initial=0) > 0
        if not (apart or (width <= NARROW and len(rows) >= LOOK and clues.rises(first))):
            return None
        if not source.options.layout:
            raise ambiguous(
                "The first number of each list is like a time, so a list may be a time with its values, or a whole "
                "series. Set layout to long or rows."
            )
    names = [f"channel_{channel}" for channel in range(width - 1)]
    for place in _further_times(rows):
        names[place - 1 :] = [f"time_{place + 1}", *names[place - 1 : -1]]
    names.insert(at or 0, "time")
    return names


def paired_keys(source: Source, record: Record) -> dict[str, int]:
    """The keys that hold points and not channels, each with the place of the time in a point."""
    if source.options.layout == "rows" or record.get("timestamps"):
        return {}
    places = {}
    for key, rows in record.items():
        if not _are_rows(rows) or (len(rows), len(rows[0])) == (source.target.channels, source.target.length):
            continue
        if (at := _time_place(rows[:LOOK])) is not None:
            places[key] = at
        elif key == "datapoints" and len(rows[0]) == 2:
            places[key] = 1
    return places


def unpaired(source: Source, record: Record, places: dict[str, int], where: str) -> Record:
    """With its times and its values in lists of their own. Graphite's target is the name of a series."""
    own, stamps = dict(record), None
    for key, at in places.items():
        if (rows := record.get(key)) == []:
            raise Invalid("empty_series", f"{where} has no values in {quoted(key)}. Remove it.")
        if not _are_rows(rows):
            raise bad_file(f"{where}: {quoted(key)} is {quoted(rows)}. It must be a list of times with their values.")
        columns = [[*column] for column in zip(*record[key], strict=True)]
        for place in reversed(_further_times(record[key][:LOOK])):
            del columns[place]
            source.note(f"Number {place + 1} of each list in {quoted(key)} is a further time, and was left out.")
        times = columns.pop(at)
        columns = [[fields.number_or_text(one) if isinstance(one, str) else one for one in each] for each in columns]
        if stamps not in (None, times):
            raise bad_file(f"{where}: {quoted([*places])} differ in their times. Set value_columns to one of them.")
        own[key], stamps = columns[0] if len(columns) == 1 else columns, times
    if "datapoints" in places and "target" in own and "id" not in own:
        own["id"] = own.pop("target")
    return own | {"timestamps": stamps}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield value


def check_flat(record: Record, where: str, *, alone: bool) -> None:
    """A record that is to be a row of a table must not have its data further down."""
    beside = any(
        type(one) in (int, float, type(None)) for key, one in record.items() if not vocabulary.is_time(key_of(key))
    )
    for key, value in record.items():
        if isinstance(value, dict | list) and key != "metadata":
            leaves = [leaf for leaf in _leaves(value) if alone or type(leaf) in (int, float)]
            if len(leaves) > (len(record) if beside and not alone else 0):
                raise bad_file(
                    f"{where} has its data nested in {quoted(key)}. JSON is read as a list, or a line each, of series "
                    'such as {"id": "a", "values": [1, 2]}, of rows such as {"time": 0, "value": 1}, or of lists of '
                    "numbers. Save the inner list alone, or if the values are beside it, set value_columns. From "
                    "pandas, write orient='split'."
                )
