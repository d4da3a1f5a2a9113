"""The short cut through uvicorn answers as the long way does, however the bytes arrive."""

import http.client
import socket
import time
from contextlib import closing

import numpy as np
import orjson
import psycopg
import pytest

from app.api import search
from app.storage import lookout
from tests import samples
from tests.service import error_of, running, wait_until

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
        self.request_id = headers["x-request-id"]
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
def wire(config, monkeypatch):
    monkeypatch.setattr(lookout, "_PATIENCE_MS", 5000)
    monkeypatch.setattr(lookout, "_REST_SECONDS", 0)
    monkeypatch.setattr(search, "_QUICK_SECONDS", 0.9)
    with running(config.model_copy(update={"api_key": "secret"})) as service, closing(Wire(service)) as wire:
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


def test_only_a_light_filter_is_answered_at_once(wire):
    def ask(spec):
        body = orjson.dumps({"values": SERIES[3].tolist(), "k": 1, "filter": spec})
        for _ in range(3):
            found = wire.ask(request(3, body=body))
        return found, bool(wire.shortcuts[-1])

    wire.service.call("PATCH", "c/series", {"series": [{"id": "5", "metadata": {"n": 0.1}}]})
    assert ask({"n": {"$lt": 1}}) == ((200, "5"), True)
    assert ask({"n": {"$in": [0.1, 2]}}) == ((200, "5"), True)
    assert ask({"n": {"$in": [0.1, *range(20)]}}) == ((200, "5"), False)
    assert ask({"n": {"$near": 1}}) == ((422, "bad_filter"), False)


def test_a_slower_query_is_answered_at_once_only_while_its_connection_is_alone(wire, monkeypatch):
    monkeypatch.setattr(search, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(search, "_ALONE_SECONDS", 0.9)
    wire.shortcuts.clear()
    with closing(Wire(wire.service)) as other:
        for row, asking in enumerate([wire, other, wire, other, other, other]):
            assert asking.ask(request(row)) == (200, str(row))
            assert bool(wire.shortcuts and wire.shortcuts.pop()) == (row in (0, 5))  # the fifth finds the way again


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


def test_a_key_that_another_process_revokes_is_refused_at_once(wire):
    with running(wire.service.config) as other:
        other.http.headers["Authorization"] = "Bearer secret"
        key, foreign = (other.post("/v1/keys", role="read", collections=[name]) for name in "cd")
        asked = request(3, key["key"].encode())
        for _ in range(4):
            assert wire.ask(asked) == (200, "3")
        assert wire.shortcuts[-1]
        assert wire.ask(request(3, foreign["key"].encode())) == (403, "collection_not_allowed")
        other.call("DELETE", f"/v1/keys/{key['id']}")
        wire.socket.sendall(asked)
        assert wire.read() == (401, "bad_key")


def test_quick_replies_are_counted_and_have_ids(wire):
    def counted():
        return wire.service.metric("wavekin_requests_total", route="/v1/collections/{name}/query", status="200")

    before, ids = counted(), []
    for extra in (b"", b"", b"X-Request-Id: mine\r\n"):
        wire.ask(request(1, extra=extra))
        assert wire.shortcuts[-1]
        ids.append(wire.request_id)
    assert (counted() - before, len(set(ids)), ids[2]) == (3, 3, "mine")


@pytest.mark.parametrize("config", ["postgres"], indirect=True)
def test_a_database_that_is_slow_or_hangs_up_holds_up_no_one_and_misleads_no_one(wire, monkeypatch):
    monkeypatch.setattr(lookout, "_PATIENCE_MS", 1)
    with psycopg.connect(wire.service.config.database_url) as connection:
        connection.execute("LOCK TABLE collections")
        wire.socket.sendall(request(1))
        wait_until(lambda: wire.shortcuts[-1] is None)
        assert wire.service.get("/healthz") == {"status": "alive"}
        assert error_of(wire.service.request("GET", "/readyz"), 503).startswith("database_unavailable")
        connection.commit()
        assert wire.read() == (200, "1")
        monkeypatch.setattr(lookout, "_PATIENCE_MS", 5000)
        wire.service.post("c/delete", ids=["1"])
        assert wire.ask(request(1)) != (200, "1")
        others = "datname = current_database() AND pid != pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    wait_until(lambda: wire.ask(request(2)) == (200, "2") and wire.shortcuts[-1])
