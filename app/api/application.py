"""The ASGI application."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from app import capacity, logs
from app.api import collections, exports, health, jobs, keys, pages, replies, search, upserts, views
from app.api.board import Seat
from app.api.errors import error_reply
from app.api.guard import Guard
from app.api.keeper import Keeper
from app.api.listing import Listing
from app.api.metrics import Metrics
from app.api.shortcut import Shortcut
from app.api.traffic import Traffic
from app.api.visit import Visit
from app.catalog.catalog import Catalog
from app.config import Config
from app.errors import Unavailable, WavekinError
from app.storage.lookout import lookout_on

_HANDLED = (WavekinError, OSError, ValidationError, RequestValidationError, HTTPException, ClientDisconnect, Exception)


async def _refuse(request: Request, error: Exception) -> Response:
    reply = error_reply(error)
    if reply.status_code == 405:  # the router names only the methods of the first route that has this path
        routes = [
            route for route in iter_route_contexts(request.app.routes) if route.path_regex.match(request.scope["path"])
        ]
        reply.headers["Allow"] = ", ".join(sorted({method for route in routes for method in route.methods or ["GET"]}))
    return reply


def _routes() -> FastAPI:
    failure: dict[str, Any] = {"model": replies.Error}
    api = FastAPI(
        title="Wavekin",
        version=version("wavekin"),
        summary="Similarity search and classification for time series",
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # only so that /docs can send a key; the guard checks it
        responses={"4XX": failure, 422: failure, 503: failure, 504: failure},
        exception_handlers=dict.fromkeys(_HANDLED, _refuse),
    )
    for module in (collections, exports, search, views, jobs, keys, health):
        api.include_router(module.router)
    pages.add_to(api)
    return api


class Application:
    """Admits, counts and logs every request, and takes searches and small upserts past FastAPI."""

    def __init__(self, catalog: Catalog, config: Config, seat: Seat) -> None:
        self._catalog, self._api, self._seat = catalog, _routes(), seat
        self._lookout, self._traffic = lookout_on(catalog.database), Traffic(config.request_seconds)
        self._guard = Guard(catalog.database, config.api_key, self._lookout, self._traffic.in_thread)
        self._searches = search.SearchRoutes(catalog, self._lookout, self._traffic)
        self._upserts = upserts.Upserts(catalog, self._guard)
        self._metrics = Metrics(self._api, seat)
        self._metrics.board.post(stopping=False)
        self.keeper = Keeper(catalog, [self._guard.refresh, self._lookout.connect, catalog.blobs.prune_cache])
        self.shortcut = Shortcut(self._guard, self._searches, self._metrics)
        state = self._api.state
        state.catalog, state.guard, state.traffic, state.keeper = catalog, self._guard, self._traffic, self.keeper
        state.listing, state.metrics, state.checks = Listing(catalog), self._metrics, health.Checks(catalog)
        state.is_stopping = self._is_stopping

    def start(self, prepare: Callable[[], None], on_ready: Callable[[], None]) -> None:
        """In the background: `prepare`, load the collections, call `on_ready`, and then keep them current."""
        self.keeper.start(prepare, self._post_figures, on_ready)

    def _post_figures(self) -> None:
        board, traffic = self._metrics.board, self._traffic
        board.post(memory=capacity.resident(), held=len(self._catalog.held()), evictions=self.keeper.evictions)
        board.post(requests=traffic.requests, slow=traffic.slow, waiting=len(traffic.waiting))

    def _is_stopping(self) -> bool:
        """Whether this process is, or the first one, which takes the others with it."""
        stopping = self._metrics.board.figure("stopping")
        return bool(stopping[0] or stopping[self._seat.number])

    def stop_in(self, seconds: float) -> None:
        """Fail /readyz from now on, and give up the searches that still run after these seconds."""
        self._metrics.board.post(stopping=True)
        self._traffic.stop_in(seconds)

    def close(self) -> None:
        self.keeper.stop()
        self._traffic.close()
        self._lookout.close()

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        upserted = upserts.collection_of(scope)
        caller = scope["caller"] = await (self._guard.admit_for_now if upserted else self._guard.admit)(scope)
        if caller.key_id:
            logs.note(key_id=caller.key_id)
        if upserted:
            return await self._upserts(upserted, scope, receive, send)
        if scope["method"] == "POST" and (route := search.PATH.fullmatch(scope["path"])):
            return await self._searches(route, scope, receive, send)
        return await self._api(scope, receive, send)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(scope, send, self._metrics.count)
        with logs.tagged(request_id=visit.id.decode()):
            try:
                with self._traffic.admitting(scope, receive) as charged:
                    await self._serve(scope, charged, visit.send)
            except (Exception, asyncio.CancelledError) as error:
                if not visit.status:
                    cut_off = Unavailable("shutting_down", "The server shut down before it could answer. Try again.")
                    await error_reply(error if isinstance(error, Exception) else cut_off)(scope, receive, visit.send)
                elif not visit.answered:
                    raise  # so that the connection breaks, and half a file does not pass for the whole
            finally:
                visit.log()
