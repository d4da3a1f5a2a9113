"""Reading the bodies of requests. JSON goes straight from bytes through pydantic's own JSON parser, in strict mode."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from app import limits
from app.errors import Invalid, TooLarge, quoted

SMALL_BYTES = 64 << 10  # a body that takes no longer to parse than to hand to a thread
_HANDFUL = 4 << 20  # bytes of an upload that go to a thread at a time
FILE_BODY = {  # as the OpenAPI file describes an upload
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


def _check_size(size: int, most: int) -> None:
    if size > most:
        mend = "Split it, or send a file to /imports." if most == limits.BODY_BYTES else "Split the file."
        raise TooLarge("body_too_large", f"The body is over the limit of {most >> 20} MiB. {mend}")


async def read_body(scope: Scope, receive: Receive) -> bytes:
    _check_size(int(dict(scope["headers"]).get(b"content-length", 0)), limits.BODY_BYTES)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        _check_size(size, limits.BODY_BYTES)
        if not message.get("more_body"):
            return b"".join(chunks)


async def read_upload(request: Request, keep: Callable[[bytes], object], most: int | None = None) -> None:
    """Hand the body to `keep`, in order. That waits for the disk, so it runs in a thread while more arrives."""

    def keep_all(chunks: list[bytes]) -> None:
        for chunk in chunks:
            keep(chunk)

    _check_size(int(request.headers.get("content-length", 0)), most := most or limits.UPLOAD_BYTES)
    chunks, size, handed = [], 0, 0
    keeping = asyncio.ensure_future(asyncio.sleep(0))
    try:
        async for chunk in request.stream():
            _check_size(size := size + len(chunk), most)
            chunks.append(chunk)
            if size - handed >= _HANDFUL:
                await keeping
                keeping, chunks, handed = asyncio.ensure_future(run_in_threadpool(keep_all, chunks)), [], size
    finally:
        await keeping
    await run_in_threadpool(keep_all, chunks)


class _ParsedRequest(Request):
    """Hands FastAPI a body that is checked already, in place of its own slower and laxer parse."""

    parsed: Any
    content: bytes

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.parsed


async def _parsed(request: Request, model: Any) -> Request:
    headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
    ready = _ParsedRequest({**request.scope, "headers": headers}, request.receive)
    ready.content = await read_body(request.scope, request.receive) or b"{}"
    if len(ready.content) <= SMALL_BYTES:
        ready.parsed = model.model_validate_json(ready.content)
    else:
        ready.parsed = await run_in_threadpool(model.model_validate_json, ready.content)
    return ready


class StrictRoute(APIRoute):
    """A route whose body is JSON whatever its content type says, and `{}` if it is empty.

    It refuses unknown parameters in the URL: to ignore `?dry_run=true` there would be to delete.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, model = super().get_route_handler(), self.body_field and self.body_field.field_info.annotation
        known = [
            name
            for field in self.dependant.query_params
            for name in getattr(field.field_info.annotation, "model_fields", [field.alias])
        ]

        async def check_and_handle(request: Request) -> Response:
            for name in request.query_params:
                if name not in known:
                    takes = ", ".join(known) or "none"
                    raise Invalid("unknown_field", f"{quoted(name)} is not a parameter of this URL. It takes {takes}.")
            return await handle(await _parsed(request, model) if model else request)

        return check_and_handle
