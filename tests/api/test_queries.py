"""The quick reader of search bodies, against the models that it stands in for."""

import orjson
import pytest
from pydantic import ValidationError

from app.api import queries
from app.errors import Invalid


def outcome(body, batch):
    try:
        search, values = queries.parse(body, b"", batch)
    except (Invalid, ValidationError) as error:
        return str(error)
    return search.k, values.points.tobytes(), values.offsets.tolist(), values.channels, values.name(0)


@pytest.mark.parametrize(
    ("series", "quick"),
    [
        ([[1, 2.5], [3, 4, 5]], True),
        ([[[1, 2.5]]], True),
        ([[[1, 2], [3, 4], [5, 6]], [[7], [8], [9]]], True),
        ([[[1, 2], [3]]], False),
        ([[[1, 2], [3, 4]], [[5, 6]], [[7, 8], [9, 0], [1, 2]]], False),
        ([[[1], [2]], [3, 4]], False),
        ([[1, 2], [[3], [4]]], False),
        *(([[[1, 2], [3, odd]]], False) for odd in (None, True, "4", [4])),
        *(([values], False) for values in ([], [[]], [[1], 2], [[1], "2"], {"a": 1})),
    ],
)
def test_channels_are_read_once_and_as_the_models_read_them(series, quick, monkeypatch):
    bodies = [(orjson.dumps({"queries": series, "k": 3}), True)]
    bodies += [(orjson.dumps({"values": series[0], "k": 3}), False)] * (quick or len(series) == 1)
    assert all(bool(queries._plain(*body)) == quick for body in bodies)
    found = [outcome(*body) for body in bodies]
    monkeypatch.setattr(queries, "_plain", lambda *_: None)
    assert found == [outcome(*body) for body in bodies]
