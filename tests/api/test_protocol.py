"""The short cut through uvicorn answers as the long way does, however the bytes arrive."""

import http.client
import socket
import time
from contextlib import closing

import numpy as np
import orjson
import pytest

from app.api import search
from app.config import Config
from tests import samples
from tests.service import running

SERIES = samples.series(np.random.default_rng(0), "walk", 300, 12)[:, 0]


def request(row, key=b"secret", extra=b"", body=None):
    body = body or orjson.dumps({"values": SERIES[row].tolist(), "k": 1})
    head = b"POST /v1/collections/c/query HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %b\r\n" % key
    return head + extra + b"Content-Length: %d\r\n\r\n" % len(body) + body


class Wire:
    def __init__(self, service):
        self.service, self.socket = service, socket.create_connection(("127.0.0.1", service.http.base_url.port), 30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file, self.shortcuts = self.socket.makefile("rb"), []

    def read(self):
        """A status, and the nearest id or the error's code."""
        status, headers = int(self.file.readline().split()[1]), http.client.parse_headers(self.file)
        reply = orjson.loads(self.file.read(int(headers["content-length"])))
        return status, reply["neighbors"][0]["id"] if status == 200 else reply["error"]["code"]

    def ask(self, *pieces):
        for piece in pieces:
            time.sleep(0.01)
            self.socket.sendall(piece)
        return self.read()

    def close(self):
        self.file.close()
        self.socket.close()


@pytest.fixture
def wire(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_QUICK_SECONDS", 0.9)
    with running(Config(data_dir=tmp_path, api_key="secret")) as service, closing(Wire(service)) as wire:
        service.http.headers["Authorization"] = "Bearer secret"
        service.fill("c", {str(row): values for row, values in enumerate(SERIES)})
        service.result("c/index", summary="pca")
        shortcut = search.SearchRoutes.shortcut

        def recording(*args):
            wire.shortcuts.append(reply := shortcut(*args))
            return reply

        monkeypatch.setattr(search.SearchRoutes, "shortcut", recording)
        for _ in range(4):
            wire.ask(request(0))
        assert wire.shortcuts[-1]
        yield wire


def test_a_request_may_be_cut_anywhere(wire):
    whole = request(7)
    body_at = whole.index(b"{")
    for cut in (3, 40, body_at - 2, body_at, body_at + 9, len(whole) - 1):
        assert wire.ask(whole[:cut], whole[cut:]) == (200, "7")


def test_pipelined_requests_are_answered_in_order(wire):
    assert wire.ask(request(1) + request(2) + request(3)[:100]) == (200, "1")
    assert [wire.read(), wire.ask(request(3)[100:]), wire.ask(request(4))] == [(200, "2"), (200, "3"), (200, "4")]


def test_a_body_that_looks_like_a_request_stays_a_body(wire):
    inner = request(5)
    outer = request(0, body=inner).replace(b"/query", b"/delete", 1)
    assert wire.ask(outer[: -len(inner)], inner) == (422, "bad_json")
    assert wire.ask(request(6)) == (200, "6")


def test_refusals_are_the_usual_ones(wire):
    assert wire.ask(request(1, key=b"wrong")) == (401, "bad_key")
    assert wire.ask(request(1, body=b'{"values":[1,2],"k":1}')) == (422, "length_mismatch")
    assert wire.ask(request(1, extra=b"Connection: close\r\n")) == (200, "1")
    assert wire.file.read() == b""


def test_a_write_through_another_process_is_seen_at_once(wire):
    with running(wire.service.config) as other:
        other.http.headers["Authorization"] = "Bearer secret"
        assert wire.ask(request(9)) == (200, "9")
        other.post("c/delete", ids=["9"])
        assert wire.ask(request(9)) != (200, "9")
        other.call("DELETE", "c")
        assert wire.ask(request(9)) == (404, "collection_not_found")
