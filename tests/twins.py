"""Two collections that are given the same requests: `one` with a single shard, and `many` with several."""

import numpy as np

from tests import samples

LENGTH = 32
MEASURES = [
    {"measure": "euclidean"},
    {"measure": "dtw", "params": {"radius": 3}},
    {"measure": "adtw", "params": {"penalty": 0.2}},
    {"measure": "msm", "params": {"cost": 0.5}},
    {"measure": "dcs", "params": {"epsilon": 0.5, "delta": 2}},
    {"measure": "dcs", "params": {"epsilon": 0.3, "delta": 4, "match": "mean", "symmetric": False}},
]


def without_stats(reply):
    if "results" in reply:
        return [without_stats(one) for one in reply["results"]]
    return {key: value for key, value in reply.items() if key != "stats"} | {
        "exact": reply.get("stats", {}).get("exact")
    }


class Twins:
    def __init__(self, service, shards=4, **settings):
        self.service, self.rng = service, np.random.default_rng(0)
        self.pool = np.concatenate([samples.series(self.rng, kind, 150, LENGTH)[:, 0] for kind in ("walk", "steps")])
        service.call("PUT", "one", settings)
        service.call("PUT", "many", settings | {"shards": shards})

    def same(self, method, path, json=None, **options):
        """The reply, which both must give, be it a refusal."""
        one, many = (self.service.request(method, f"{name}/{path}", json, **options) for name in ("one", "many"))
        assert one.status_code == many.status_code < 500, (one.text, many.text)
        if one.is_error:
            assert one.text.replace("'one'", "'many'") == many.text
        else:
            assert without_stats(one.json()) == without_stats(many.json()), (path, json)
        return one.json()

    def post(self, path, **body):
        reply = self.same("POST", path, body)
        assert "error" not in reply, reply
        return reply

    def values(self):
        """From a small pool, so that distances tie across shards."""
        return self.pool[self.rng.integers(len(self.pool))].tolist()

    def upsert(self, numbers):
        series = [
            {
                "id": f"s{number}",
                "values": self.values(),
                "label": [None, "a", "b", "c"][self.rng.integers(4)],
                "metadata": {"n": int(number), "site": "xyz"[number % 3]},
            }
            for number in numbers
        ]
        return self.post("series", series=series)

    def churn(self, among):
        """Replace, add, relabel and delete."""
        kept = self.upsert(self.rng.choice(among, 30, replace=False))["ids"]
        self.same("PATCH", "series", {"series": [{"id": key, "label": "d"} for key in kept[:8]]})
        self.post("delete", ids=[f"s{number}" for number in self.rng.choice(among, 20)])
        low = int(self.rng.integers(among))
        self.post("delete", filter={"n": {"$gte": low, "$lt": low + 9}})
        return self.upsert([self.rng.integers(among)])["ids"][0]

    def check_searches(self, stored_id):
        for measure in MEASURES:
            near = self.post("query", values=self.values(), k=25, **measure)["neighbors"]
            assert len(near) == 25
            self.post("query", id=stored_id, filter={"site": "x"}, **measure)
            self.post("query", values=self.values(), k=500, max_distance=near[12]["distance"] * 1.0001, **measure)
            self.post("classify/batch", queries=[self.values() for _ in range(3)], k=4, **measure)
        for measure in ("euclidean", "dtw"):
            assert self.post("subsequences", values=self.values()[:12], k=20, measure=measure)["matches"]
            self.post("subsequences", id=stored_id, start=4, stop=20, measure=measure, exclusion=3)

    def check_contents(self):
        one, many = (self.service.get(name) for name in ("one", "many"))
        assert (one["count"], one["labels"]) == (many["count"], many["labels"])
        cursor, listed = "", 0
        while cursor is not None:
            page = self.same("GET", "series", params={"cursor": cursor, "limit": 1 + one["count"] // 3})
            cursor, listed = page["next_cursor"], listed + len(page["series"])
        assert listed == one["count"]
        one, many = (self.service.request("GET", f"{name}/export?format=csv") for name in ("one", "many"))
        assert one.is_success
        assert one.content == many.content
