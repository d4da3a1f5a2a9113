"""Accuracy on the labelled sets, through HTTP, with nothing set by hand. The server never sees a test label."""

import math
import shutil

import numpy as np
from scipy.stats import wilcoxon

from benchmarks import data
from benchmarks.harness import as_json, table

MEASURES = ("auto", "learned", "dcs", "dtw", "adtw", "msm", "euclidean")


def _as_ucr(series, labels):
    return "".join(
        "\t".join([label, *map(repr, row)]) + "\n" for label, row in zip(labels, series.tolist(), strict=True)
    )


def tuned_store(bench, server, name):
    """Import a set, which changes nothing if an earlier suite has, and return the collection once it is tuned."""
    train, labels, _, _ = data.labelled(bench.data, name)
    assert server.upload(name, "s.tsv", _as_ucr(train, labels))["state"] == "succeeded"
    return server.settle(name)


def _measure(bench, server, name, published):
    _, _, test, truth = data.labelled(bench.data, name)
    tuned_store(bench, server, name)
    job = next(job for job in server.get("/v1/jobs", collection=name)["jobs"] if job["kind"] == "tune")
    seconds = job["finished_at"] - job["created_at"]
    with server.poster(f"{name}/classify/batch") as post:

        def accuracy(**search):
            results = post(as_json(queries=np.ascontiguousarray(test), **search))["results"]
            return float(np.mean([result["label"] for result in results] == truth))

        row = {measure: accuracy(measure=measure) for measure in MEASURES}
        window = published["dtw_window_percent"] * published["length"] / 100
        for column, rounded in (("dtw, window rounded up", math.ceil), ("dtw, window rounded down", math.floor)):
            row[column] = accuracy(measure="dtw", params={"radius": rounded(window)})
    return row | {"chosen": job["result"]["measure"], "seconds": seconds}


def _summary(group, results, published):
    def column(source, key):
        return np.array([source[name][key] for name in results])

    row = {"Sets": f"{len(results)} {group}"} | {
        measure: f"{column(results, measure).mean():.4f}" for measure in MEASURES
    }
    row |= {
        f"published {key}": f"{column(published, key).mean():.4f}" for key in ("dtw_tuned", "minirocket", "hive_cote_2")
    }
    for rival, theirs in (
        ("Euclidean", column(results, "euclidean")),
        ("published DTW", column(published, "dtw_tuned")),
    ):
        gaps = np.round(column(results, "dcs") - theirs, 4)
        row[f"DCS against {rival}, Wilcoxon p"] = wilcoxon(gaps).pvalue if gaps.any() else 1.0
    return row


def run(bench):
    published = data.published(bench.data)
    shutil.rmtree(bench.work / "labelled", ignore_errors=True)
    with bench.server(bench.work / "labelled") as server:
        results = {name: _measure(bench, server, name, published[name]) for name in bench.chosen(published)}
    rows = [
        {"Set": name, "Length": int(published[name]["length"])}
        | {measure: f"{result[measure]:.3f}" for measure in MEASURES}
        | {"MiniRocket, published": f"{published[name]['minirocket']:.3f}"}
        | {"auto chose": result["chosen"], "Tuning, s": result["seconds"]}
        for name, result in results.items()
    ]
    table("Accuracy of 1-NN", rows)
    is_long = {name: published[name]["length"] >= data.LONG for name in results}
    groups = {"short": (False,), "long": (True,), "in all": (False, True)}
    parts = {
        group: {name: results[name] for name in results if is_long[name] in kinds} for group, kinds in groups.items()
    }
    table("Mean accuracy", [_summary(group, part, published) for group, part in parts.items() if part])
    rivals = {"euclidean": "euclidean", "dtw, window rounded up": "dtw_tuned", "dtw, window rounded down": "dtw_tuned"}
    rows = []
    for ours, theirs in rivals.items():
        gaps = {
            name: round((results[name][ours] - published[name][theirs]) * published[name]["test"]) for name in results
        }
        differing = [f"{name} {gap:+}" for name, gap in gaps.items() if gap]
        rows.append(
            {
                "Measure": ours,
                "As published": len(gaps) - len(differing),
                "Others, in test series": ", ".join(differing),
            }
        )
    table("Agreement with the archive", rows)
