"""A real server on a real cluster. `test_ray.py` runs these in order, where Ray can reach nothing."""

import itertools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import httpx
import pytest

from app.cluster import open_catalog
from app.config import Config
from tests import nodes
from tests.service import Service, client, error_of, wait_until
from tests.twins import Twins, without_stats

_SERIES = 600


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with nodes.two_nodes(tmp_path_factory.mktemp("data")) as cluster:
        yield cluster


def _is_ready(http):
    time.sleep(0.1)
    with suppress(httpx.TransportError):
        return http.get("/readyz").is_success


@pytest.fixture(scope="module")
def twins(cluster):
    command = [Path(sys.executable).with_name("wavekin"), "serve", "--no-worker"]
    config = Config(data_dir=cluster.data_dir, ray_address=nodes.ADDRESS)
    variables = os.environ | {"WAVEKIN_RAY_ADDRESS": nodes.ADDRESS}
    with (
        subprocess.Popen(command, env=variables) as server,
        client("http://127.0.0.1:8000") as http,
    ):
        try:
            wait_until(lambda: _is_ready(http))
            twins = Twins(Service(config, http, open_catalog(config).cluster))
            wait_until(lambda: twins.service.request("GET", "many/series").is_success)
            yield twins
        finally:
            server.terminate()


def test_four_shards_answer_as_one_does(twins, cluster):
    twins.upsert(range(_SERIES))
    assert len(cluster.shards()) == 4
    assert set(cluster.shards().values()) == {True, False}
    twins.check_searches(twins.churn(_SERIES))
    for name in ("one", "many"):
        built = twins.service.result(f"{name}/index", summary="pca")
        assert built["series"] == twins.service.get(name)["index"]["covered"] > 500
    for _ in range(2):
        twins.check_searches(twins.churn(_SERIES))
    twins.check_contents()


@contextmanager
def _load(twins):
    """Readers, whose answers must be whole, and a writer, whose batches must show at once and all or not at all."""
    service, stop, answered = twins.service, Event(), []
    search = {"values": twins.values(), "k": 40, "filter": {"n": {"$exists": True}}}
    expected = without_stats(service.post("one/query", **search))
    rounds = {"values": twins.values(), "k": 20, "filter": {"round": {"$exists": True}}}

    def ask(path, body):
        reply = service.request("POST", f"many/{path}", body)
        if reply.is_success:
            return reply.json()
        assert error_of(reply, 503).startswith("shard_")
        return None

    def latest_round():
        if reply := ask("query", rounds):
            seen = [neighbor["metadata"]["round"] for neighbor in reply["neighbors"]]
            assert seen == seen[:1] * 12
            return seen[0] if seen else -1
        return None

    def read():
        while not stop.wait(0.01):
            if reply := ask("query", search):
                assert without_stats(reply) == expected
            latest_round()

    def write():
        for number in itertools.count():
            if stop.wait(0.05):
                return
            batch = [{"id": f"r{n}", "values": search["values"], "metadata": {"round": number}} for n in range(12)]
            started = time.monotonic()
            if ask("series", {"series": batch}) and (seen := latest_round()) is not None:
                assert seen == number
                answered.append(started)

    def wait_for_service():
        since = time.monotonic()
        wait_until(lambda: any(one.done() for one in running) or sum(at > since for at in answered) >= 5)
        print(f"Service was back within {time.monotonic() - since:.1f} s")

    with ThreadPoolExecutor(3) as threads:
        running = [threads.submit(work) for work in (read, read, write)]
        try:
            wait_for_service()
            yield wait_for_service
        finally:
            stop.set()
        for one in running:
            one.result()
    service.post("many/delete", filter=rounds["filter"])


def test_an_actor_is_killed_under_load(twins, cluster):
    with _load(twins) as wait_for_service:
        os.kill(victim := min(cluster.shards()), signal.SIGKILL)
        wait_for_service()
    assert len(cluster.shards().keys() - {victim}) == 4
    twins.check_searches(twins.churn(_SERIES))


def test_a_node_is_killed_under_load(twins, cluster):
    assert False in cluster.shards().values()
    with _load(twins) as wait_for_service:
        cluster.kill_last()
        wait_for_service()
    assert list(cluster.shards().values()) == [True] * 4
    twins.check_searches(twins.churn(_SERIES))


def test_the_number_of_shards_changes_under_load(twins, cluster):
    with _load(twins) as wait_for_service:
        assert twins.service.result("many/shards", shards=2)["shards"] == 2
        wait_for_service()
    twins.check_searches(twins.churn(_SERIES))
    wait_until(lambda: len(cluster.shards()) == 2 or time.sleep(0.2))  # the old ones end by themselves


def test_handles_outlast_a_revision_but_not_their_collection(twins):
    service, handles = twins.service, twins.service.cluster._actors
    with service.worker() as (_, catalog):
        assert catalog.current("many").count
        twins.upsert([0])
        assert catalog.current("many").record.settings["shards"] == len(handles) == 2  # and none of the former four
        service.call("DELETE", "many")
        catalog.forget_all()  # as the API does on finding it gone, and a worker after each job
        assert not handles


def test_ray_refuses_a_driver_with_another_token(cluster):
    program = f"import ray; ray.init({nodes.ADDRESS!r})"
    variables = os.environ | {"RAY_AUTH_TOKEN": "another"}
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True)
    assert done.returncode
    assert "AuthenticationError" in done.stderr
