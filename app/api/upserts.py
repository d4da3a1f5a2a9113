"""Small upserts. They bypass FastAPI as searches do, and those that arrive during a commit share the next one."""

import asyncio
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

import orjson
from starlette.types import Receive, Scope, Send

from app.api import schemas
from app.api.bodies import SMALL_BYTES, read_body
from app.api.guard import Guard
from app.api.responses import send_json
from app.catalog import writes
from app.catalog.catalog import Catalog
from app.catalog.listed import Listed
from app.catalog.settings import NAME_PATTERN
from app.catalog.streaks import Upserter
from app.errors import Forbidden, Invalid, Unauthorized
from app.formats import times
from app.formats.batch import values_of_lists
from app.kernels.jit import Array

_PATH = re.compile(rf"/v1/collections/({NAME_PATTERN[1:-1]})/series")
_MOST_REQUESTS = 64  # in one commit
_REFUSALS = (Invalid, Unauthorized, Forbidden)


def item(index: int) -> str:
    return f"series[{index}]"


def documents_of(series: Sequence[schemas.NewSeries | schemas.Relabelling]) -> list[str | None]:
    return [writes.document_of(one.metadata, item(index)) for index, one in enumerate(series)]


def _clock(series: schemas.NewSeries, where: str) -> times.Clock:
    if series.start is not None and series.interval is not None:
        return times.Pace(series.start, series.interval)
    return None if series.timestamps is None else times.stamps_of_list(series.timestamps, where)


def listed(series: Sequence[schemas.NewSeries]) -> Listed:
    values = values_of_lists([one.values for one in series], item)
    clocks = [_clock(one, item(index)) for index, one in enumerate(series)]
    ids, labels = [writes.or_new(one.id) for one in series], [one.label for one in series]
    return Listed(values, ids, labels, documents_of(series), times.times_of(clocks))


def collection_of(scope: Scope) -> str | None:
    """The collection's name, if the request is a small upsert with nothing to it but its body."""
    if scope["method"] != "POST" or scope["query_string"] or not (route := _PATH.fullmatch(scope["path"])):
        return None
    headers = dict(scope["headers"])
    small = 0 < int(headers.get(b"content-length", 0)) <= SMALL_BYTES
    return route[1] if small and b"idempotency-key" not in headers else None


class _Request(NamedTuple):
    scope: Scope
    series: list[schemas.NewSeries]
    reply: asyncio.Future[writes.Reply]


def _store(guard: Guard, upserter: Upserter, group: list[_Request], series: Listed) -> Array:
    """The requests were let in by keys that may be stale, so either the commit or a fresh look must bear them out."""
    replaced = upserter.store_quickly(series, min(request.scope["keys_revision"] for request in group))
    if replaced is not None:
        return replaced
    ring = guard.refresh()
    for request in group:
        guard.judge(request.scope, ring)
    return upserter.store(series)


def _outcomes(guard: Guard, upserter: Upserter, group: list[_Request]) -> list[writes.Reply | Exception]:
    try:
        series = listed([one for request in group for one in request.series])
        replaced = _store(guard, upserter, group, series)
    except Exception as error:
        if isinstance(error, _REFUSALS) and len(group) > 1:  # nothing is stored, and the fault is not everyone's
            return [_outcomes(guard, upserter, [request])[0] for request in group]
        return [error] * len(group)
    replies: list[writes.Reply | Exception] = []
    start = 0
    for request in group:
        own = slice(start, start := start + len(request.series))
        replies.append(writes.upserted(series.ids[own], replaced[own]))
    return replies


def _settle(group: list[_Request], outcomes: list[writes.Reply | Exception]) -> None:
    for request, outcome in zip(group, outcomes, strict=True):
        if request.reply.cancelled():
            continue
        if isinstance(outcome, Exception):
            request.reply.set_exception(outcome)
        else:
            request.reply.set_result(outcome)


class Upserts:
    """A collection has a thread here for as long as its writes keep coming."""

    def __init__(self, catalog: Catalog, guard: Guard) -> None:
        self._catalog, self._guard, self._lock = catalog, guard, threading.Lock()
        self._queues: dict[str, SimpleQueue[_Request]] = {}

    def _commit_all(self, name: str, queue: SimpleQueue[_Request], loop: asyncio.AbstractEventLoop) -> None:
        upserter = Upserter(self._catalog, name)
        while True:
            try:
                group = [queue.get(timeout=upserter.seconds_left)]
            except Empty:
                with self._lock:
                    if queue.empty():
                        del self._queues[name]
                        return
                continue
            group += [queue.get() for _ in range(min(queue.qsize(), _MOST_REQUESTS - 1))]
            outcomes = _outcomes(self._guard, upserter, group)
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(_settle, group, outcomes)

    async def __call__(self, name: str, scope: Scope, receive: Receive, send: Send) -> None:
        loop, body = asyncio.get_running_loop(), schemas.Upsert.model_validate_json(await read_body(scope, receive))
        request = _Request(scope, body.series, loop.create_future())
        with self._lock:
            if (queue := self._queues.get(name)) is None:
                queue = SimpleQueue()
                threading.Thread(target=self._commit_all, args=(name, queue, loop), name="upserts", daemon=True).start()
                self._queues[name] = queue
            queue.put(request)
        await send_json(send, orjson.dumps(await request.reply))
