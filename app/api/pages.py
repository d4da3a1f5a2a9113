"""The console and the API's own page: static files that may load and call nothing but this server."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # revalidated by ETag, so an upgrade never mixes old modules with new
}


class _Files(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update(_HEADERS)
        return response


def add_to(api: FastAPI) -> None:
    files = _Files(directory=Path(__file__).parents[1] / "console")

    async def page(request: Request) -> Response:
        name = "docs.html" if request.scope["path"].endswith("/docs") else "index.html"
        return await files.get_response(name, request.scope)

    for path in ("/", "/docs"):
        api.add_route(path, page, include_in_schema=False)
    api.mount("/console", files)
