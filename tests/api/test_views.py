"""Outlines, and files that are read without being stored."""

import gzip

import numpy as np
import pytest

from app import limits
from app.api.replies import Outlines, Parsed
from app.catalog import outlines
from tests.service import error_of, npy


def test_an_outline_has_each_buckets_extremes(shared, monkeypatch):
    monkeypatch.setattr(outlines, "_CHUNK", 100)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3, 1000))
    points[rng.random(points.shape) < 0.1] = points[:, 300:420] = np.nan
    lists = np.where(np.isnan(points), None, points)
    shared.call("PUT", "c", {"lengths": "any"})
    shared.post("c/series", series=[{"id": "..", "values": lists[:, :700].tolist(), "start": 5, "interval": 2}])
    for start, stop in [(700, 930), (930, 1000)]:
        shared.post("c/append", id="..", at=start, values=lists[:, start:stop].tolist())
    for _ in range(40):
        start, stop = sorted(rng.integers(0, 1100, 2).tolist())
        asked = {"start": start, "stop": stop, "buckets": int(rng.choice([1, 7, 50, 2000])), "times": True}
        reply = shared.request("POST", "c/outlines", {"ids": [".."], "channels": 2, **asked})
        [found] = Outlines.model_validate_json(reply.content, strict=True, extra="forbid").series
        firsts = range(start, min(stop, 1000), found.step)
        assert len(firsts) <= asked["buckets"]
        assert found.step == 1 or (found.step - 1) * asked["buckets"] < min(stop, 1000) - start
        buckets = [[set(channel[at : min(at + found.step, stop)]) - {None} for at in firsts] for channel in lists[:2]]
        assert found.low == [[min(one, default=None) for one in channel] for channel in buckets]
        assert found.high == [[max(one, default=None) for one in channel] for channel in buckets]
        assert (found.length, found.times) == (1000, [5 + 2 * at for at in firsts])


def test_pages_of_outlines_are_those_of_series_and_short_if_the_series_are_long(shared, monkeypatch):
    shared.fill("c", {f"s{row}": [row, 0, 9] for row in range(9)}, list("aab") * 3)

    def pages(**asked):
        found, cursor = [], None
        while cursor or not found:
            page = shared.post("c/outlines", cursor=cursor, **asked)
            found, cursor = [*found, [one["id"] for one in page["series"]]], page["next_cursor"]
        return found

    assert pages(limit=4, filter={"label": "a"}) == [["s0", "s1", "s3", "s4"], ["s6", "s7"]]
    assert pages(filter={"label": "z"}) == [[]]
    monkeypatch.setattr(outlines, "_PAGE_VALUES", 14)
    assert list(map(len, pages())) == [5, 4]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"ids": ["t"]}, 404, "series_not_found"),
        ({"ids": ["s"], "filter": {"label": "a"}}, 422, "either ids"),
        ({"start": 2, "stop": 1}, 422, "start is past stop"),
        ({"ids": ["s"] * 1000, "buckets": 2000}, 422, "too_much_work"),
        ({"ids": ["s"] * 6, "buckets": 2000, "times": True}, 422, "too_much_work"),
    ],
)
def test_refused_outlines(shared, body, status, message):
    shared.fill("c", {"s": np.arange(2000)})
    assert message in error_of(shared.request("POST", "c/outlines", body), status)


def parse(service, filename, content, **options):
    return service.request("POST", "c/parse", params={"filename": filename, **options}, content=content)


def test_a_parsed_file_is_aligned_with_the_collection_and_not_stored(shared):
    shared.call("PUT", "c", {"channel_names": ["x", "y"]})
    reply = parse(shared, "new.csv", "id,label,time,y,x\n007,up,0,1,2\n007,up,1,,4\n007,up,2,5,6\n")
    Parsed.model_validate_json(reply.content, strict=True, extra="forbid")
    series = [{"id": "007", "label": "up", "place": "series '007'", "values": [[2, 4, 6], [1, None, 5]]}]
    assert reply.json() == {"series": series, "truncated": False}
    assert (shared.get("c")["count"], shared.get("/v1/jobs", collection="c", state="queued")["jobs"]) == (0, [])


def test_limits_and_faults_of_a_parsed_file(shared, monkeypatch):
    shared.call("PUT", "c")
    many = parse(shared, "a.npy", npy(np.ones((limits.BATCH + 1, 4), np.float32))).json()
    assert (len(many["series"]), many["truncated"]) == (limits.BATCH, True)
    assert error_of(parse(shared, "a.npy", npy(np.array([[1, np.inf]]))), 422).startswith("value_too_large")
    assert error_of(parse(shared, "a.pdf", b"%PDF"), 422).startswith("unknown_format")
    assert error_of(parse(shared, "a.csv", b""), 422).startswith("empty_file")
    assert error_of(parse(shared, "a.csv", b"1", layot="rows"), 422).startswith("unknown_field")
    monkeypatch.setattr(limits, "PARSED_VALUES", 10)
    assert parse(shared, "a.npy", npy(np.ones((3, 4)))).json()["truncated"]
    assert error_of(parse(shared, "a.npy", npy(np.ones((1, 11)))), 422).startswith("series_too_long")
    monkeypatch.setattr(limits, "PARSED_UNPACKED", 1000)
    assert error_of(parse(shared, "a.jsonl.gz", gzip.compress(b"[1, 2]\n" * 200)), 422).startswith("file_too_large")
    monkeypatch.setattr(limits, "PARSED_BYTES", 100)
    assert error_of(parse(shared, "a.npy", bytes(101)), 413).startswith("body_too_large")
