"""A short cut through uvicorn for quick queries, whose task, scope and two writes cost as much as the search does.

It only ever answers 200 to a whole, well-formed request on an idle connection. In any other case it hands uvicorn the
same bytes, untouched. It also adds what uvicorn lacks: limits on the size of a head, and on a stalled request.
"""

import asyncio
import math
import os
import time
from functools import lru_cache
from http import HTTPStatus
from typing import Any, cast

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app import limits
from app.api.bodies import SMALL_BYTES
from app.api.errors import error_reply
from app.api.shortcut import Head, Shortcut
from app.errors import Malformed, TooLarge, WavekinError

_LONGEST_HEAD = 2048
_VIGIL_SECONDS = 1e-4  # for which the loop stays awake after a quick reply
_UNUSUAL = {b"transfer-encoding", b"expect", b"upgrade"}
_LONG_HEAD = TooLarge(
    "head_too_large", f"The URL and the headers are over {limits.HEAD_BYTES >> 10} KiB. Shorten them."
)
_CLOSING = b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%b"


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
def _read_head(head: bytes) -> Head | None:
    """None unless it is the head of a small single search, with nothing unusual to it."""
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
    return Head({"method": "POST", "path": reader.url.decode("latin-1"), "headers": reader.headers}, length)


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
        _head_bytes: int | None = None  # while a head is incomplete
        _armed_at = 0.0  # when the short cut last restarted the keep-alive timer, which it does once a second
        _heard_at = 0.0  # when bytes of the unfinished request last came
        _watch: asyncio.TimerHandle | None = None

        def on_message_begin(self) -> None:
            self._parsing, self._head_bytes = True, 0
            super().on_message_begin()
            cast(Scope, self.scope)["is_gone"] = self.transport.is_closing

        def on_headers_complete(self) -> None:
            self._head_bytes = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
            if self._head_bytes >= limits.HEAD_BYTES:
                raise ValueError  # which the parser reports as a bad request
            self._head_bytes = None
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            """uvicorn copies a piece into a bytearray and out again. Added to empty bytes, it is not copied at all."""
            if len(body) > SMALL_BYTES and not self.cycle.body:
                cast(Any, self.cycle).body = b""
            super().on_body(body)

        def on_message_complete(self) -> None:
            self._parsing = False
            super().on_message_complete()
            if not self.pipeline:
                self.flow.resume_reading()  # or nobody would notice that the client has left

        def send_400_response(self, msg: str) -> None:
            too_long = (self._head_bytes or 0) >= limits.HEAD_BYTES
            self._refuse(_LONG_HEAD if too_long else Malformed("bad_request", "The request is not valid HTTP/1.1."))

        def _refuse(self, error: WavekinError) -> None:
            body, phrase = bytes(error_reply(error).body), HTTPStatus(error.status).phrase.encode()
            self.transport.write(_CLOSING % (error.status, phrase, len(body), body))
            self.transport.close()

        def _watch_for_stall(self) -> None:
            now, self._watch = self.loop.time(), None
            if self.flow.read_paused:  # then the silence is the server's doing
                self._heard_at = now
            if self._parsing and not self.transport.is_closing():
                if now >= self._heard_at + limits.STALL_SECONDS:
                    self.transport.close()
                else:
                    self._watch = self.loop.call_later(limits.STALL_SECONDS / 8, self._watch_for_stall)

        def _hand_on(self, data: bytes) -> None:
            """To uvicorn, while watching for a stall and for a head that never ends."""
            begun = self._head_bytes is not None and self.scope
            super().data_received(data)
            if self._parsing and not self.transport.is_closing():
                self._heard_at = self.loop.time()
                if not self._watch:
                    self._watch_for_stall()
                if begun is self.scope and self._head_bytes is not None:  # so all of this was one head
                    self._head_bytes += len(data)
                    if self._head_bytes >= limits.HEAD_BYTES:
                        self._refuse(_LONG_HEAD)

        def shutdown(self) -> None:
            if self._held:  # uvicorn must know of the request, or it would close the connection as idle
                data, self._held = self._held, b""
                self._hand_on(data)
            super().shutdown()

        def data_received(self, data: bytes) -> None:
            data, self._held = self._held + data, b""
            cycle: Any = self.cycle
            idle = not self._parsing and (cycle is None or cycle.response_complete) and not self.flow.write_paused
            end = data.find(b"\r\n\r\n", 0, _LONGEST_HEAD) + 4
            if idle and end > 4 and data.startswith(b"POST ") and (head := _read_head(data[:end])):
                if len(data) - end < head.content_length and self.timeout_keep_alive_task:
                    self._held = data  # the keep-alive timer ends a connection that stalls here
                    return
                staying = self.deadline == math.inf  # or the reply must say that the connection closes
                whole = len(data) - end == head.content_length
                if staying and whole and (reply := shortcut.reply(head, data[end:], self.client)):
                    self.transport.write(reply)
                    if (now := self.loop.time()) > self._armed_at + 1 or not self.timeout_keep_alive_task:
                        self._armed_at = now
                        self.on_response_complete()
                    vigil.after_reply(self.loop)
                    return
            self._hand_on(data)

    return Protocol
