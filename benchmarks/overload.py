"""Quick queries beside slow batches, the memory that bodies take, and many collections in little memory."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

from app.api.traffic import parsed_size
from benchmarks.harness import as_json, table
from tests.service import npy

COLLECTIONS, LIMIT_MIB = 500, 700


def _latencies(post, bodies, seconds):
    took, ends = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < ends:
        post(bodies[len(took) % len(bodies)])
        took.append(1e3 * (time.perf_counter() - started))
        time.sleep(0.002)
    return np.percentile(took, [50, 99])


def _beside_slow_batches(server, rng):
    series = rng.normal(size=(20_000, 256)).cumsum(axis=1).astype(np.float32)
    server.upload("walks", "walks.npy", npy(series))
    server.result("walks/index", summary="pca")
    server.upload("noise", "noise.npy", npy(rng.normal(size=(2000, 512))))
    server.settle("walks")
    server.settle("noise")
    batch, url = npy(rng.normal(size=(2000, 512))), f"{server.http.base_url}/v1/collections/noise/query/batch"
    asked = {"Euclidean": {}, "DTW": {"measure": "dtw"}}

    def send_batch(_):
        """Its client leaves when the measuring is over."""
        with suppress(httpx.TimeoutException):
            httpx.post(url, params={"measure": "dtw", "params": '{"radius": 511}'}, content=batch, timeout=20)

    for batches in (0, 1, 16):
        with ThreadPoolExecutor(16) as threads, server.poster("walks/query") as post:
            threads.map(send_batch, range(batches))
            time.sleep(8 * bool(batches))
            row = {"Slow batches": batches}
            for name, search in asked.items():
                bodies = [as_json(values=values + 1e-3, **search) for values in series[:200]]
                row[f"{name}, median"], row[f"{name}, 99%"] = _latencies(post, bodies, 4)
        time.sleep(1)
        assert not server.metric("wavekin_slow_requests_running"), "work went on without its client"
        yield row


def _peak(server):
    return int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _bodies(bench, rng):
    shapes = {
        "series of 256 points": [{"values": values} for values in rng.normal(size=(6000, 256))],
        "zeros": [{"values": [0] * 1000}] * 4000,
        "series of one point": [{"values": [0]}] * 200_000,
        "channels of one point": [{"values": [[0]] * 200}] * 5000,
        "metadata": [{"values": [0], "metadata": {f"key{n}": "text" for n in range(100)}}] * 10_000,
    }
    for name, series in shapes.items():
        with bench.scratch() as folder, bench.server(folder, "--no-worker") as server:
            server.call("PUT", "c")
            body, before = as_json(series=series), _peak(server)
            server.call("POST", "c/series", content=body)
            sizes = {"Body": len(body), "Charged": parsed_size(body), "Taken": _peak(server) - before}
        yield {"An upsert of": name} | {what: size >> 20 for what, size in sizes.items()}


def _many_collections(bench, rng):
    """Each takes 2 MiB once it has been scanned, so that all would need more than the limit."""
    series, outcomes, stopping = rng.normal(size=(1000, 512)).astype(np.float32), Counter(), threading.Event()
    with bench.scratch() as folder:
        with bench.server(folder) as server:
            imports = [
                server.call("POST", f"c{number}/imports?filename=s.npy", content=npy(series))
                for number in range(COLLECTIONS)
            ]
            for job in imports:
                server.finish(job)
        with (
            bench.server(folder, "--no-worker", WAVEKIN_MEMORY_LIMIT=f"{LIMIT_MIB}MiB") as server,
            ThreadPoolExecutor(1) as threads,
        ):
            watched = threads.submit(lambda: max(server.memory() for _ in iter(lambda: stopping.wait(0.05), True)))
            for number in [*range(COLLECTIONS)] * 2:
                reply = server.request("POST", f"c{number}/query", {"id": "s-0"})
                outcomes[reply.status_code] += 1
                time.sleep(0.01)
            stopping.set()
            server.get("/v1/collections")
            started = time.perf_counter()
            assert len(server.get("/v1/collections")["collections"]) == COLLECTIONS
            return {
                "Start, s": server.started_in,
                "A list, ms": 1e3 * (time.perf_counter() - started),
                "Queries": outcomes.total(),
                "Refused": outcomes.total() - outcomes[200],
                "Evictions": int(server.metric("wavekin_evictions_total")),
                "Most memory, MiB": watched.result() >> 20,
            }


def run(bench):
    rng = np.random.default_rng(0)
    for part in bench.chosen(["batches", "bodies", "collections"]):
        if part == "batches":
            with bench.scratch() as folder, bench.server(folder) as server:
                table("Quick queries beside slow batches, ms", list(_beside_slow_batches(server, rng)))
        elif part == "bodies":
            table("The memory of a body, MiB", list(_bodies(bench, rng)))
        else:
            table(f"{COLLECTIONS} collections within {LIMIT_MIB} MiB", [_many_collections(bench, rng)])
