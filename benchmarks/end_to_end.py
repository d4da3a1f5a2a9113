"""The main job through HTTP: import, train, restart and query; SEAnet against PCA and PAA; DCS against its oracle."""

import numpy as np

from app.index import summaries
from benchmarks import data
from benchmarks.accuracy import tuned_store
from benchmarks.harness import as_json, catalog_in, table
from benchmarks.timing import each, timed
from benchmarks.truth import brute_force, recall_of
from tests import naive


def _million(bench):
    stored, queries = bench.windows("ecg")
    asked = np.load(queries)
    with bench.scratch() as folder:
        with bench.server(folder) as server:
            importing = timed(lambda: server.import_file("ecg", stored))[0]
            training, collection = timed(lambda: server.settle("ecg"))
        with bench.server(folder) as server, server.poster("ecg/query") as post:
            assert server.get("ecg") == collection, "the restart changed the collection"
            server.settle("ecg")
            each(post, [as_json(values=query) for query in asked] * 10)  # while the workers start
            seconds, replies = each(lambda query: post(as_json(values=query)), asked)
    found = np.array([[neighbor["distance"] for neighbor in reply["neighbors"]] for reply in replies])
    equal = np.isclose(found, brute_force(np.load(stored), asked)[1], rtol=1e-6).all(axis=1)
    flat = bench.peer("knn.flat", threads=2, stored=stored, queries=queries)
    figures = {
        "Import, s": importing,
        f"From the import to a live {collection['index']['summary']} index, s": training,
        "Restart until ready, s": server.started_in,
        "Queries whose exact 10-NN equal brute force": f"{equal.sum()} of {len(equal)}",
        "Exact 10-NN through HTTP, ms": seconds * 1e3,
        "FAISS IndexFlatL2 in process, ms": flat * 1e3,
        "Ratio": flat / seconds,
    }
    table("A million ecg windows", [{"": name, "Measured": value} for name, value in figures.items()])


def _summaries(bench):
    stored, queries = bench.windows("vibration", 200_000)
    series, asked = np.load(stored), np.load(queries)
    with bench.scratch() as folder:
        with bench.server(folder) as server:
            server.import_file("c", stored)
            server.settle("c")
        with catalog_in(folder) as catalog:
            snapshot = catalog.current("c")
            index = snapshot.index()
    truth, recalls = brute_force(series, asked)[0], {}
    pca = summaries.Linear(index.layout.book.principal)
    for name, summary in {"PAA": summaries.paa(snapshot.corpus.shape), "PCA": pca, "SEAnet": index.summary}.items():
        points = np.concatenate([summary(some) for some in np.array_split(series, 200)])
        nearest = np.argpartition(np.square(points).sum(axis=1) - 2 * summary(asked) @ points.T, 100)[:, :100]
        recalls[name] = recall_of(nearest, truth)
    rows = [
        {"Summary": name, "Recall": recall, "SEAnet's ratio": recalls["SEAnet"] / recall}
        for name, recall in recalls.items()
    ]
    table("The true 10 among the 100 nearest summaries, in 200,000 vibration windows", rows)


def _dcs(bench):
    rows = []
    with bench.scratch() as folder, bench.server(folder) as server:
        for name in ("GunPoint", "Trace", "ACSF1"):
            train, labels, test, truth = data.labelled(bench.data, name)
            tuned_store(bench, server, name)
            replies = server.post(f"{name}/classify/batch", queries=test.tolist(), measure="dcs")["results"]
            stored, agreed = {f"s-{row}": values for row, values in enumerate(train)}, []
            for query, reply in list(zip(test, replies, strict=True))[:: len(test) // 3][:3]:
                [(key, score)] = naive.nearest(stored, query, 1, "dcs", **reply["params"])
                agreed.append((reply["neighbors"][0]["distance"], reply["label"]) == (score, labels[int(key[2:])]))
            accuracy = np.mean([reply["label"] for reply in replies] == truth)
            rows.append({"Set": name, "Accuracy": accuracy, "Equal to the oracle": f"{sum(agreed)} of {len(agreed)}"})
    table("Tuned DCS through HTTP", rows)


def run(bench):
    _million(bench)
    _summaries(bench)
    _dcs(bench)
