"""JSON as other programs write it."""

import json

import pytest

from app.errors import Invalid
from tests.reading import read

TIMES = [1_700_000_000 + 60 * at for at in range(20)]
X, Y = [at * 7 % 11 + 0.5 for at in range(20)], [at * 5 % 13 - 0.25 for at in range(20)]
DAYS = [f"2024-01-{at + 1:02}" for at in range(20)]
MIDNIGHTS = [f"{day}T00:00:00" for day in DAYS]
EARLY = [86_400_000 * at for at in range(-10, 10)]  # days around 1970, in milliseconds
SQUARES = [at * at + 0.5 for at in range(20)]


def rows(*columns):
    return [[*row] for row in zip(*columns, strict=True)]


def series(values, times=TIMES, **fields):
    return {"values": values, "timestamps": times} | fields


def by_columns(index, **columns):
    return {name: dict(zip(index, column, strict=True)) for name, column in columns.items()}


READINGS = {
    "pairs": (rows(TIMES, X), [series(X)]),
    "few pairs": (rows(TIMES, X)[:3], [series(X[:3], TIMES[:3])]),
    "newest first": (rows(TIMES, X)[::-1], [series(X)]),
    "time last": (rows([None, *X[1:]], TIMES), [series([None, *X[1:]])]),
    "uneven pairs": (rows(SQUARES, X), [series(X, SQUARES)]),
    "candles": (rows(TIMES, X, Y, X, Y), [series([X, Y, X, Y])]),
    "broad candles": (rows(TIMES, *[X, Y] * 5), [series([X, Y] * 5)]),
    "few broad candles": (rows(TIMES, *[X, Y] * 5)[:2], [series([X[:2], Y[:2]] * 5, TIMES[:2])]),
    "candles that close": (rows(TIMES, X, Y, [at + 59 for at in TIMES], *[X, Y] * 4), [series([X, Y] * 5)]),
    "candles as text": (rows(*(map(str, one) for one in (TIMES, X, Y))), [series([X, Y])]),
    "candles in a record": ({"data": rows(TIMES, *[X, Y] * 5)}, [series([X, Y] * 5)]),
    "broad lists that rise": (rows(range(20), *[X] * 9), [{"values": row} for row in rows(range(20), *[X] * 9)]),
    "dates": (rows(DAYS, X), [series(X, MIDNIGHTS)]),
    "one date": (rows(DAYS, X, Y)[:1], [series([X[:1], Y[:1]], MIDNIGHTS[:1])]),
    "dates in a record": ({"id": "a", "data": rows(DAYS, X)}, [series(X, DAYS, id="a")]),
    "columns": (by_columns(range(20), a=X, b=Y), [{"id": "a", "values": X}, {"id": "b", "values": Y}]),
    "columns with sorted keys": ({"a": dict(sorted(rows(map(str, range(20)), X)))}, [{"values": X}]),
    "columns by time": (by_columns(TIMES, x=X, y=Y), [series([X, Y])]),
    "columns by date": (by_columns(DAYS, a=X), [series(X, MIDNIGHTS)]),
    "columns by early dates": (by_columns(EARLY, a=X), [series(X, EARLY)]),
    "columns by year": (by_columns(range(1990, 2010), a=X), [series(X, [*range(1990, 2010)])]),
    "columns of a wide table": (
        by_columns(range(2), id=["007", "008"], label=[1, 2], t0=X[:2], t1=Y[:2]),
        [{"id": f"00{7 + at}", "label": str(at + 1), "values": [X[at], Y[at]]} for at in range(2)],
    ),
    "one column": (dict(rows(TIMES, X)), [series(X)]),
    "graphite": (
        [{"target": "a", "datapoints": rows([None, *X[1:]], TIMES)}, {"target": "b", "datapoints": rows(Y, TIMES)}],
        [series([None, *X[1:]], id="a"), series(Y, id="b")],
    ),
    "values as text": ([{"id": "a", "values": rows(TIMES, map(str, X))}], [series(X, id="a")]),
    "a chart": ({"series": [{"name": "a", "data": rows(range(20), X)}]}, [series(X, [*range(20)], id="a")]),
    "two lists of pairs": ({"price": rows(TIMES, X), "size": rows(TIMES, Y)}, [series([X, Y])]),
    "short records": ([{"values": row} for row in rows(range(20), X)], [{"values": row} for row in rows(range(20), X)]),
    "short channels": ([{"values": [[1, 5], [2, 3], [3, 4]]}], [{"values": [[1, 5], [2, 3], [3, 4]]}]),
    "large values": ([[1e9, 2e9], [1.5e9, 1e9]], [{"values": [1e9, 2e9]}, {"values": [1.5e9, 1e9]}]),
    "tags": (
        [{"time": at, "value": x, "tags": {"host": "a"}} for at, x in rows(TIMES, X)],
        [series(X, metadata={"tags": '{"host": "a"}'})],
    ),
}


@pytest.mark.parametrize("shape", READINGS)
def test_a_shape_is_read_with_no_options(shape):
    document, expected = READINGS[shape]
    assert read("f.json", json.dumps(document)) == expected


def test_the_layout_says_whether_lists_are_points():
    text = json.dumps(rows(SQUARES, X, Y))
    with pytest.raises(Invalid, match="layout to long or rows"):
        read("f.json", text)
    assert read("f.json", text, layout="long") == [series([X, Y], SQUARES)]
    assert read("f.json", text, layout="rows") == [{"values": row} for row in rows(SQUARES, X, Y)]
    assert read("f.json", json.dumps({"data": rows(TIMES, X)}), layout="rows") == [{"values": rows(TIMES, X)}]


@pytest.mark.parametrize(("times", "width"), [(TIMES[:1], 10), ([TIMES[at] for at in (0, 2, 1)], 10), (TIMES[:3], 40)])
def test_a_unix_time_is_a_value_only_if_the_layout_says_so(times, width):
    text = json.dumps(lists := [[time, *[2.5] * width] for time in times])
    with pytest.raises(Invalid, match="layout to long or rows"):
        read("f.json", text)
    assert read("f.json", text, layout="long") == [series([[2.5] * len(times)] * width, sorted(times))]
    assert read("f.json", text, layout="rows") == [{"values": one} for one in lists]


def test_keys_that_both_count_may_be_columns_or_rows():
    with pytest.raises(Invalid, match="orient='split'"):
        read("f.json", json.dumps({at: dict(enumerate(X)) for at in range(3)}))


def test_lists_of_pairs_must_share_their_times():
    text = json.dumps({"price": rows(TIMES, X), "size": rows(TIMES, Y)[1:]})
    with pytest.raises(Invalid, match=r"differ in their times.* value_columns"):
        read("f.json", text)
    assert read("f.json", text, value_columns="size") == [series(Y[1:], TIMES[1:])]


POINTS = [{"time": at, "value": x} for at, x in rows(TIMES, X)]


@pytest.mark.parametrize(
    "document",
    [
        {"lat": 52.5, "lon": 13.4, "inner": {"time": TIMES, "value": X}},
        [{"time": at, "inner": {"value": 1.5}} for at in TIMES],
        {"count": 20, "inner": POINTS},
        {"inner": {"a": 1.5, "b": 2.5}},
        [{"id": name, "rate": 2.5, "inner": POINTS} for name in "ab"],
    ],
)
def test_nested_data_is_refused_with_the_shapes_that_are_read(document):
    with pytest.raises(Invalid, match=r"nested in 'inner'. JSON is read as"):
        read("f.json", json.dumps(document))


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (TIMES, series(X)),
        (MIDNIGHTS, series(X, MIDNIGHTS)),
        (MIDNIGHTS[::-1], series(X[::-1], MIDNIGHTS)),
        ([*range(20)], {"values": X}),
        ([*"abcdefghijklmnopqrst"], {"values": X, "metadata": {"index": [*"abcdefghijklmnopqrst"]}}),
    ],
)
def test_the_index_of_a_pandas_series_gives_its_times(index, expected):
    assert read("f.json", json.dumps({"name": "flow", "index": index, "data": X})) == [{"id": "flow"} | expected]


def test_a_candles_closing_time_is_no_channel_under_a_key_either():
    candles = rows(TIMES, X, [time + 59 for time in TIMES], Y)
    assert read("f.json", json.dumps({"id": "a", "candles": candles})) == [series([X, Y], id="a")]
