"""The ASGI application."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api import collections, guard, jobs, replies, search
from app.api.errors import error_reply, json_reply
from app.api.keeper import Keeper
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
        responses={"4XX": failure, 422: failure, 503: failure},
        exception_handlers=dict.fromkeys(_HANDLED, refuse),
    )
    api.state.catalog = catalog
    for router in (collections.router, search.router, jobs.router):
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


def create_app(catalog: Catalog, api_key: str | None, on_ready: Callable[[], None] = lambda: None) -> ASGIApp:
    searches = search.SearchRoutes(catalog)
    api = _routes(catalog, searches, on_ready)

    async def gateway(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                guard.admit(scope, api_key)
                if scope["method"] == "POST" and (route := search.PATH.fullmatch(scope["path"])):
                    return await searches(route, scope, receive, send)
            except Exception as error:
                return await error_reply(error)(scope, receive, send)
        return await api(scope, receive, send)

    return gateway
