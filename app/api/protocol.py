"""A short cut through uvicorn for quick queries, whose task, scope and two writes cost as much as the search does.

It only ever answers 200 to a whole, well-formed request on an idle connection. In any other case it hands uvicorn the
same bytes, untouched.
"""

import asyncio
import os
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.bodies import SMALL_BYTES

Shortcut = Callable[[Scope, bytes], bytes | None]

_LONGEST_HEAD = 2048
_VIGIL_SECONDS = 1e-4
_UNUSUAL = {b"transfer-encoding", b"expect", b"upgrade"}
_OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class _Head(NamedTuple):
    scope: Scope
    content_length: int


class _Reader:
    """Callbacks for httptools."""

    def __init__(self) -> None:
        self.url = b""
        self.headers: list[tuple[bytes, bytes]] = []

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))


@lru_cache(4096)  # a client's heads differ only in their content lengths
def _read_head(head: bytes) -> _Head | None:
    parser = httptools.HttpRequestParser(reader := _Reader())
    try:
        parser.feed_data(head)
    except (httptools.HttpParserError, httptools.HttpParserUpgrade):
        return None
    headers = dict(reader.headers)
    length = int(headers.get(b"content-length", 0))
    usual = parser.get_http_version() == "1.1" and parser.should_keep_alive() and not _UNUSUAL & headers.keys()
    if not usual or not 0 < length <= SMALL_BYTES or not reader.url.endswith((b"/query", b"/classify")):
        return None
    return _Head({"path": reader.url.decode("latin-1"), "headers": reader.headers}, length)


class _Vigil:
    """Keeps the event loop awake while queries follow each other closely: waking a core takes a third of a query."""

    def __init__(self) -> None:
        self._replied_at, self._awake = 0.0, False

    def after_reply(self, loop: asyncio.AbstractEventLoop) -> None:
        before, self._replied_at = self._replied_at, time.perf_counter()
        if not self._awake and self._replied_at - before < 3 * _VIGIL_SECONDS:
            self._awake = True
            loop.call_soon(self._stay_up, loop)

    def _stay_up(self, loop: asyncio.AbstractEventLoop) -> None:
        self._awake = time.perf_counter() - self._replied_at < _VIGIL_SECONDS
        if self._awake:
            os.sched_yield()  # to anything that has real work for this core
            loop.call_soon(self._stay_up, loop)


def protocol_with(shortcut: Shortcut) -> type[HttpToolsProtocol]:
    vigil = _Vigil()

    class Protocol(HttpToolsProtocol):
        _held = b""  # the start of a request whose body is still to come
        _parsing = False
        _armed_at = 0.0

        def on_message_begin(self) -> None:
            self._parsing = True
            super().on_message_begin()

        def on_message_complete(self) -> None:
            self._parsing = False
            super().on_message_complete()

        def data_received(self, data: bytes) -> None:
            data, self._held = self._held + data, b""
            cycle: Any = self.cycle
            idle = not self._parsing and (cycle is None or cycle.response_complete) and not self.flow.write_paused
            end = data.find(b"\r\n\r\n", 0, _LONGEST_HEAD) + 4
            if idle and end > 4 and data.startswith(b"POST ") and (head := _read_head(data[:end])):
                if len(data) - end < head.content_length and self.timeout_keep_alive_task:
                    self._held = data  # the keep-alive timer ends a connection that stalls here
                    return
                if len(data) - end == head.content_length and (reply := shortcut(head.scope, data[end:])):
                    self.transport.write(_OK % (len(reply), reply))
                    if (now := self.loop.time()) > self._armed_at + 1 or not self.timeout_keep_alive_task:
                        self._armed_at = now
                        self.on_response_complete()
                    vigil.after_reply(self.loop)
                    return
            super().data_received(data)

    return Protocol
