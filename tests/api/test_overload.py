"""Slow requests, large ones and stalled ones, and a server that is short of memory."""

import socket
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import orjson
import pytest

from app import capacity, limits
from app.api import keeper, server, traffic
from app.config import Config
from tests.service import error_of, npy, running, wait_until

SERIES = np.random.default_rng(0).normal(size=(1000, 512)).astype(np.float32)
ENDLESS = "c/query/batch?measure=msm"  # with all of SERIES, most of a minute


def stock(service):
    service.upload("c", "s.npy", npy(SERIES))


def begin(service, path, body, length=None):
    """A connection on which a request has been sent."""
    connection = socket.create_connection(("127.0.0.1", service.http.base_url.port), 60)
    head = f"POST /v1/collections/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return closing(connection)


def wait_for_slow(service, running, waiting):
    names = "wavekin_slow_requests_running", "wavekin_slow_requests_waiting"
    wait_until(lambda: [service.metric(name) for name in names] == [running, waiting], 30)


def test_slow_requests_take_turns_and_stop_when_their_clients_leave(embedded, monkeypatch):
    monkeypatch.setattr(traffic, "SLOW_AT_ONCE", 1)
    monkeypatch.setattr(traffic, "_SLOW_IN_ALL", 60)  # so that a stall of the machine makes no quick query slow
    monkeypatch.setattr(limits, "WAITING", 1)
    stock(embedded)
    with ThreadPoolExecutor() as threads, begin(embedded, ENDLESS, npy(SERIES)) as first:
        wait_for_slow(embedded, 1, 0)
        with begin(embedded, "c/distances", orjson.dumps({"ids": [f"s-{n}" for n in range(999)], "measure": "msm"})):
            wait_for_slow(embedded, 1, 1)
        wait_for_slow(embedded, 1, 0)
        second = threads.submit(embedded.call, "POST", f"{ENDLESS}&k=2", content=npy(SERIES[:24]))
        wait_for_slow(embedded, 1, 1)
        refused = embedded.request("POST", ENDLESS, content=npy(SERIES))
        assert error_of(refused, 503).startswith("overloaded")
        assert refused.headers["Retry-After"] == "1"
        assert embedded.nearest("c", SERIES[7], k=1) == [("s-7", 0)]
        assert not second.done()
        first.close()
        assert [result["neighbors"][0]["id"] for result in second.result()["results"]] == [f"s-{n}" for n in range(24)]
    wait_for_slow(embedded, 0, 0)
    assert embedded.metric("wavekin_requests_total", status="499") == 2


def test_costly_requests_have_a_deadline(tmp_path):
    with running(Config(data_dir=tmp_path, request_seconds=0.2)) as service:
        stock(service)
        service.upload("long", "s.npy", npy(np.random.default_rng(0).normal(size=(2000, 4000)).astype(np.float32)))
        service.upload("r", "s.npy", npy(np.random.default_rng(0).normal(size=(1, 900_000)).astype(np.float32)))
        for refused in (
            service.request("POST", ENDLESS, content=npy(SERIES)),
            service.request("POST", "long/query", {"id": "s-0", "measure": "msm"}),
            service.request("POST", "c/distances", {"ids": [f"s-{n}" for n in range(999)], "measure": "msm"}),
            service.request(
                "POST", "r/subsequences", {"values": SERIES[0].tolist(), "measure": "dtw", "params": {"radius": 511}}
            ),
        ):
            assert error_of(refused, 504).startswith("deadline_exceeded")


def test_a_shutdown_says_so_finishes_what_it_can_and_gives_up_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "GRACE_SECONDS", 3)
    with running(Config(data_dir=tmp_path, drain_seconds=5)) as service:
        stock(service)
        body = orjson.dumps({"series": [{"id": "late", "values": SERIES[0].tolist()}]})
        with (
            begin(service, ENDLESS, npy(SERIES)) as endless,
            begin(service, "c/series", body[:-1], len(body)) as write,
            begin(service, "c/series", b"{", 9) as stalled,
        ):
            wait_for_slow(service, 1, 0)
            service.server.should_exit = True
            wait_until(lambda: "shutting_down" in service.request("GET", "/readyz").text)
            write.sendall(body[-1:])
            assert [connection.recv(12)[9:] for connection in (write, endless, stalled)] == [b"200", b"503", b"503"]


def test_too_many_requests_are_refused_and_stalled_ones_are_closed(embedded, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 16)  # which is looked at every eighth of it
    with begin(embedded, "c/series", b"{", 9) as stalled:
        embedded.get("/readyz")  # by now the other has been let in
        monkeypatch.setattr(limits, "REQUESTS", 1)
        wait_until(lambda: embedded.request("GET", "/v1/jobs").status_code == 503)
        assert embedded.get("/readyz") == {"status": "ready"}
        monkeypatch.setattr(limits, "STALL_SECONDS", 1)
        assert stalled.recv(1) == b""
    wait_until(lambda: embedded.request("GET", "/v1/jobs").is_success)


@pytest.mark.parametrize(
    ("head", "status", "code"),
    [
        (b"GET /healthz HTTP/1.1\r\nX: %b\r\n\r\n" % (b"x" * limits.HEAD_BYTES), b"413", b"head_too_large"),
        (b"GET /%b HTTP/1.1\r\n\r\n" % (b"x" * limits.HEAD_BYTES), b"413", b"head_too_large"),
        (b"hello\r\n\r\n", b"400", b"bad_request"),
    ],
    ids=["header", "url", "not http"],
)
def test_a_bad_head_is_refused_in_the_usual_form(shared, head, status, code):
    with socket.create_connection(("127.0.0.1", shared.http.base_url.port), 30) as connection:
        connection.sendall(head)
        reply = connection.recv(1000)
    assert (reply[9:12], code in reply) == (status, True)


@pytest.fixture
def room(monkeypatch):
    """Set the memory in all, in MiB, and a function that gives what is spare."""

    def have(limit, spare):
        monkeypatch.setattr(capacity, "rooms", lambda: [capacity.Room(limit << 20, int(spare() * 2**20))])

    monkeypatch.setattr(capacity, "_wanted", (0, 0))
    return have


def test_bodies_are_charged_what_they_will_take_to_parse(embedded, room):
    embedded.call("PUT", "c")
    room(120, lambda: 60)
    body = b'{"series": [{"values": [%b1]}]}' % (b"0," * 400_000)  # under 1 MB, and about 40 to parse
    assert embedded.request("POST", "c/series", content=body).status_code == 200
    refused = embedded.request("POST", "c/series", content=body.replace(b"0,", b"0,0,"))
    assert error_of(refused, 413).startswith("not_enough_memory")
    with begin(embedded, "c/series", body[:-1], len(body)):
        # While both bodies are arriving, either may be the one that is refused.
        wait_until(lambda: embedded.server.application._traffic._claimed == traffic.parsed_size(body[:-1]))
        wait_until(lambda: embedded.metric("wavekin_requests_in_progress") >= 1)
        assert error_of(embedded.request("POST", "c/series", content=body), 503).startswith("memory_short")
        assert embedded.get("c")["count"]
    wait_until(lambda: embedded.request("POST", "c/series", content=body).is_success)


def test_resampling_cannot_ask_for_any_amount_of_memory(embedded, room):
    embedded.call("PUT", "c", {"lengths": "resample", "length": 1_000_000})
    for path, body in [("series", {"series": [{"values": [0, 1]}] * 99}), ("query/batch", {"queries": [[0, 1]] * 99})]:
        assert error_of(embedded.request("POST", f"c/{path}", body), 422).startswith("stretched_too_far")
    for _ in range(8):
        embedded.post("c/series", series=[{"values": [0, 1]}] * 16)
    room(400, lambda: 400)
    assert error_of(embedded.request("POST", "c/query", {"values": [1, 0]}), 413).startswith("not_enough_memory")


def test_a_batch_cannot_repeat_metadata_beyond_memory(embedded, room):
    embedded.call("PUT", "c")
    embedded.post("c/series", series=[{"values": [0, 1], "metadata": {"note": "x" * 60_000}}])
    room(400, lambda: 400)
    assert embedded.post("c/query/batch", queries=[[0, 1]] * 20)["results"]
    refused = embedded.request("POST", "c/query/batch", {"queries": [[0, 1]] * 10_000})
    assert error_of(refused, 413).startswith("not_enough_memory")


def test_placing_counts_as_work_for_the_learned_measure(embedded, monkeypatch):
    embedded.fill("c", dict(zip("abcd", SERIES[:4, :32], strict=True)), list("AABB"))
    embedded.result("c/tune")
    monkeypatch.setattr(limits, "REQUEST_CELLS", 1e5)
    for path, body in [("distances", {"ids": ["a", "b"]}), ("query", {"id": "a"})]:
        assert embedded.post(f"c/{path}", **body, measure="dtw")
        refused = embedded.request("POST", f"c/{path}", body | {"measure": "learned"})
        assert error_of(refused, 422).startswith("too_much_work")


def test_the_idlest_collections_leave_and_only_a_request_brings_one_back(embedded, room, monkeypatch):
    monkeypatch.setattr(keeper, "_IDLE_SECONDS", 0)
    catalog, values = embedded.catalog, [1, 3, 2]
    for name in "abcd":
        embedded.fill(name, {"s": values})
    embedded.result("b/index", summary="paa")
    listed = embedded.get("/v1/collections")
    wait_until(lambda: embedded.server.application.keeper._warmed == catalog.revisions())
    for name in "bcda":
        embedded.nearest(name, values)
    gone = weakref.ref(catalog.at_hand("b").columns)
    for name in "cda":
        catalog.at_hand(name)
    room(100, lambda: 50 - 30 * len(catalog.held()))
    wait_until(lambda: embedded.metric("wavekin_evictions_total") >= 3, 30)
    assert (catalog.held(), gone()) == ({"a"}, None)
    assert embedded.get("/v1/collections") == listed

    with running(embedded.config) as other:
        other.fill("c", {"t": values})
        other.fill("new", {"s": values})
        other.fill("a", {"t": values})
    wait_until(lambda: catalog._views["a"].view.snapshot.columns.count == 2, 30)
    assert [one["count"] for one in embedded.get("/v1/collections")["collections"]] == [2, 1, 2, 1, 1]
    assert embedded.nearest("b", values) == [("s", 0)]
    wait_until(lambda: len(catalog.held()) <= 1, 30)
    assert "b" in catalog.held()


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/a/b", "a", ("memory.max", "memory.current", "")),
        ("4:memory:/docker/1\n3:cpu:/\n0::/", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")),
    ],
)
def test_a_cgroups_limit_counts_and_its_file_pages_are_free(tmp_path, monkeypatch, membership, folder, files):
    (tmp_path / "membership").write_text(membership)
    (tmp_path / folder / "b").mkdir(parents=True)
    limit, usage, prefix = files
    stat = f"anon 1\n{prefix}active_file 100\n{prefix}inactive_file 200\n"
    for name, text in {limit: "1000\n", usage: "900\n", "memory.stat": stat, f"b/{limit}": "max\n"}.items():
        (tmp_path / folder / name).write_text(text)
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    monkeypatch.setattr(capacity, "_MEMBERSHIP", tmp_path / "membership")
    assert min(capacity.rooms()) == (950, 350)
