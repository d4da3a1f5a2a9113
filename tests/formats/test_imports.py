"""Imports and exports through the API and the command line."""

import csv
import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from app.catalog.settings import Settings
from app.formats import source
from tests.service import error_of, npy


def imported(service, name, filename, content, **options):
    job = service.upload(name, filename, content, **options)
    assert job["state"] == "succeeded", job["error"]
    return job["result"]


def refused(service, name, filename, content, **options):
    job = service.upload(name, filename, content, **options)
    assert job["state"] == "failed"
    return "{code}: {message}".format(**job["error"])


def series_of(service, name):
    return service.get(f"{name}/series", limit=10_000)["series"]


def settings_of(service, name):
    return {field: value for field, value in service.get(name).items() if field in Settings.model_fields}


def exported(service, name, **params):
    reply = service.request("GET", f"{name}/export", params=params)
    assert reply.status_code == 200, reply.text
    return reply.content


def test_a_missing_collection_is_created_to_fit_the_file(shared):
    def fit(name, filename, content, **options):
        result = imported(shared, name, filename, content, **options)
        assert settings_of(shared, name).items() <= result.items()
        return [result[field] for field in ("length", "lengths", "missing", "channels", "channel_names")]

    assert fit("a", "X.tsv", "1\t0.5\t1\n2\t1.5\t2\n") == [2, "equal", "reject", 1, None]
    assert [(one["id"], one["label"]) for one in series_of(shared, "a")] == [("X-0", "1"), ("X-1", "2")]
    assert fit("b", "f.ts", "@data\n1,2\n1,?,3\n1,2,3,4,5\n") == [3, "resample", "interpolate", 1, None]
    assert fit("c", "f.csv", "id,t,x,y\na,0,1,2\na,1,3,4\nb,0,1,2\nb,1,3,5\n") == [2, "equal", "reject", 2, ["x", "y"]]
    assert fit("d", "f.csv", "time,x,y\n0,1,2\n1,3,4\n") == [None, "any", "reject", 2, ["x", "y"]]
    assert fit("e", "f.npy", npy(np.arange(6000.0))) == [None, "any", "reject", 1, None]
    assert fit("f", "f.npy", npy(np.arange(6000.0)), length=64) == [64, "resample", "reject", 1, None]
    assert fit("g", "f.csv", "t0,t1,t2\n1,2,\n", lengths="equal") == [3, "equal", "interpolate", 1, None]
    assert "settings_conflict" in refused(shared, "a", "f.npy", npy(np.ones((2, 2))), normalize="none")


def test_a_failed_import_leaves_nothing(service, monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 20)
    text = "id,t0,t1\n" + "".join(f"s{at},{at},1\n" for at in range(20))
    assert "line 22 has the id 's3', as line 5 does" in refused(service, "c", "f.csv", text + "s3,1,1\n")
    assert "value_too_large: line 22" in refused(service, "c", "f.csv", text + "z,1e200,-1e200\n")
    assert "missing_value: line 22" in refused(service, "c", "f.csv", text + "z,,\n")
    assert service.request("GET", "c").status_code == 404
    service.fill("c", {"a": [1, 2]})
    assert "length_mismatch: line 2 has 3" in refused(service, "c", "f.csv", "t0,t1,t2\n1,2,3\n")
    assert service.get("c")["count"] == 1


def test_bad_options_are_refused_before_the_job(shared):
    def error(**params):
        return error_of(shared.request("POST", "c/imports", params=params, content=b"1"), 422)

    assert error(filename="f.docx").startswith("unknown_format")
    assert "encoding" in error(filename="f.csv", encoding="rot13")
    assert "delimiter" in error(filename="f.csv", delimiter="ab")
    assert "lable_column" in error(filename="f.csv", lable_column="1")


def test_conflicts(shared):
    text = "id,t,value,label\na,0,1,x\na,1,,x\na,2,3,x\nb,0,3,y\nb,1,4,y\n"
    assert imported(shared, "c", "f.csv", text)["created"] == 2
    assert imported(shared, "c", "f.csv", text)["unchanged"] == 2
    for changed in (text.replace("4", "5"), text.replace(",y", ",z"), text.replace("b,1", "b,7")):
        assert "series 'b' would overwrite" in refused(shared, "c", "f.csv", changed)
    result = imported(shared, "c", "f.csv", text.replace("4", "5"), on_conflict="replace")
    assert (result["replaced"], result["unchanged"], shared.get("c/series/b")["values"]) == (1, 1, [3, 5])
    imported(shared, "c", "f.csv", text, id_prefix="new-")
    assert [one["id"] for one in series_of(shared, "c")] == ["a", "b", "new-a", "new-b"]
    assert refused(shared, "c", "f.csv", text, on_conflict="append").startswith("not_recordings")


def test_a_recording_grows_from_files_whose_columns_are_aligned_by_name(service):
    imported(service, "c", "mon.csv", "time,x,y\n2024-01-01 00:00,1,2\n2024-01-01 00:01,3,4\n", id="pump")
    later = "Y,Time,X\n6,2024-01-02 00:00,5\n"
    assert imported(service, "c", "tue.csv", later, id="pump", on_conflict="append")["appended"] == 1
    assert "not after the recording's end" in refused(service, "c", "tue.csv", later, id="pump", on_conflict="append")
    assert "channels_mismatch" in refused(service, "c", "f.csv", "time,x,z\n2024-01-03,1,2\n")
    stored = service.get("c/series/pump")
    assert stored["values"] == [[1, 3, 5], [2, 4, 6]]
    assert stored["timestamps"] == ["2024-01-01T00:00:00", "2024-01-01T00:01:00", "2024-01-02T00:00:00"]


TEXTS = [
    "007",
    "=1+1",
    "-1",
    "@a",
    "'",
    "'007",
    "'tis",
    " a ",
    "a\r\nb",
    'a,"b"',
    "1e5",
    "MARCH1",
    "NA",
    "Total",
    "é€",
    "12",
    "\x00",
]


def _values(random, *shape):
    return (random.normal(size=shape) * 10.0 ** random.integers(-30, 30)).tolist()


def _collections(random):
    named = [{"id": text, "label": text, "metadata": {text: text, "n": [1.0, None]}} for text in TEXTS] + [
        {"id": "bare"}
    ]
    yield {"normalize": "none", "group_by": "n"}, [one | {"values": _values(random, 3)} for one in named]
    yield (
        {"lengths": "resample", "missing": "interpolate", "channel_names": ["label", "=time"]},
        [one | {"values": [[*row, None] for row in _values(random, 2, at + 1)]} for at, one in enumerate(named)],
    )
    clocks = [
        {"timestamps": ["2024-01-01T00:00:00", "2024-01-01T00:00:01.500"]},
        {"timestamps": ["2024-01-01T00:00:00Z", "2024-01-01T00:00:01Z"]},
        {"timestamps": [0.5, 2.5]},
        {"timestamps": ["2024-01-01T01:00:00+01:00", "2024-01-01T00:00:00.123456789Z"]},
        {"timestamps": [2**60, 2**60 + 1001]},
        {"start": "2024-01-31", "interval": "P1M"},
        {"start": -1.5, "interval": 2},
        {},
    ]
    for some in [*([clock, {}] for clock in clocks[:3]), clocks[:1], clocks]:
        yield {"lengths": "any"}, [{"id": f"s{at}", "values": [None, at]} | clock for at, clock in enumerate(some)]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_an_export_imports_back_unchanged(shared, kind):
    for number, (settings, series) in enumerate(_collections(np.random.default_rng(0))):
        shared.call("PUT", name := f"c{number}", settings)
        shared.post(f"{name}/series", series=series)
        if settings.get("lengths") == "any" and series[-1].keys() == {"id", "values"}:
            shared.post(f"{name}/append", id=series[-1]["id"], at=2, values=[0.1, None])
        imported(shared, copy := f"copy{number}", f"f.{kind}", content := exported(shared, name, format=kind))
        assert series_of(shared, copy) == series_of(shared, name)
        fields = Settings.model_fields if kind == "parquet" else ["channels", "channel_names"]
        assert all(shared.get(copy)[field] == shared.get(name)[field] for field in fields)
        assert imported(shared, name, f"f.{kind}", content)["unchanged"] == len(series)


def test_text_in_a_csv_stays_text_in_a_spreadsheet(shared):
    shared.fill("c", dict.fromkeys(TEXTS, (1, 2)))
    ids = [row[0] for row in csv.reader(io.StringIO(exported(shared, "c", format="csv").decode("utf-8-sig"), ""))]
    assert ids[1:13] == [
        "'007",
        "'=1+1",
        "'-1",
        "'@a",
        "''",
        "''007",
        "''tis",
        "' a ",
        "a\r\nb",
        'a,"b"',
        "'1e5",
        "'MARCH1",
    ]


def test_exports_keep_float32_and_take_a_filter(shared):
    array = np.random.default_rng(0).normal(size=(3, 2, 5)).astype(np.float32)
    imported(shared, "c", "f.npy", npy(array))
    shared.call("PATCH", "c/series", {"series": [{"id": "f-1", "label": "a,b"}]})
    table = pq.read_table(io.BytesIO(exported(shared, "c", filter='{"label": "a,b"}')))
    assert table["id"].to_pylist() == ["f-1"]
    assert table["values"].chunk(0).values.values.to_numpy().tobytes() == array[1].tobytes()
    for copy, spec in (("all", ""), ("one", '{"label": "a,b"}')):
        imported(shared, copy, "f.ts", exported(shared, "c", format="ts", filter=spec))
    assert series_of(shared, "all") == series_of(shared, "c")
    assert series_of(shared, "one") == [series_of(shared, "c")[1] | {"id": "f-0"}]
    assert imported(shared, "none", "f.parquet", exported(shared, "c", filter='{"label": "z"}'))["channels"] == 2
    shared.call("PATCH", "c/series", {"series": [{"id": "f-1", "label": "a b"}]})
    assert "'a b'" in error_of(shared.request("GET", "c/export", params={"format": "ts"}), 422)


@pytest.mark.parametrize(("count", "lengths"), [(5, "any"), (100, "equal")])
def test_many_long_series_of_one_length_are_not_taken_for_recordings(embedded, count, lengths):
    embedded.upload("c", "s.npy", npy(np.random.default_rng(0).normal(size=(count, 6000))))
    assert embedded.get("c")["lengths"] == lengths


@pytest.mark.parametrize("config", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("filename", "content", "harmed"),
    [
        ("f.csv", b"t0,t1\n1,2\n", b"t0,t1\n1,3\n"),
        ("f.csv", b"t0,t1\n1,2\n", b't0,t1\n1,"\n'),
        ("f.npy", npy(np.ones(9)), npy(np.zeros(9))),
    ],
    ids=["value", "syntax", "binary"],
)
def test_an_upload_that_is_damaged_in_the_store_is_not_imported(service, config, filename, content, harmed):
    job = service.call("POST", "c/imports", params={"filename": filename}, content=content)
    next((config.data_dir / "blobs").iterdir()).write_bytes(harmed)
    assert service.finish(job)["error"]["code"] == "blob_damaged"
    assert service.request("GET", "c").status_code == 404
