"""The speed of 1-NN on one thread, beside wildboar, dtaidistance and aeon, in process and through HTTP."""

import itertools
import math
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from app.catalog import search
from app.formats.batch import values_of_array
from app.kernels import pool
from app.measures.dcs import Dcs
from app.measures.dcs_build import dictionaries
from benchmarks import data
from benchmarks.accuracy import tuned_store
from benchmarks.harness import as_json, catalog_in, table
from benchmarks.timing import best_of
from tests import samples

_QUERIES = 100


def _searches(collection):
    """What is timed on a set: a 3% band, and otherwise the tuned parameters."""
    radius = math.ceil(0.03 * collection["length"])
    tuned = {name: found["params"] for name, found in collection["classifier"]["measures"].items()}
    if collection["length"] >= data.LONG:
        return {"dtw": {"radius": radius}, "dcs": tuned["dcs"] | {"delta": radius}, "learned": {}}
    return {"dtw": {"radius": radius}, "adtw": tuned["adtw"], "msm": tuned["msm"], "learned": {}}


def _peers(bench, name, searches, folder):
    train, labels, test, _ = data.labelled(bench.data, name)
    np.savez(
        path := Path(folder) / "set.npz",
        train=data.normalised(train.astype(float)),
        labels=labels,
        test=data.normalised(test.astype(float)),
    )
    given, radius = {"path": path, "most": _QUERIES}, searches["dtw"]["radius"]
    band = {"metric": "dtw", "params": {"r": (radius + 1.5) / train.shape[1]}}  # wildboar's band leaves out its edge
    calls = {
        "dtw": ("wildboar", given | band),
        "learned": ("minirocket", given),
    }
    if "dcs" in searches:
        calls["dtaidistance"] = "dtaidistance", given | {"radius": radius}
    else:
        calls["adtw"] = "wildboar", given | {"metric": "adtw", "params": {"p": searches["adtw"]["penalty"]}}
        calls["msm"] = "wildboar", given | {"metric": "msm", "params": {"c": searches["msm"]["cost"]}}
    found = bench.peer("classifiers.all_of", calls=calls)
    found["dtw"] = found["dcs"] = min(found[call] for call in ("dtw", "dtaidistance") if call in found)
    return found | {"learned": (found["learned"], None)}


def _compare(bench, server, catalog, name):
    searches = _searches(tuned_store(bench, server, name))
    test, snapshot = np.ascontiguousarray(data.labelled(bench.data, name)[2][:_QUERIES]), catalog.current(name)
    with bench.scratch() as folder:
        peers = _peers(bench, name, searches, folder)
    for measure, params in searches.items():
        options, body = (
            search.Search(measure=measure, params=params),
            as_json(queries=test, measure=measure, params=params),
        )
        with pool.limited_to(1), server.poster(f"{name}/classify/batch") as post:
            ours, replies = best_of(
                lambda options=options: search.answer(snapshot, options, values_of_array(test, str), classify=True), 5
            )
            served = best_of(lambda body=body: post(body), 5)[0]
        seconds, distances = peers[measure]
        found = [reply["neighbors"][0]["distance"] for reply in replies]
        yield {
            "Set": name,
            "Group": "long" if "dcs" in searches else "short",
            "Measure": measure,
            "Peer, µs": seconds * 1e6,
            "Wavekin, µs": ours / len(test) * 1e6,
            "Through HTTP, µs": served / len(test) * 1e6,
            "Same distances": None if measure in ("dcs", "learned") else np.isclose(found, distances, rtol=1e-4).mean(),
        }


def _dictionary_growth():
    rows, noise = [], np.random.default_rng(0).normal(size=(1, 1, 400_000))
    for (kind, signal), match in itertools.product(
        {"noise": noise, "walk": noise.cumsum(axis=2)}.items(), ("strict", "mean")
    ):
        row, rule = {"Series": kind, "Match": match}, Dcs(delta=0, match=match).rule
        for length in (25_000, 100_000, 400_000):
            corpus = samples.corpus(part := signal[..., :length].copy())
            row[f"{part.size:,} points"] = (
                best_of(partial(dictionaries, corpus.shape, rule, corpus.rows.places))[0] * 1e3
            )
        rows.append(row)
    table("Milliseconds to build one DCS dictionary", rows)


def run(bench):
    _dictionary_growth()
    store, names = bench.work / "labelled", bench.chosen(data.published(bench.data))
    with bench.server(store, threads=1) as server, catalog_in(store) as catalog:
        rows = [row for name in names for row in _compare(bench, server, catalog, name)]
    table("Microseconds for one query, in a batch", rows)
    summary = []
    for group, measure in sorted({(row["Group"], row["Measure"]) for row in rows}):
        some = [row for row in rows if (row["Group"], row["Measure"]) == (group, measure)]
        ratios = [row["Peer, µs"] / row["Wavekin, µs"] for row in some]
        summary.append(
            {
                "Sets": f"{len(some)} {group}",
                "Measure": measure,
                "Ratio, geometric mean": geometric_mean(ratios),
                "Least": min(ratios),
                "Through HTTP": geometric_mean(row["Peer, µs"] / row["Through HTTP, µs"] for row in some),
            }
        )
    table("Times faster than the peer", summary)
