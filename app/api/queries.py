"""Bodies of searches: JSON, or for a batch also .npy."""

import struct
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import numpy as np
import orjson

from app import limits
from app.api.schemas import Query, QueryBatch, the_query
from app.catalog.search import Search
from app.errors import Invalid
from app.formats import npy
from app.formats.batch import Values, values_of_lists

_SHORT = 256  # bytes of fields that are worth remembering


class Asked(NamedTuple):
    search: Search
    series: Values | str  # or a stored series' id


def _in_batch(index: int) -> str:
    return f"queries[{index}]"


@lru_cache(256)
def _remembered(fields: bytes) -> Search:
    return Search.model_validate_json(fields)


def _may_list_booleans(body: bytes) -> bool:
    """Lists of numbers have no t and no f, and one byte is found a hundred times as fast as a word."""
    start, stop = body.find(b"["), body.rfind(b"]")
    return (body.find(b"t", start, stop) >= 0 and b"true" in body) or (
        body.find(b"f", start, stop) >= 0 and b"false" in body
    )


def _plain(body: bytes, batch: bool) -> Asked | None:
    """The usual body, plain lists of numbers, read in half the time. Anything else is left to the models to judge."""
    if _may_list_booleans(body):  # which `struct` would take for numbers
        return None
    try:
        fields: Any = orjson.loads(body)
        series = fields.pop("queries") if batch else [fields.pop("values")]
        channels, lists = 1, series
        if isinstance(series[0][0], list):
            channels, lists = len(series[0]), list(chain.from_iterable(series))
            if any(len(one) != channels or len(set(map(len, one))) > 1 for one in series):
                return None
        packed = bytearray().join([struct.pack(f"{len(values)}d", *values) for values in lists])
        rest = orjson.dumps(fields)
        search = _remembered(rest) if len(rest) <= _SHORT else Search.model_validate_json(rest)
    except (AttributeError, LookupError, TypeError, ValueError, struct.error):
        return None
    if not packed or len(series) > limits.BATCH:
        return None
    offsets = np.array([0, *accumulate(map(len, lists))][::channels])
    return Asked(search, Values(np.frombuffer(packed), offsets, channels, _in_batch if batch else the_query))


def _fields_in(query_string: bytes) -> bytes:
    """The URL's parameters as a JSON object. All but the measure's name are JSON there already."""
    try:
        pairs = parse_qsl(query_string.decode("latin-1"))
        return orjson.dumps({name: value if name == "measure" else orjson.loads(value) for name, value in pairs})
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise Invalid("bad_json", f"A parameter in the URL is not JSON: {error}.") from None


def parse(body: bytes, query_string: bytes, batch: bool) -> Asked:
    if batch and body.startswith(b"\x93NUMPY"):
        return Asked(Search.model_validate_json(_fields_in(query_string)), npy.read_queries(body))
    if query_string:
        raise Invalid("unknown_field", "With a JSON body, a search takes its fields there and none in the URL.")
    if asked := _plain(body, batch):
        return asked
    if batch:
        many = QueryBatch.model_validate_json(body)
        return Asked(many, values_of_lists(many.queries, _in_batch))
    one = Query.model_validate_json(body)
    return Asked(one, one.id or values_of_lists([one.values], the_query))
