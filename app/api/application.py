"""The ASGI application."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from app.api import collections, exports, guard, jobs, replies, search
from app.api.errors import error_reply, json_reply
from app.api.keeper import Keeper
from app.api.protocol import protocol_with
from app.catalog.catalog import Catalog
from app.errors import Unavailable, WavekinError

_HANDLED = (WavekinError, ValidationError, RequestValidationError, HTTPException, ClientDisconnect, Exception)


def _routes(catalog: Catalog, searches: search.SearchRoutes, on_ready: Callable[[], None]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[None]:
        api.state.keeper = Keeper(catalog, on_ready)
        yield
        api.state.keeper.stop()
        searches.close()

    async def refuse(_: Request, error: Exception) -> Response:
        return error_reply(error)

    failure: dict[str, Any] = {"model": replies.Error}
    api = FastAPI(
        title="Wavekin",
        version=version("wavekin"),
        summary="Similarity search and classification for time series",
        lifespan=lifespan,
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # only so that /docs can send a key; the guard checks it
        responses={"4XX": failure, 422: failure, 503: failure},
        exception_handlers=dict.fromkeys(_HANDLED, refuse),
    )
    api.state.catalog = catalog
    for router in (collections.router, exports.router, search.router, jobs.router):
        api.include_router(router)

    @api.get("/healthz", response_model=replies.Health, tags=["health"])
    async def healthz() -> Response:
        """The process is alive."""
        return json_reply({"status": "alive"})

    @api.get("/readyz", response_model=replies.Health, tags=["health"])
    def readyz() -> Response:
        """The kernels are compiled, the collections are loaded, and the database answers."""
        if not api.state.keeper.ready.is_set():
            raise Unavailable("starting", "The server is loading its kernels and collections.")
        catalog.revisions()
        return json_reply({"status": "ready"})

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("/docs")

    return api


class Application:
    """Guards every request, and takes searches past FastAPI."""

    def __init__(self, catalog: Catalog, api_key: str | None, on_ready: Callable[[], None] = lambda: None) -> None:
        self._api_key, self._searches = api_key, search.SearchRoutes(catalog)
        self._api = _routes(catalog, self._searches, on_ready)
        self.protocol = protocol_with(self._shortcut)  # for uvicorn's `http` setting

    def _shortcut(self, scope: Scope, body: bytes) -> bytes | None:
        try:
            guard.admit(scope, self._api_key)
            return self._searches.shortcut(scope["path"], body)
        except Exception:  # the long way meets it again, and reports it
            return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                guard.admit(scope, self._api_key)
                if scope["method"] == "POST" and (route := search.PATH.fullmatch(scope["path"])):
                    return await self._searches(route, scope, receive, send)
            except Exception as error:
                return await error_reply(error)(scope, receive, send)
        return await self._api(scope, receive, send)
