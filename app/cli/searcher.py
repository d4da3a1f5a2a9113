"""Searching for many series, in requests that the server takes and answers soon."""

import io
import json
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlencode

import numpy as np
import orjson

from app import limits
from app.cli.client import Client
from app.cli.queries import Query
from app.errors import WavekinError

Answer = tuple[Query, dict[str, Any]]

_POINTS = 1 << 21  # from which a request is full
_RESULTS = limits.RESULTS // 20
_FIRST = 256  # queries in the first request
_SECONDS = 1.0  # that a request should take, so that progress shows and others get their turn
_URL_BYTES = 4000
_TOO_MANY = ("too_much_work", "deadline_exceeded", "not_enough_memory")
_PLACE = re.compile(r"^(?:queries\[(\d+)\]|row (\d+)|The query)")  # how the server refers to a series of a request


def _as_json(body: Any) -> bytes:
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


class Searcher:
    """`route` is query, classify or subsequences."""

    def __init__(self, client: Client, collection: str, route: str, fields: dict[str, Any]) -> None:
        self._client, self._path = client, ("collections", collection, route)
        # The server is to judge them as they were typed: orjson would make NaN null, and fail on a huge integer.
        given = {name: json.dumps(one) for name, one in fields.items() if one is not None}
        self._fields: dict[str, Any] = {name: orjson.Fragment(text) for name, text in given.items()}
        self._in_url = {name: fields[name] if name == "measure" else text for name, text in given.items()}
        self._batched = route != "subsequences"
        self._most = max(1, min(limits.BATCH, _RESULTS // fields["k"])) if self._batched else 1
        self._size = min(_FIRST, self._most)

    def _send(self, queries: list[Query]) -> list[dict[str, Any]]:
        series, params = [query.values for query in queries], None
        if not self._batched:
            body = _as_json(self._fields | {"values": series[0].astype(float)})
            return [self._client.call("POST", *self._path, content=body)]
        if len({one.shape for one in series}) == 1 and series[0].size and len(urlencode(self._in_url)) <= _URL_BYTES:
            np.save(array := io.BytesIO(), np.array(series))
            body, params = array.getvalue(), self._in_url
        else:
            body = _as_json(self._fields | {"queries": [one.astype(float) for one in series]})
        return self._client.call("POST", *self._path, "batch", params=params, content=body)["results"]  # type: ignore[no-any-return]

    def _ask(self, queries: list[Query]) -> Iterator[list[Answer]]:
        """One request, or smaller ones if it is too much. How long it takes settles the size of the next."""
        began = time.monotonic()
        try:
            replies = self._send(queries)
        except WavekinError as error:
            if error.code not in _TOO_MANY or len(queries) == 1:
                message = _PLACE.sub(lambda at: queries[int(at[1] or at[2] or 0)].place, error.message)
                raise type(error)(error.code, message) from None
            self._size = 1
            yield from self.answers(queries)
        else:
            pace = len(queries) / (time.monotonic() - began)
            self._size = max(1, min(self._most, 8 * self._size, int(_SECONDS * pace)))
            yield list(zip(queries, replies, strict=True))

    def answers(self, queries: Iterable[Query]) -> Iterator[list[Answer]]:
        """The answers, a request's worth at a time."""
        waiting, points = list[Query](), 0
        for query in queries:
            waiting.append(query)
            points += query.values.size
            if len(waiting) >= self._size or points >= _POINTS:
                yield from self._ask(waiting)
                waiting, points = [], 0
        if waiting:
            yield from self._ask(waiting)
