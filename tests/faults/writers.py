"""Clients that write at random, and hold the service to a model of what they have written.

Each has ids of its own in the one collection, so its history is a plain sequence. A write with no answer may have
happened or not, but only whole, and the next look at the series settles which.
"""

import random
import time
import uuid
import zlib
from collections import Counter, deque
from functools import lru_cache

import httpx
import numpy as np
import orjson

LENGTH = 16
_PATIENCE = 120


@lru_cache(20_000)
def values_of(key, stamp):
    return np.random.default_rng([zlib.crc32(key.encode()), stamp]).normal(size=LENGTH).tolist()


class Client:
    def __init__(self, ports, seed):
        self.rng, self.seen = random.Random(seed), Counter()
        self._ports, self._http = deque(ports), httpx.Client(timeout=_PATIENCE)
        self._route = random.Random(seed)  # apart, since the number of retries depends on the timing

    def close(self):
        self._http.close()

    def attempt(self, method, path, **options):
        """The reply of either API process, or None if the request may or may not have been carried out."""
        path = path if path.startswith("/") else f"/v1/collections/c/{path}".rstrip("/")
        deadline = time.monotonic() + _PATIENCE
        while True:
            self._ports.rotate(self._route.random() < 0.2)  # upserts that stay with one process take its quick path
            try:
                reply = self._http.request(method, f"http://127.0.0.1:{self._ports[0]}{path}", **options)
            except httpx.ConnectError:
                assert time.monotonic() < deadline, "no API process came back"
                time.sleep(0.02)
                continue
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                return None
            if reply.status_code == 503 and reply.json()["error"]["code"].endswith("_unavailable"):
                time.sleep(0.1)
                return None
            assert reply.is_success, reply.text
            return reply.json()

    def insist(self, method, path, **options):
        deadline = time.monotonic() + _PATIENCE
        while (reply := self.attempt(method, path, **options)) is None:
            assert time.monotonic() < deadline, "the service did not come back"
        return reply

    def once(self, method, path, **options):
        return self.insist(method, path, headers={"Idempotency-Key": uuid.uuid4().hex}, **options)

    def finish(self, job):
        """Whether it succeeded. It may fail only because its worker was killed again and again."""
        deadline = time.monotonic() + _PATIENCE
        while not job["finished_at"]:
            assert time.monotonic() < deadline, job
            time.sleep(0.1)
            job = self.insist("GET", f"/v1/jobs/{job['id']}")
        assert job["state"] == "succeeded" or job["error"]["code"] == "worker_lost", job
        return job["state"] == "succeeded"

    def held_by(self, owner):
        """Each series' stamp, at one moment."""
        page = self.insist("GET", "series", params={"limit": 10_000, "filter": orjson.dumps({"owner": owner}).decode()})
        stamps = {one["id"]: one["metadata"]["stamp"] for one in page["series"]}
        assert len(stamps) == len(page["series"]), "an id shows twice"
        for one in page["series"]:
            assert one["values"] == values_of(one["id"], stamps[one["id"]]), f"{one['id']} has other values"
        return stamps


class Writer(Client):
    def __init__(self, ports, seed, name, ids, shares):
        """`shares` say how often each kind of write comes."""
        super().__init__(ports, f"{seed} {name}")
        self.name, self._ids, self._shares = name, [f"{name}-{number}" for number in range(ids)], shares
        self.model, self._gone, self._stamp = {}, {}, 0

    def _series(self, keys):
        metadata = {"owner": self.name, "stamp": self._stamp}
        return [{"id": key, "values": values_of(key, self._stamp), "metadata": metadata} for key in keys]

    def _some(self, most):
        return self.rng.sample(self._ids, self.rng.randint(1, min(most, len(self._ids))))

    def _write(self, path, body, after, expected):
        send = self.once if self.rng.random() < 0.2 else self.attempt
        if (reply := send("POST", path, json=body)) is not None:
            assert reply.items() >= expected.items(), f"{self.name} got {reply}, and not {expected}"
            self.seen["acknowledged writes"] += 1
            return self._become(after)
        # A statement that a dead process had sent is over, or can no longer commit, once another write has.
        self.insist("POST", "series", json={"series": [{"id": "fence", "values": values_of("fence", 0)}]})
        held = self.held_by(self.name)
        assert held in (self.model, after), f"{self.name} shows half of write {self._stamp}, or has lost another"
        self.seen["unanswered writes that " + ("left nothing" if held == self.model else "were whole")] += 1
        return self._become(held)

    def _become(self, model):
        self._gone |= dict(self.model.items() - model.items())
        self.model = model

    def _upsert(self, keys):
        replaced = len(self.model.keys() & keys)
        after, counts = self.model | dict.fromkeys(keys, self._stamp), {"created": len(keys) - replaced}
        self._write("series", {"series": self._series(keys)}, after, counts | {"replaced": replaced})

    def single(self):
        self._upsert(self._some(1))

    def batch(self):
        self._upsert(self._some(self.rng.choice([8, 200])))

    def everything(self):
        self._upsert(self._ids)

    def delete(self):
        keys = self._some(self.rng.choice([1, 60]))
        after = {key: stamp for key, stamp in self.model.items() if key not in keys}
        self._write("delete", {"ids": keys}, after, {"deleted": len(self.model) - len(after)})

    def file(self, keys=None):
        keys = keys or self._some(len(self._ids))
        content = b"\n".join(map(orjson.dumps, self._series(keys)))
        job = self.once("POST", "imports", params={"filename": "f.jsonl", "on_conflict": "replace"}, content=content)
        if self.finish(job):
            self.seen["acknowledged writes"] += 1
            self._become(self.model | dict.fromkeys(keys, self._stamp))
        self.check()

    def file_of_everything(self):
        self.file(self._ids)

    def search(self):
        """The index finds what is there, and nothing that was deleted or replaced."""
        for series, live in ((self.model, True), (self._gone, False)):
            if series:
                key = self.rng.choice(list(series))
                reply = self.insist("POST", "query", json={"values": values_of(key, series[key]), "k": 1})
                assert [one["id"] for one in reply["neighbors"] if one["distance"] < 1e-3] == [key] * live
                self.seen["searches"] += 1

    def check(self):
        held = self.held_by(self.name)
        assert not held.keys() - self.model.keys(), f"deleted series of {self.name} are back"
        assert held == self.model, f"acknowledged writes of {self.name} are lost"

    def step(self):
        self._stamp += 1
        getattr(self, *self.rng.choices(list(self._shares), list(self._shares.values())))()


class Watcher(Client):
    """Looks on, at any moment, while a writer replaces all of its series at once."""

    def __init__(self, ports, seed, watched, ids):
        super().__init__(ports, seed)
        self._watched, self._ids, self._newest = watched, ids, 0

    def step(self):
        floor = max(self._newest, *self._watched.model.values(), 0)
        held = self.held_by(self._watched.name)
        assert len(held) in (0, self._ids) and len(set(held.values())) <= 1, "half a batch shows"
        self._newest = max(held.values(), default=0)
        assert self._newest >= floor, "a write that had been seen is gone"
        self.seen["looks at a batch under way"] += 1
        time.sleep(0.1)


class Indexer(Client):
    def step(self):
        self.finish(self.once("POST", "index", json={"summary": "pca"}))
        time.sleep(0.5)
