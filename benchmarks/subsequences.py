"""/subsequences through HTTP against peers in their own process, one thread each; and a recording at the limit."""

import math
from pathlib import Path

import numpy as np

from app import limits
from benchmarks import data
from benchmarks.harness import as_json, table
from benchmarks.timing import best_of, each, timed

K, QUERIES = 10, 3
LENGTHS = (64, 256, 2048)
# The points that DTW searches, for each length. The peers would need hours for all of them.
WARPED = {"ecg": (2_000_000, 1_000_000, 50_000), "vibration": (1_000_000, 60_000, 4096)}
EVERY = 16  # stumpy gets one recording in so many, as its time grows with the query's length too
DTW_PEERS = ("ucrdtw", "wildboar", "dtaidistance")


def _store(server, folder, name, recordings):
    np.save(path := folder / f"{name}.npy", recordings)
    server.call("PUT", name, {"lengths": "any"})
    server.import_file(name, path, id_prefix="")
    return path


def _queries(folder, held_out, length):
    """From the start of evenly spread recordings' held-out ends."""
    queries = held_out[np.linspace(0, len(held_out) - 1, QUERIES).astype(int)]
    queries = np.array([query[index * 400 :][:length] for index, query in enumerate(queries)], float)
    np.save(path := folder / "queries.npy", queries)
    return queries, path


def _search(server, name, queries, **options):
    with server.poster(f"{name}/subsequences") as post:
        runs = [best_of(lambda query=query: post(as_json(values=query, **options)), seconds=1.0) for query in queries]
    found = [[(one["distance"], int(one["id"]), one["offset"]) for one in reply["matches"]] for _, reply in runs]
    return np.mean([took for took, _ in runs]), found


def _same(ours, theirs):
    ours, theirs = np.array(ours), np.array(theirs)
    return np.array_equal(ours[..., 1:], theirs[..., 1:]) and np.allclose(ours[..., 0], theirs[..., 0], rtol=1e-4)


def _split(bench, name):
    recordings = np.array(data.recordings(bench.data, name))
    return np.split(recordings, [recordings.shape[1] * 19 // 20], axis=1)


def euclidean(bench, server, folder, name):
    stored, held_out = _split(bench, name)
    path = _store(server, folder, name, stored := stored[::EVERY])
    for length in LENGTHS:
        queries, asked = _queries(folder, held_out, length)
        took, found = _search(server, name, queries, k=K)
        plain, ready = bench.peer("subsequences.stumpy_match", stored=path, queries=asked, k=K)
        yield {
            "Data": name,
            "Points": f"{stored.size:,}",
            "Query": length,
            "Wavekin": took * 1e3,
            "stumpy.match": plain[0] * 1e3,
            "Ratio": plain[0] / took,
            "With statistics given": ready[0] * 1e3,
            "Ratio to that": ready[0] / took,
            "Same matches": _same(found, plain[1]),
        }


def warped(bench, server, folder, name):
    stored, held_out = _split(bench, name)
    for length, points in zip(LENGTHS, WARPED[name], strict=True):
        collection, radius = f"{name}-{length}", math.ceil(length / 20)
        path = _store(server, folder, collection, stored.ravel()[None, :points])
        queries, asked = _queries(folder, held_out[: -(-points // stored.shape[1])], length)
        took, found = _search(server, collection, queries, k=1, measure="dtw")
        peers = {
            peer: bench.peer(f"subsequences.{peer}", stored=path, queries=asked, radius=radius) for peer in DTW_PEERS
        }
        yield {
            "Data": name,
            "Points": f"{points:,}",
            "Query": length,
            "Wavekin": took * 1e3,
            **{peer: run and run[0] * 1e3 for peer, run in peers.items()},
            "Ratio to the fastest": min(run[0] for run in peers.values() if run) / took,
            "Same match": all(_same(found, run[1]) for run in peers.values() if run),
            f"Wavekin, k {K}": _search(server, collection, queries, k=K, measure="dtw")[0] * 1e3,
        }


def whole(bench, server, folder, name):
    stored, held_out = _split(bench, name)
    _store(server, folder, collection := f"{name}-whole", stored)
    row = {"Data": name, "Points": f"{stored.size:,}"}
    for measure, length in (*(("euclidean", length) for length in LENGTHS), ("dtw", 64), ("dtw", 256)):
        queries = _queries(folder, held_out, length)[0]
        row[f"{measure} {length}"] = _search(server, collection, queries, k=K, measure=measure)[0] * 1e3
    yield row


def longest(server, folder, appends=1000, points=100):
    rng = np.random.default_rng(0)
    length = limits.RECORDING - (appends + 1) * points
    walk = rng.standard_normal((1, length), np.float32).cumsum(axis=1)
    yield {"Step": "Import, ms", "Figure": timed(lambda: _store(server, folder, "walk", walk))[0] * 1e3}
    before, ends = server.memory(), iter(range(length, limits.RECORDING, points))
    with server.poster("walk/append") as post:
        post(as_json(id="0", at=next(ends), values=walk[0, :points]))
        took = timed(lambda: [post(as_json(id="0", at=at, values=walk[0, :points])) for at in ends])[0]
    yield {"Step": f"Append {points} points, ms", "Figure": took / appends * 1e3}
    server.settle("walk")
    took = each(lambda start: server.get("walk/series/0", start=start, stop=start + 1000), range(0, length, 10**6))[0]
    yield {"Step": "Read 1,000 points, ms", "Figure": took * 1e3}
    for measure, size in (("euclidean", 256), ("euclidean", 100_000), ("dtw", 256)):
        took = _search(server, "walk", rng.normal(size=(QUERIES, size)).cumsum(axis=1), measure=measure)[0]
        yield {"Step": f"{measure}, query of {size:,}, ms", "Figure": took * 1e3}
    yield {"Step": "Growth of the server's unmapped memory, MB", "Figure": (server.memory() - before) / 1e6}


def run(bench):
    with bench.scratch() as scratch, bench.server((folder := Path(scratch)) / "store", threads=1) as server:
        for title, compare in (
            (f"Euclidean, best {K}, ms a query", euclidean),
            ("DTW, best 1, ms a query", warped),
            (f"All recordings, best {K}, ms a query", whole),
        ):
            names = [name for name in WARPED if bench.chosen([name, f"{name}-{compare.__name__}"])]
            table(title, [row for name in names for row in compare(bench, server, folder, name)])
        if bench.chosen(["walk"]):
            table(f"A random walk of {limits.RECORDING:,} points", list(longest(server, folder)))
