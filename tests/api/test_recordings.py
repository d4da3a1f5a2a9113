"""Recordings: their times, appends and slices, through compaction and restarts."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from app import limits
from app.catalog import parts, planner, validation, writes
from app.catalog.appends import Appends
from app.catalog.census import no_toll
from app.formats import times
from app.formats.batch import Batch, values_of_array
from app.storage import log
from tests.service import error_of, npy, running
from workers import compacting

CLOCKS = [
    {},
    {"timestamps": [1, 2, 5]},
    {"timestamps": [-0.5, 0, 1e-3]},
    {"timestamps": [1700000000000000001, 1700000000000001002, 1700000000000002003]},
    {"timestamps": ["2024-03-01T00:00:00Z", "2024-03-01T00:00:00.250Z", "2024-03-01T00:00:10.000001Z"]},
    {"timestamps": ["2024-03-31T01:30:00+01:00", "2024-03-31T03:00:00+02:00", "2024-03-31 03:30:00.123456789+02:00"]},
    {"timestamps": ["0001-01-01", "1600-02-29", "9999-12-31"]},
    {"start": 0, "interval": 0.25},
    {"start": "2024-01-31", "interval": "P1M"},
    {"start": "2024-03-01T12:00:00+02:00", "interval": 900},
]


def times_in(series):
    return {key: series[key] for key in ("timestamps", "start", "interval") if key in series}


def commits_of(service, name):
    with service.worker() as (_, catalog), catalog.database.reading() as tx:
        return log.commits_after(tx, log.find(tx, name).id, 0)


@pytest.mark.parametrize("lengths", ["equal", "any"])
def test_times_come_back_as_they_were_sent_also_after_compaction(shared, monkeypatch, lengths):
    monkeypatch.setattr(planner, "MOST_COMMITS", 4)
    shared.call("PUT", "c", {"lengths": lengths})
    series = [{"id": f"s{index}", "values": [1, 2, 3], **clock} for index, clock in enumerate(CLOCKS)]
    for some in (series[:1], series[1:2], series[2:3], series[3:4], series[4:]):
        shared.post("c/series", series=some)
    assert [times_in(one) for one in shared.get("c/series")["series"]] == CLOCKS
    shared.run_jobs("compact")
    assert len(commits_of(shared, "c")) == 1
    assert [times_in(one) for one in shared.get("c/series")["series"]] == CLOCKS
    assert [times_in(shared.get(f"c/series/s{index}", start=1, stop=2)) for index in (1, 5, 7, 8, 9)] == [
        {"timestamps": [2]},
        {"timestamps": ["2024-03-31T03:00:00+02:00"]},
        {"start": 0.25, "interval": 0.25},
        {"start": "2024-02-29", "interval": "P1M"},
        {"start": "2024-03-01T12:15:00+02:00", "interval": 900},
    ]


def test_bad_times_are_refused_by_name(shared):
    shared.call("PUT", "c")
    for clock, cause in [
        ({"timestamps": [1, 2]}, "3 points and 2 timestamps"),
        ({"timestamps": []}, "3 points and 0 timestamps"),
        ({"timestamps": [1, 3, 3]}, "timestamp 2 is not"),
        ({"timestamps": [1, "2024-01-01", 3]}, "mix numbers and text"),
        ({"timestamps": [1, None, 3]}, "timestamps[1]: "),
        ({"timestamps": ["2024-01-01", "2024-02-30", "2024-03-01"]}, "'2024-02-30' is not ISO 8601"),
        ({"timestamps": ["2024-01-01T00:00Z", "2024-01-02T00:00", "2024-01-03T00:00Z"]}, "time zone"),
        ({"start": 0}, "both start and interval"),
        ({"start": 0, "interval": 1, "timestamps": [1, 2, 3]}, "either timestamps"),
        ({"start": 0, "interval": 0}, "positive"),
        ({"start": 0, "interval": "PT1S"}, "do not give times"),
        ({"start": "soon", "interval": 1}, "'soon'"),
        ({"start": "2024-01-01", "interval": "P1M2D"}, "'P1M2D'"),
        ({"start": "2024-01-01", "interval": -1}, "positive"),
        ({"start": "2024-01-01", "interval": 1e300}, "year 10000"),
        ({"start": "9999-01-01", "interval": "P1Y"}, "year 10000"),
    ]:
        body = {"series": [{"values": [1, 2, 3], "timestamps": [7, 8, 9]}, {"values": [1, 2, 3], **clock}]}
        message = error_of(shared.request("POST", "c/series", body), 422)
        assert "series[1]" in message and cause in message
    assert shared.get("c")["count"] == 0


@pytest.mark.parametrize(
    ("column", "shown"),
    [
        (pa.array([0, 1500], pa.timestamp("ms", "Europe/Paris")), ["1970-01-01T00:00:00Z", "1970-01-01T00:00:01.500Z"]),
        (pa.array([0, 10**9], pa.timestamp("ns")), ["1970-01-01T00:00:00", "1970-01-01T00:00:01"]),
        (pa.array([1, 2001], pa.timestamp("ns")), ["1970-01-01T00:00:00.000000001", "1970-01-01T00:00:00.000002001"]),
        (pa.array([0, 1], pa.date32()), ["1970-01-01", "1970-01-02"]),
        (pa.array([3, 4], pa.uint8()), [3, 4]),
    ],
)
def test_typed_columns_become_timestamps(column, shown):
    both = times.stamped(pa.concat_arrays([column, column]), np.array([0, 2, 4]), str)
    assert times.clock_at(both, 1).shown() == shown


def test_recordings_set_off_no_training_and_are_not_compared_whole(shared):
    assert "leave length out" in error_of(shared.request("PUT", "r", {"lengths": "any", "length": 4}), 422)
    series = {f"s{index}": [index, None, *range(index % 5)] for index in range(planner.INDEX_FROM)}
    shared.fill("r", series, ["a", "b"] * (len(series) // 2), lengths="any")
    shown = shared.get("r")
    assert (shown["length"], shown["channels"], shown["active_jobs"]) == (None, 1, [])
    for path, body in [
        ("query", {"values": [1, 2]}),
        ("query", {"id": "s1", "measure": "dtw"}),
        ("query/batch", {"queries": [[1, 2]]}),
        ("classify", {"values": [1, 2]}),
        ("distances", {"ids": ["s1", "s2"]}),
        *((path, {}) for path in ("index", "tune", "evaluations", "clusterings")),
    ]:
        assert "/subsequences" in error_of(shared.request("POST", f"r/{path}", body), 409)


def test_an_append_lands_once_and_only_at_the_end(service, monkeypatch):
    service.fill("r", {"a": [1, 2]}, lengths="any")

    def append(at, values, key=None, **more):
        body = {"id": "a", "at": at, "values": values, **more}
        return service.request("POST", "r/append", body, headers={"Idempotency-Key": key} if key else {})

    assert append(2, [3], "k").json() == append(2, [3], "k").json() == {"id": "a", "length": 3}
    error_of(append(2, [4], "k"), 409)
    for at in (2, 4):
        assert "has 3 points" in error_of(append(at, [4]), 409)
    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(lambda _: append(3, [None]).status_code, range(4))) == [200, 409, 409, 409]
    assert "series_not_found" in error_of(append(0, [1], id="b"), 404)
    assert "empty_series" in error_of(append(4, []), 422)
    assert "channels_mismatch" in error_of(append(4, [[1], [2]]), 422)
    assert "the recording has no timestamps" in error_of(append(4, [1], timestamps=[9]), 422)
    monkeypatch.setattr(limits, "RECORDING", 5)
    assert "series_too_long" in error_of(append(4, [1, 2]), 422)
    assert service.get("r/series/a")["values"] == [1, 2, 3, None]

    service.post("r/series", series=[{"id": "a", "values": [1], "timestamps": ["2024-01-01T00:00:00Z"]}])
    assert "has no timestamps" in error_of(append(1, [2]), 422)
    assert "without a time zone" in error_of(append(1, [2], timestamps=["2024-01-02T00:00:00"]), 422)
    assert "not after" in error_of(append(1, [2], timestamps=["2024-01-01T01:00:00+01:00"]), 422)
    service.fill("whole", {"a": [1, 2]})
    assert "not_recordings" in error_of(
        service.request("POST", "whole/append", {"id": "a", "at": 2, "values": [3]}), 409
    )


def test_a_reply_holds_only_so_many_points(shared, monkeypatch):
    monkeypatch.setattr(limits, "SHOWN_POINTS", 4)
    shared.fill("r", {"a": range(9)}, lengths="any")
    assert "start and stop" in error_of(shared.request("GET", "r/series/a"), 422)
    assert shared.get("r/series/a", start=5)["values"] == [5, 6, 7, 8]
    assert shared.get("r/series/a", start=50)["values"] == []
    assert [(one["values"], one["length"]) for one in shared.get("r/series")["series"]] == [(None, 9)]


def test_random_writes_survive_compaction_and_restarts(config, monkeypatch):
    monkeypatch.setattr(planner, "MOST_COMMITS", 8)
    monkeypatch.setattr(compacting, "_PART_POINTS", 40)
    rng, model = np.random.default_rng(0), {}
    base = rng.normal(size=(2, 100_000))

    def points(name, first):
        count = int(rng.integers(1, 30))
        stamps = [f"{2000 + at}-01-01" + "T00:00:00" * (first % 2) for at in range(first, first + count)]
        return {"values": rng.normal(size=(2, count)).tolist()} | ({"timestamps": stamps} if name in "ab" else {})

    def check(service):
        assert service.get("r")["count"] == len(model) + 1
        for name, held in model.items():
            start, stop = sorted(rng.integers(0, len(held["values"][0]) + 3, 2).tolist())
            for span, asked in ((slice(None), {}), (slice(start, stop), {"start": start, "stop": stop})):
                shown = service.get(f"r/series/{name}", **asked)
                assert shown["values"] == [channel[span] for channel in held["values"]]
                assert shown.get("timestamps", []) == held.get("timestamps", [])[span]

    with running(config) as service:
        service.call("PUT", "r", {"lengths": "any"})
        model = {name: points(name, 0) for name in "ac"}
        series = [{"id": name, **held} for name, held in model.items()]
        service.post("r/series", series=[{"id": "long", "values": base.tolist()}, *series])
        first = commits_of(service, "r")[0]
        for step in range(90):
            name, dice = "abcd"[rng.integers(4)], rng.random() if step > 30 else 1
            if name not in model or dice < 0.1:
                model[name] = points(name, 0)
                service.post("r/series", series=[{"id": name, **model[name]}])
            elif dice < 0.15:
                service.post("r/delete", ids=[name])
                del model[name]
            else:
                held = model[name]
                more = points(name, at := len(held["values"][0]))
                service.post("r/append", id=name, at=at, **more)
                held["values"] = np.hstack([held["values"], more["values"]]).tolist()
                held.get("timestamps", []).extend(more.get("timestamps", []))
            service.post("r/append", id="long", at=base.shape[1] + step, values=[[step], [-step]])
            if step % 15 == 14:
                service.run_jobs()
                check(service)
        assert commits_of(service, "r")[0] == first and len(commits_of(service, "r")) < 8
    with running(config) as service:
        check(service)
        assert service.get("r/series/long", start=base.shape[1] - 1)["values"][0] == [base[0, -1], *range(90)]


def test_one_commit_can_begin_and_grow_recordings(shared):
    shared.fill("r", {"old": [1, 2]}, lengths="any")

    def batch(ids, values):
        return Batch(values_of_array(np.array(values, np.float32), str), parts.strings(ids))

    with shared.worker() as (_, catalog):
        appends = Appends(seen := catalog.current("r"))
        appends.begin(first := batch(["new"], [[7]]))
        staged = [parts.upsert(first), appends.part(seen.settings, batch(["new", "old", "new"], [[8], [3], [9]]))]
        blobs = [catalog.store(part) for part in staged]
        with catalog.changing(seen) as change:
            assert appends.still_fit(change.collection)
            effect = writes.Effect(no_toll(change.collection), writes.label_counts(None, 1))
            writes.commit(change, writes.Staged(None, blobs), effect)
        assert not appends.still_fit(catalog.current("r"))
        assert seen.columns.lengths(np.array([0])).tolist() == [2]
        assert catalog.current("r").columns.batch_of(np.array([1, 0]), 1).values.points.tolist() == [7, 8, 9, 1, 2, 3]


def test_the_room_of_a_deleted_recording_is_won_back(shared):
    shared.fill("r", {"short": [1, 2]}, lengths="any")
    shared.upload("r", "long.npy", npy(np.zeros((1, 5_000_000), np.float32)))
    shared.post("r/append", id="short", at=2, values=[3])
    shared.post("r/delete", ids=["long-0"])
    shared.run_jobs()
    assert sum(commit.size for commit in commits_of(shared, "r")) < 10_000
    assert shared.get("r/series/short")["values"] == [1, 2, 3]


def test_the_first_time_out_of_order_is_the_one_that_a_plain_search_finds():
    rng = np.random.default_rng(0)
    for _ in range(500):
        counts = rng.integers(0, 6, 3)
        ticks = np.arange(counts.sum()) % 9.0
        ticks[rng.random(len(ticks)) < 0.1] = rng.choice([np.nan, np.inf, -np.inf, 1])
        faults = [
            (index, at)
            for index, own in enumerate(np.split(ticks, np.cumsum(counts)[:-1]))
            for at in range(len(own))
            if not np.isfinite(own[at]) or (at and not own[at] > own[at - 1])
        ]
        ticks.flags.writeable = False
        assert validation._first_disorder(ticks, counts) == [*faults, (-1, 0)][0]
