"""Wavekin for tests: a real server on a loopback port, whose jobs run when the test says so."""

import io
import socket
import threading
import time
from collections import defaultdict
from contextlib import closing, contextmanager

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from app.api.server import Server
from app.catalog.catalog import Catalog
from app.catalog.warmup import warm_up
from app.storage.tables import jobs
from workers.loop import LANES, Worker

HANDLERS = {kind: handler for lane in LANES.values() for kind, handler in lane.items()}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def wait_until(condition, seconds=600):
    """The limit is generous, since on a busy machine a worker's low priority leaves it a tenth of a core or less."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def error_of(reply, status):
    """The body of a refusal, as "code: message"."""
    assert reply.status_code == status, reply.text
    assert reply.json().keys() == {"error"}
    return "{code}: {message}".format(**reply.json()["error"])


class _PoolForEachThread(httpx.BaseTransport):
    """In a shared pool, httpcore lets one thread close as idle a connection on which another has begun a request."""

    def __init__(self):
        self._pools = defaultdict(lambda: httpx.HTTPTransport(verify=False))  # certificates are slow to load

    def handle_request(self, request):
        return self._pools[threading.get_ident()].handle_request(request)

    def close(self):
        for pool in self._pools.values():
            pool.close()


def client(url, **options):
    """For plain HTTP, from any number of threads."""
    return httpx.Client(base_url=url, timeout=120, transport=_PoolForEachThread(), **options)


class Service:
    """Paths without a leading slash are under /v1/collections/."""

    def __init__(self, config, http, cluster=None):
        self.config, self.http, self.cluster = config, http, cluster

    def request(self, method, path, json=None, **options):
        return self.http.request(method, path if path[0] == "/" else f"/v1/collections/{path}", json=json, **options)

    def call(self, method, path, json=None, **options):
        reply = self.request(method, path, json, **options)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def get(self, path, **params):
        return self.call("GET", path, params=params)

    def post(self, path, **body):
        return self.call("POST", path, body)

    def fill(self, name, series, labels=None, **settings):
        """Create a collection if need be, and store `series`, a dict of values by id."""
        self.call("PUT", name, settings)
        labels = [None] * len(series) if labels is None else labels
        rows = zip(series.items(), labels, strict=True)
        body = [{"id": key, "values": np.asarray(values).tolist(), "label": label} for (key, values), label in rows]
        return self.post(f"{name}/series", series=body)

    def nearest(self, name, values, **search):
        reply = self.post(f"{name}/query", values=np.asarray(values).tolist(), **search)
        return [(neighbor["id"], neighbor["distance"]) for neighbor in reply["neighbors"]]

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        families = text_string_to_metric_families(self.request("GET", "/metrics").raise_for_status().text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if sample.labels.items() >= labels.items())

    @contextmanager
    def worker(self, handlers=HANDLERS):
        """It has a catalog of its own, as a worker in another process would."""
        catalog = Catalog(self.config, self.cluster)
        with closing(catalog.database):
            yield Worker(catalog, handlers), catalog

    def run_jobs(self, *kinds, **handlers):
        """Run the queued jobs of these kinds, or of all, and those that follow from them, without their delays."""
        with self.worker(handlers or {kind: HANDLERS[kind] for kind in kinds or HANDLERS}) as (worker, catalog):
            while True:
                with catalog.database.writing() as tx:
                    tx.execute(jobs.update().where(jobs.c.state == "queued").values(due_at=0))
                if not worker.run_next():
                    return

    def sweep(self):
        """Clean up, as a worker does every half minute."""
        with self.worker() as (worker, _):
            worker.sweep()

    def finish(self, job):
        self.run_jobs(job["kind"])
        return self.get(f"/v1/jobs/{job['id']}")

    def result(self, path, **body):
        """Start a job, run it, and return its result."""
        job = self.finish(self.post(path, **body))
        assert job["state"] == "succeeded", job
        return job["result"]

    def upload(self, name, filename, content, **options):
        """Import a file, and return the job once it has ended."""
        return self.finish(
            self.call("POST", f"{name}/imports", params={"filename": filename, **options}, content=content)
        )


@contextmanager
def running(config, cluster=None):
    catalog = Catalog(config, cluster)
    catalog.database.migrate()
    server = Server(catalog, config)
    server.application.start(warm_up, lambda: None)
    with closing(catalog.database), socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with client(f"http://127.0.0.1:{listener.getsockname()[1]}") as http:
                wait_until(lambda: http.get("/readyz").is_success)
                service = Service(config, http, cluster)
                service.server, service.catalog = server, catalog
                yield service
        finally:
            server.should_exit = True
            thread.join()
