"""JSON as other programs write it."""

import json

import pytest

from app.errors import Invalid
from tests.reading import read

TIMES = [1_700_000_000 + 60 * at for at in range(20)]
X, Y = [at * 7 % 11 + 0.5 for at in range(20)], [at * 5 % 13 - 0.25 for at in range(20)]
SQUARES = [at * at + 0.5 for at in range(20)]


def rows(*columns):
    return [[*row] for row in zip(*columns, strict=True)]


def series(values, times=TIMES, **fields):
    return {"values": values, "timestamps": times} | fields


READINGS = {
    "pairs": (rows(TIMES, X), [series(X)]),
    "few pairs": (rows(TIMES, X)[:3], [series(X[:3], TIMES[:3])]),
    "newest first": (rows(TIMES, X)[::-1], [series(X)]),
    "time last": (rows([None, *X[1:]], TIMES), [series([None, *X[1:]])]),
    "uneven pairs": (rows(SQUARES, X), [series(X, SQUARES)]),
    "candles": (rows(TIMES, X, Y, X, Y), [series([X, Y, X, Y])]),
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
        {"inner": dict(rows(TIMES, X))},
        [{"id": name, "rate": 2.5, "inner": POINTS} for name in "ab"],
    ],
)
def test_nested_data_is_refused_with_the_shapes_that_are_read(document):
    with pytest.raises(Invalid, match=r"nested in 'inner'. JSON is read as"):
        read("f.json", json.dumps(document))
