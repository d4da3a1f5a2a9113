"""Sending JSON, from FastAPI's routes and from those that are plain ASGI."""

from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Send


def json_reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status, headers, "application/json")


async def send_json(send: Send, body: bytes) -> None:
    """Answer 200 with JSON that is encoded already."""
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
