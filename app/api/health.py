"""Routes for those who run the service."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from app.api import replies
from app.api.metrics import of_the_store
from app.api.responses import json_reply
from app.catalog.catalog import Catalog
from app.errors import Unavailable

_PATIENCE = 2.0  # seconds
_NEEDS_NO_KEY: dict[str, Any] = {"security": [{}]}

router = APIRouter(tags=["health"])


class _Check:
    """A call that may hang. It has a thread of its own, and those who ask meanwhile share its outcome."""

    def __init__(self, call: Callable[[], Any], code: str, what: str) -> None:
        self._call, self._code, self._what = call, code, what
        self._pending: asyncio.Future[Any] | None = None

    def _run(self, outcome: Future[Any]) -> None:
        try:
            outcome.set_result(self._call())
        except Exception as error:
            outcome.set_result(error)

    async def outcome(self) -> Any:
        """The call's result, or else its error."""
        if self._pending is None or self._pending.done():
            outcome: Future[Any] = Future()
            self._pending = asyncio.wrap_future(outcome)
            Thread(target=self._run, args=(outcome,), daemon=True).start()
        if (await asyncio.wait([pending := self._pending], timeout=_PATIENCE))[0]:
            return pending.result()
        return Unavailable(self._code, f"The {self._what} did not answer within {_PATIENCE:g} seconds.")


class Checks:
    def __init__(self, catalog: Catalog) -> None:
        self.database = _Check(catalog.revisions, "database_unavailable", "database")
        self.blobs = _Check(catalog.blobs.ping, "blobs_unavailable", "blob store")
        self.figures = _Check(lambda: of_the_store(catalog.database), "database_unavailable", "database")


@router.get("/healthz", response_model=replies.Health, openapi_extra=_NEEDS_NO_KEY)
async def healthz() -> Response:
    """The process is alive."""
    return json_reply({"status": "alive"})


@router.get("/readyz", response_model=replies.Health, openapi_extra=_NEEDS_NO_KEY)
async def readyz(request: Request) -> Response:
    """The process has started and is not shutting down, and the database and the blob store answer."""
    state = request.app.state
    if state.is_stopping():
        raise Unavailable("shutting_down", "The server is shutting down.")
    for outcome in await asyncio.gather(state.checks.database.outcome(), state.checks.blobs.outcome()):
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
    if not state.keeper.ready.is_set():
        raise Unavailable("starting", "The server is loading its kernels and collections.")
    return json_reply({"status": "ready"})


@router.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}
)
async def metrics(request: Request) -> Response:
    """In Prometheus's text format, for all API processes of this server."""
    state = request.app.state
    figures, blobs = await asyncio.gather(state.checks.figures.outcome(), state.checks.blobs.outcome())
    up = {"database": not isinstance(figures, Exception), "blobs": not isinstance(blobs, Exception)}
    return Response(state.metrics.text(up, figures if up["database"] else []), media_type=CONTENT_TYPE_PLAIN_0_0_4)
