"""Bad input gets the contract's error, with the item and the cause in it, and changes nothing."""

import json
import socket

import numpy as np
import pytest

from app import limits
from app.config import Config
from tests.service import error_of, npy, running

HUGE = "1" + "0" * 30


def one(fields):
    return f'{{"series": [{{"values": [1, 2, 3]}}, {{{fields}}}]}}'


def query(fields):
    return f'{{"values": [1, 2, 3], {fields}}}'


BAD = [
    ("PUT new", '{"lenght": 3}', 422, "unknown_field", "lenght"),
    ("PUT new", '{"length": 0}', 422, "invalid_request", "length"),
    ("PUT new", '{"length": "3"}', 422, "invalid_request", "length"),
    ("PUT new", '{"normalize": "minmax"}', 422, "invalid_request", "'zscore' or 'none'"),
    ("PUT new", '{"channels": 3, "channel_names": ["x"]}', 422, "bad_channel_names", "channel_names"),
    ("PUT new", '{"channel_names": ["x", "x"]}', 422, "bad_channel_names", "once"),
    ("PUT new", "[]", 422, "invalid_request", "object"),
    ("PUT new?length=3", "", 422, "unknown_field", "'length'"),
    ("PUT a%20b", "", 422, "invalid_request", "name"),
    ("PUT a%00", "", 422, "invalid_request", "name"),
    ("PUT new%0A", "", 422, "invalid_request", "name"),
    ("PUT " + "x" * 129, "", 422, "invalid_request", "name"),
    ("POST a%20b/query", '{"values": [1]}', 422, "invalid_request", "name"),
    ("GET new", "", 404, "collection_not_found", "'new'"),
    ("POST new/series", one('"values": [1, 2, 3]'), 404, "collection_not_found", "'new'"),
    *[(f"POST new/{path}", "", 404, "collection_not_found", "'new'") for path in ("index", "tune", "clusterings")],
    ("POST new/query", '{"values": [1]}', 404, "collection_not_found", "'new'"),
    ("GET c/query", "", 405, "method_not_allowed", "/docs"),
    ("POST c/nothing", "", 404, "not_found", "/docs"),
    ("POST c/series", "", 422, "invalid_request", "series"),
    ("POST c/series", '{"series": [', 422, "bad_json", "line 1"),
    ("POST c/series", b'{"series": "\xff"}', 422, "bad_json", "line 1"),
    ("POST c/series", '{"series": []}', 422, "invalid_request", "series"),
    *[
        ("POST c/series", one(f'"values": [1, {text}, 3]'), 422, "invalid_request", "series[1].values[1]")
        for text in ("NaN", '"NaN"', "1e999", "-Infinity", "true", '"2"', "[2]", "{}", "1" + "0" * 400)
    ],
    ("POST c/series", one('"values": [[1, 2, 3], [1, true, 3]]'), 422, "invalid_request", "series[1].values[1][1]"),
    ("POST c/series", one('"values": [[[1, 2, 3]]]'), 422, "invalid_request", "series[1].values[0][0]"),
    ("POST c/series", one('"values": 3'), 422, "invalid_request", "series[1].values"),
    ("POST c/series", one('"values": [1, null, 3]'), 422, "missing_value", "series[1]"),
    ("POST c/series", one('"values": [[]]'), 422, "empty_series", "series[1]"),
    ("POST c/series", one('"values": [[1, 2, 3], [1]]'), 422, "ragged_channels", "series[1]"),
    ("POST c/series", one('"values": [[1, 2, 3], [1, 2, 3]]'), 422, "channels_mismatch", "series[1] has 2"),
    ("POST c/series", one('"id": "x"'), 422, "invalid_request", "series[1].values"),
    *[
        ("POST c/series", one(f'"values": [1, 2, 3], {fields}'), 422, code, words)
        for fields, code, words in [
            ('"lable": "A"', "unknown_field", "series[1].lable"),
            ('"list[": 1', "unknown_field", "series[1].list["),
            ('"label": 1', "invalid_request", "series[1].label"),
            ('"id": ""', "invalid_request", "series[1].id"),
            (f'"id": "{"x" * 1025}"', "invalid_request", "1024"),
            ('"id": "\\ud800"', "bad_json", "line 1"),
            ('"metadata": [1]', "invalid_request", "series[1].metadata"),
            ('"metadata": {"k": NaN}', "bad_metadata", "series[1]"),
            ('"metadata": {"k": [1e999]}', "bad_metadata", "series[1]"),
            (f'"metadata": {{"k": 1{"0" * 400}}}', "bad_metadata", "series[1]"),
            (f'"metadata": {{"k": "{"x" * 70_000}"}}', "bad_metadata", "65536"),
            (f'"metadata": {{"k": {"[" * 5000}{"]" * 5000}}}', "bad_json", "recursion"),
        ]
    ],
    ("POST c/series", json.dumps({"series": [{"id": "x", "values": [1, 2, 3]}] * 2}), 422, "duplicate_id", "series[1]"),
    ("PATCH c/series", '{"series": [{"id": "a", "values": [1]}]}', 422, "unknown_field", "series[0].values"),
    ("PATCH c/series", '{"series": [{"id": "a"}, {"id": "a"}]}', 422, "duplicate_id", "'a'"),
    ("PATCH c/series", '{"series": [{"id": "a", "metadata": {"k": NaN}}]}', 422, "bad_metadata", "series[0]"),
    ("GET c/series?limit=0", "", 422, "invalid_request", "limit"),
    ("GET c/series?limt=5", "", 422, "unknown_field", "'limt'"),
    ("GET c/series?cursor=abc", "", 422, "invalid_request", "cursor"),
    ("GET c/series?filter={", "", 422, "bad_filter", "JSON"),
    ("GET c/series?filter=[1]", "", 422, "bad_filter", "object"),
    ("GET c/series/x", "", 404, "series_not_found", "'x'"),
    ("GET c/series/%ff", "", 404, "series_not_found", "'c'"),
    ("GET c/series/a?start=-1", "", 422, "invalid_request", "start"),
    ("GET c/series/a?start=2&stop=1", "", 422, "bad_slice", "stop"),
    ("POST c/delete", "{}", 422, "invalid_request", "ids or filter"),
    ("POST c/delete", '{"filter": {}}', 422, "invalid_request", "filter"),
    ("POST c/delete", '{"ids": ["a"], "filter": {"label": "A"}}', 422, "invalid_request", "ids or filter"),
    ("POST c/delete", '{"ids": "a"}', 422, "invalid_request", "ids"),
    ("POST c/delete", '{"ids": ["a"], "dryrun": true}', 422, "unknown_field", "dryrun"),
    ("POST c/delete?dry_run=true", '{"ids": ["a"]}', 422, "unknown_field", "'dry_run'"),
    ("DELETE c?id=a", "", 422, "unknown_field", "'id'"),
    ("POST c/query", "", 422, "bad_json", "JSON"),
    ("POST c/query", "{}", 422, "invalid_request", "values or id"),
    ("POST c/query", '{"id": "x"}', 404, "series_not_found", "'x'"),
    ("POST c/query", '{"values": [1, NaN, 3]}', 422, "invalid_request", "values[1]"),
    ("POST c/query", '{"values": [1, true, 3], "measure": "dtw"}', 422, "invalid_request", "values[1]"),
    ("POST c/query", '{"filter": {"k": {"$in": [1]}}, "values": [1, 2, false]}', 422, "invalid_request", "values[2]"),
    ("POST c/query/batch", '{"queries": [[1, 2, 3], [false, 2, 3]]}', 422, "invalid_request", "queries[1][0]"),
    ("POST c/query", '{"values": [1, 2]}', 422, "length_mismatch", "2 points"),
    ("POST c/query?k=1", '{"values": [1, 2, 3]}', 422, "unknown_field", "URL"),
    *[
        (f"POST c/{verb}", query(fields), status, code, words)
        for verb in ("query", "classify")
        for fields, status, code, words in [
            ('"id": "a"', 422, "invalid_request", "values or id"),
            ('"k": 0', 422, "invalid_request", "k: "),
            ('"k": 1.5', 422, "invalid_request", "k: "),
            (f'"k": {HUGE}', 422, "invalid_request", "10000"),
            ('"recall": 95', 422, "invalid_request", "recall"),
            ('"recall": 0.9, "budget": 5', 422, "recall_and_budget", "not both"),
            ('"max_distance": NaN', 422, "invalid_request", "max_distance"),
            ('"measure": "dtw", "max_distance": 1', 422, "max_distance_needs_params", "radius"),
            ('"measure": "auto", "max_distance": 1', 422, "max_distance_needs_params", "tuning"),
            ('"filter": {"label": {"$like": "A"}}', 422, "bad_filter", "$like"),
        ]
    ],
    *[
        (f"POST c/{path}", f"{{{others}{fields}}}", status, code, words)
        for path, others in [
            ("query", '"id": "a", '),
            ("classify/batch", '"queries": [[1, 2, 3]], '),
            ("distances", '"ids": ["a", "b"], '),
            ("evaluations", ""),
            ("clusterings", ""),
        ]
        for fields, status, code, words in [
            ('"measure": "lcss"', 422, "invalid_request", "'dtw'"),
            ('"measure": "learned"', 409, "not_tuned", "auto"),
            ('"measure": "auto", "params": {"radius": 1}', 422, "bad_params", "name a measure"),
            ('"measure": "euclidean", "params": {"radius": 1}', 422, "bad_params", "'radius'"),
            ('"measure": "dtw", "params": {"window": 1}', 422, "bad_params", "radius"),
            ('"measure": "dtw", "params": {"radius": 0.1}', 422, "bad_params", "integer"),
            ('"measure": "dtw", "params": {"radius": -1}', 422, "bad_params", "'radius'"),
            (f'"measure": "dtw", "params": {{"radius": {HUGE}}}', 422, "bad_params", "'radius'"),
            (f'"measure": "dcs", "params": {{"delta": {HUGE}}}', 422, "bad_params", "'delta'"),
            ('"measure": "dcs", "params": {"match": "loose"}', 422, "bad_params", "'strict'"),
            ('"measure": "adtw", "params": {"penalty": NaN}', 422, "bad_params", "'penalty'"),
            ('"measure": "msm", "params": {"cost": 1e300}', 422, "bad_params", "'cost'"),
        ]
    ],
    ("POST c/query/batch", '{"queries": []}', 422, "invalid_request", "queries"),
    ("POST c/query/batch", '{"queries": [1, 2, 3]}', 422, "invalid_request", "queries[0]"),
    ("POST c/query/batch", '{"queries": [[1, 2, 3], [1]]}', 422, "length_mismatch", "queries[1]"),
    ("POST c/query/batch", json.dumps({"queries": [[1, 2, 3]] * 10_001}), 422, "invalid_request", "10000"),
    ("POST c/query/batch", npy(np.ones((10_001, 3))), 422, "batch_too_large", "10000"),
    ("POST c/query/batch", npy(np.ones((2, 3)))[:-5], 422, "bad_file", ".npy"),
    ("POST c/query/batch", npy(np.array([[1, np.inf, 3]])), 422, "value_too_large", "row 0"),
    ("POST c/query/batch?kk=1", npy(np.ones((2, 3))), 422, "unknown_field", "kk"),
    ("POST c/query/batch?k=one", npy(np.ones((2, 3))), 422, "bad_json", "URL"),
    ("POST c/distances", '{"ids": []}', 422, "invalid_request", "ids"),
    ("POST c/distances", '{"ids": ["a", "x"]}', 404, "series_not_found", "'x'"),
    ("POST c/distances", json.dumps({"ids": ["a"] * 1001}), 422, "invalid_request", "1000"),
    ("POST c/imports", "1", 422, "invalid_request", "filename"),
    ("POST c/imports?filename=f.exe", "1", 422, "unknown_format", "f.exe"),
    ("POST c/imports?filename=f.npy&on_conflict=skip", "1", 422, "invalid_request", "on_conflict"),
    ("POST c/imports?filename=f.npy&prefix=p", "1", 422, "unknown_field", "prefix"),
    ("POST c/index", '{"summary": "sax"}', 422, "invalid_request", "'seanet'"),
    ("POST c/index", '{"train_seconds": 0}', 422, "invalid_request", "train_seconds"),
    ("POST c/tune", '{"k": 1}', 422, "unknown_field", "'k'"),
    ("POST empty/index", "", 409, "empty_collection", "Store"),
    ("POST empty/tune", "", 409, "no_labels", "two classes"),
    ("POST empty/evaluations", "", 409, "no_labels", "'empty'"),
    ("POST empty/clusterings", "", 409, "too_few_series", "0 series"),
    ("POST empty/distances", '{"ids": ["a"]}', 404, "series_not_found", "'a'"),
    ("POST c/evaluations", '{"test_collection": "new"}', 404, "collection_not_found", "'new'"),
    ("POST c/evaluations", '{"test_collection": "empty"}', 409, "no_labels", "'empty'"),
    ("POST c/evaluations", '{"test_collection": "longer"}', 422, "length_mismatch", "4 points"),
    ("POST c/evaluations", '{"filter": {"label": "Z"}}', 409, "too_few_series", "filter"),
    ("POST c/clusterings", '{"clusters": 3}', 409, "too_few_series", "needs 3"),
    ("POST c/clusterings", f'{{"clusters": {HUGE}}}', 409, "too_few_series", "2 series"),
    ("POST c/clusterings", '{"measure": "dcs", "params": {"symmetric": false}}', 422, "bad_params", "symmetric"),
    ("GET /v1/jobs/%00", "", 404, "job_not_found", "job"),
    ("POST /v1/jobs/abc/cancel", "", 404, "job_not_found", "'abc'"),
    ("GET /v1/jobs?state=done", "", 422, "invalid_request", "'succeeded'"),
    ("GET /v1/jobs?collection=%00", "", 422, "invalid_request", "collection"),
]


def everything(service):
    return [service.get(path) for path in ("/v1/collections", "/v1/jobs", "c/series")]


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    with running(
        Config(data_dir=tmp_path_factory.mktemp("data"), database_url=None, blob_url=None, api_key=None)
    ) as one:
        one.fill("c", {"a": [1, 2, 3], "b": [3, 1, 2]}, ["A", "B"])
        one.fill("longer", {"a": [1, 2, 3, 4]}, ["A"])
        one.call("PUT", "empty")
        yield one


@pytest.mark.parametrize(
    ("line", "body", "status", "code", "words"), BAD, ids=[f"{n} {row[0][:30]}" for n, row in enumerate(BAD)]
)
def test_refusal(stocked, line, body, status, code, words):
    before = everything(stocked)
    refusal = error_of(stocked.request(*line.split(), content=body), status)
    assert refusal.startswith(f"{code}: ")
    assert words in refusal
    assert len(refusal) < 400
    assert everything(stocked) == before


@pytest.mark.parametrize("path", ["c/series", "c/query", "c/imports?filename=f.npy"])
def test_a_body_that_is_too_large_is_refused_before_it_is_sent(stocked, path):
    with socket.create_connection(("127.0.0.1", stocked.http.base_url.port), 30) as connection:
        head = f"POST /v1/collections/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {1 << 40}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("path", ["c/series", "c/query", "c/imports?filename=f.npy"])
def test_a_body_of_no_stated_size_is_cut_off_at_the_limit(stocked, path, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 1000)
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    assert error_of(stocked.request("POST", path, content=iter([b" " * 600] * 2)), 413).startswith("body_too_large")


def test_work_that_would_explode_is_refused(shared):
    shared.call("PUT", "c")
    shared.upload("c", "s.npy", npy(np.random.default_rng(0).normal(size=(40, 400_000)).astype(np.float32)))
    for path, body in [("query", {"id": "s-0"}), ("distances", {"ids": ["s-0", "s-1"] * 3}), ("clusterings", {})]:
        refused = shared.request("POST", f"c/{path}", body | {"measure": "msm"})
        assert error_of(refused, 422).startswith("too_much_work")
    assert error_of(shared.request("POST", "c/index"), 422).startswith("series_too_long")
