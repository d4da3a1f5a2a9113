"""Writes to stores/ a backup of a small store that has every kind of stored thing, and the answers that it gave.

Run `python -m tests.deploy.make_store` once for each release. The files of earlier releases never change.
"""

import json
import lzma
import tempfile
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import numpy as np

from app.catalog import planner
from app.catalog.demo import cylinder_bell_funnel
from app.config import Config
from app.measures import minirocket
from app.storage.backup import back_up
from tests.service import npy
from tests.shards import sharding

STORES = Path(__file__).parent / "stores"


@contextmanager
def _small_models():
    """A stored model describes its own size. At their usual sizes, these two would take a megabyte."""
    from torch import nn

    from workers.seanet import networks

    def narrow(shape, principal):
        encoder, decoder = networks.compact(shape, principal)
        wide, last = encoder.branch[-3], encoder.branch[-1]
        encoder.branch[-3], encoder.branch[-1] = nn.Linear(wide.in_features, 4), nn.Linear(4, last.out_features)
        return encoder, decoder

    biases = minirocket._DILATIONS  # one for each is the least
    fewer = mock.patch.multiple(minirocket, _BIASES=biases, FEATURES=minirocket._KERNELS * biases[0])
    with mock.patch.dict(networks.ARCHITECTURES, compact=narrow), fewer:
        yield


def _walks(service, rng):
    """An imported blob, folded commits, a SEAnet index, and inline commits that are newer than both."""
    series = rng.integers(-9, 10, (400, 32)).cumsum(1).astype(np.float32)
    service.upload("walks", "w.npy", npy(series[:300]))
    for row in range(300, 306):
        service.fill("walks", {f"one-{row}": series[row].astype(float) / 7})
    service.post("walks/delete", ids=["w-3", "one-301"])
    with mock.patch.object(planner, "MOST_COMMITS", 4):
        service.call("PATCH", "walks/series", {"series": [{"id": "w-5", "metadata": {"site": "Köln", "rpm": 900}}]})
        service.run_jobs("compact")
    service.upload("walks", "x.npy", npy(series[310:]))
    service.result("walks/index", summary="seanet", train_seconds=1)
    service.run_jobs()
    service.fill("walks", {"w-0": series[306], "late": series[307]})
    service.post("walks/delete", ids=["w-4"])
    service.call("PATCH", "walks/series", {"series": [{"id": "w-6", "metadata": {"site": "Oslo", "rpm": 1.5}}]})
    query = {"values": series[308].tolist(), "k": 5}
    yield "POST", "walks/query", query
    yield "POST", "walks/query", query | {"budget": 400}
    yield "POST", "walks/query", query | {"filter": {"rpm": {"$gt": 1}}}
    yield "POST", "walks/query", query | {"measure": "dcs"}
    for key in ("w-0", "w-3", "w-4", "w-5", "w-6", "one-300", "one-301", "x-89", "late"):
        yield "GET", f"walks/series/{key}", None


def _shapes(service, rng):
    """A tuned classifier, and dictionaries."""
    series, labels = cylinder_bell_funnel(13, rng)
    series = series[:, ::4].round(2)
    service.fill("shapes", {f"s-{row}": series[row] for row in range(12)}, labels[:12])
    service.run_jobs()
    for measure in ("auto", "learned", "dcs", "dtw", "msm"):
        yield "POST", "shapes/classify", {"values": series[12].tolist(), "measure": measure, "k": 3}
    service.result("shapes/evaluations", measure="dtw")


def _recordings(service, rng):
    """Channels, nulls, both kinds of times, and appends."""

    def points(count):
        return rng.normal(size=(2, count)).round(2).tolist()

    service.call("PUT", "pumps", {"lengths": "any", "channel_names": ["flow", "heat"]})
    steady = {"id": "steady", "values": points(20), "start": "2024-03-01T12:00:00+01:00", "interval": "PT15M"}
    steady["values"][0][4] = None
    stamps = [f"2024-03-01T12:{minute:02}:00Z" for minute in range(0, 60, 3)]
    service.post("pumps/series", series=[steady, {"id": "stamped", "values": points(12), "timestamps": stamps[:12]}])
    service.post("pumps/append", id="steady", at=20, values=points(10))
    service.post("pumps/append", id="stamped", at=12, values=points(8), timestamps=stamps[12:])
    yield "GET", "pumps/series", None
    yield "POST", "pumps/subsequences", {"values": points(5), "k": 4}


def _shards(service, rng):
    """Parts and an index for each shard."""
    series = rng.integers(-9, 10, (81, 16)).cumsum(1).astype(np.float32)
    service.call("PUT", "spread", {"shards": 2})
    service.upload("spread", "s.npy", npy(series[:80]))
    service.result("spread/index", summary="pca")
    service.post("spread/delete", ids=["s-1"])
    yield "POST", "spread/query", {"values": series[80].tolist(), "k": 5, "budget": 80}
    yield "GET", "spread/series/s-1", None
    yield "GET", "spread/series/s-2", None


def _history(service):
    """Jobs in each state that lasts, keys, and a reply to repeat."""
    assert service.upload("broken", "b.npy", b"no array")["state"] == "failed"
    service.post(f"/v1/jobs/{service.post('shapes/tune')['id']}/cancel")
    service.call("POST", "waiting/imports", params={"filename": "q.csv"}, content=b"a,1,2,3\nb,3,1,2\n")
    yield "GET", "/v1/jobs", None
    service.call("DELETE", f"/v1/keys/{service.post('/v1/keys', name='revoked', role='write')['id']}")
    service.post("/v1/keys", name="reader", role="read", collections=["walks"])
    yield "GET", "/v1/keys", None
    yield "POST", "pumps/append", {"id": "steady", "at": 30, "values": [[1], [2]]}


def ask(service, method, path, body):
    """The append has an Idempotency-Key, so it is made the first time, and its reply is repeated ever after."""
    reply = service.request(method, path, body, headers={"Idempotency-Key": "once"} if "append" in path else {})
    assert reply.status_code in (200, 404), reply.text
    answer = reply.json()
    if "stats" in answer:
        answer["stats"] = {name: answer["stats"].get(name) for name in ("exact", "summary")}
    return {"status": reply.status_code, "reply": answer if reply.is_success else answer["error"]["code"]}


def main():
    rng, name = np.random.default_rng(0), version("wavekin")
    with tempfile.TemporaryDirectory() as folder:
        config = Config(data_dir=Path(folder), database_url=None, blob_url=None, api_key=None)
        with sharding(config) as service, _small_models():
            key = service.post("/v1/keys", name="admin", role="admin")["key"]
            service.http.headers["Authorization"] = f"Bearer {key}"
            requests = [request for make in (_walks, _shapes, _recordings, _shards) for request in make(service, rng)]
            requests += _history(service)
            ask(service, *requests[-1])
            calls = [{"request": request, "answer": ask(service, *request)} for request in requests]
        with lzma.open(STORES / f"{name}.tar.xz", "wb") as sink:
            back_up(config, sink)
    lines = ",\n".join(map(json.dumps, calls))
    (STORES / f"{name}.json").write_text(f'{{"key": "{key}", "calls": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
