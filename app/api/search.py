"""The search routes. They are plain ASGI, because FastAPI's own machinery takes longer than a search does."""

import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import orjson
from fastapi import APIRouter
from starlette.types import Receive, Scope, Send

from app.api import replies
from app.api.bodies import SMALL_BYTES, read_body
from app.api.parameters import Name
from app.api.queries import Asked, parse
from app.api.responses import send_json
from app.api.schemas import Query, QueryBatch
from app.api.traffic import Traffic
from app.catalog import search
from app.catalog.catalog import Catalog
from app.catalog.search import Search
from app.catalog.settings import NAME_PATTERN
from app.catalog.snapshot import Snapshot
from app.errors import WavekinError
from app.storage.lookout import Lookout

PATH = re.compile(rf"/v1/collections/({NAME_PATTERN[1:-1]})/(query|classify)(/batch)?")

_QUICK_SECONDS = 5e-4  # a query that takes no longer may run on the event loop
_ALONE_SECONDS = 2e-3  # and so may one this long, while no other connection has queries that it would hold up
_FILTERED = 2  # a query with a filter may take so many times as long, and until one is timed is taken to


def _kind_of(name: str, options: Search, *, filtered: bool) -> tuple[Any, ...]:
    """Plain queries that agree in these take about as long as each other."""
    return name, options.k, options.recall, options.budget, filtered


class SearchRoutes:
    def __init__(self, catalog: Catalog, lookout: Lookout, traffic: Traffic) -> None:
        self._catalog, self._lookout, self._traffic = catalog, lookout, traffic
        self._took: dict[tuple[Any, ...], float] = {}  # a moving average of seconds, for each kind of plain query
        self._quick_routes: dict[str, re.Match[str]] = {}  # by path: those whose last query was answered at once
        self._last_client: object = None  # of the last query that was taken up

    def _reply(self, name: str, snapshot: Snapshot | None, asked: Asked, classify: bool, batch: bool) -> bytes:
        results = search.answer(snapshot or self._catalog.current(name), asked.search, asked.series, classify=classify)
        return orjson.dumps({"results": results} if batch else results[0])

    def _timed(self, name: str, snapshot: Snapshot | None, asked: Asked, classify: bool) -> bytes:
        """Answer a plain query, and remember how long its kind takes."""
        started, kind = time.thread_time(), _kind_of(name, asked.search, filtered=bool(asked.search.filter))
        reply = self._reply(name, snapshot, asked, classify, False)
        took = (time.thread_time() - started) / (_FILTERED if asked.search.filter else 1)
        if len(self._took) > 4096:
            self._took.clear()
        self._took[kind] = 0.9 * self._took.get(kind, took) + 0.1 * took
        return reply

    def _at_once(
        self, name: str, asked: Asked, classify: bool, client: object, keys_revision: int | None
    ) -> bytes | None:
        """A hand-off would double the time of a quick query, so one runs right here if nothing in it can block.

        It runs while the database is asked whether the snapshot and the keys are current, and counts only if so.
        """
        options = asked.search
        took = self._took.get(_kind_of(name, options, filtered=False), 1)
        if options.filter:
            took = self._took.get(_kind_of(name, options, filtered=True), took)
        quick = took < _QUICK_SECONDS or (took < _ALONE_SECONDS and client == self._last_client)
        snapshot = self._catalog.at_hand(name) if quick and search.is_plain(options, classify) else None
        if not (snapshot and snapshot.is_warm(options.filter) and self._lookout.ask(name)):
            return None
        try:
            reply = self._timed(name, snapshot, asked, classify)
        except WavekinError:  # perhaps only because the snapshot is stale
            reply = None
        if not (stored := self._lookout.answer()):
            return None
        (keys_now, revision_now, id_now), record = stored, snapshot.record
        current = id_now == record.id and revision_now <= record.revision and keys_revision in (keys_now, None)
        return reply if current else None

    def shortcut(self, path: str, body: bytes, client: object, keys_revision: int) -> bytes | None:
        """The reply to a single query, if it can be had at once. This is only tried while that keeps working."""
        if (route := self._quick_routes.pop(path, None)) is None:
            return None
        if reply := self._at_once(route[1], parse(body, b"", False), route[2] == "classify", client, keys_revision):
            self._quick_routes[path], self._last_client = route, client
        return reply

    def _in_thread(self, work: Callable[..., bytes], *args: Any) -> Awaitable[bytes]:
        return self._traffic.in_thread(self._traffic.run, partial(work, *args))

    def _parse_and_reply(self, name: str, body: bytes, query_string: bytes, classify: bool, batch: bool) -> bytes:
        return self._traffic.run(partial(self._reply, name, None, parse(body, query_string, batch), classify, batch))

    async def _answer(self, route: re.Match[str], body: bytes, scope: Scope) -> bytes:
        name, classify, batch, query_string = route[1], route[2] == "classify", bool(route[3]), scope["query_string"]
        if batch or len(body) > SMALL_BYTES:
            return await self._traffic.in_thread(self._parse_and_reply, name, body, query_string, classify, batch)
        asked = parse(body, query_string, False)
        reply, self._last_client = self._at_once(name, asked, classify, scope["client"], None), scope["client"]
        if reply:
            self._quick_routes[route.string] = route
            return reply
        if search.is_plain(asked.search, classify):
            return await self._in_thread(self._timed, name, None, asked, classify)
        return await self._in_thread(self._reply, name, None, asked, classify, False)

    async def __call__(self, route: re.Match[str], scope: Scope, receive: Receive, send: Send) -> None:
        await send_json(send, await self._answer(route, await read_body(scope, receive), scope))


def _describe(path: str, body: type[Search], reply: type[Any], summary: str) -> None:
    """Put a route into the OpenAPI file. FastAPI sees a request for it only if the name is bad, and then refuses it."""

    def refuse(name: Name, search: body) -> None:  # type: ignore[valid-type]
        raise AssertionError("SearchRoutes answers every path with a sound name")

    batch = body is QueryBatch
    array = {"application/x-npy": {"schema": {"type": "string", "format": "binary"}}}
    router.post(
        f"/v1/collections/{{name}}/{path}",
        response_model=reply,
        summary=summary,
        name=path.replace("/", "_"),
        description="A .npy body has a query a row, and its other fields in the URL." if batch else summary,
        openapi_extra={"requestBody": {"content": array}} if batch else None,
    )(refuse)


router = APIRouter(tags=["search"])
_describe("query", Query, replies.Neighbors, "Find the nearest series")
_describe("query/batch", QueryBatch, replies.NeighborsBatch, "Find the nearest series to each of many")
_describe("classify", Query, replies.Classification, "Classify a series by its neighbours")
_describe("classify/batch", QueryBatch, replies.ClassificationBatch, "Classify many series")
