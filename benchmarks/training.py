"""SEAnet's training on the processor and on a GPU, through HTTP: its time, and how good an order it gives a search."""

import numpy as np
import torch

from benchmarks.harness import as_json, table
from benchmarks.truth import brute_force

_COUNT, _BUDGETS = 200_000, (100, 10_000)
# For each device, its variables and the builds to time. On a processor, the paper's network would take hours.
_DEVICES = {
    "cpu": ({"CUDA_VISIBLE_DEVICES": ""}, [{}]),
    "cuda": ({}, [{}, {"architecture": "paper", "train_seconds": 60}]),
}


def _nearest(server, queries, **effort):
    with server.poster("c/query") as post:
        return np.array([post(as_json(values=query, k=1, **effort))["neighbors"][0]["distance"] for query in queries])


def _build(server, options, queries, nearest):
    server.result("c/index", **options)
    report = server.get("c")["index"]["report"]
    tightness = (f"{(nearest / _nearest(server, queries, budget=budget)).mean():.3f}" for budget in _BUDGETS)
    return {
        "Network": report["architecture"],
        "Device": report["training"]["device"],
        "Steps": f"{report['training']['steps']:,}",
        "Training, s": report["training"]["seconds"],
        "Whole build, s": report["seconds"],
        "Tightness": " / ".join(tightness),
        "Exact answers right": int(np.isclose(_nearest(server, queries), nearest, rtol=1e-4).sum()),
    }


def run(bench):
    rows = []
    for name in bench.chosen(["seismic", "vibration"]):
        series, queries = bench.windows(name, _COUNT)
        nearest = brute_force(np.load(series), queries := np.load(queries), k=1)[1][:, 0]
        for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
            variables, builds = _DEVICES[device]
            with bench.scratch() as folder, bench.server(folder, **variables) as server:
                server.import_file("c", series)
                server.settle("c")  # the first build also loads torch
                rows += [{"Set": name} | _build(server, options, queries, nearest) for options in builds]
    table(f"Builds over {_COUNT:,} windows. Tightness at 100 / 10,000 series examined, over 1,000 queries", rows)
