"""query and classify."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from app import limits
from app.catalog import demo
from app.cli import queries, searcher, waiting
from app.cli.client import Client
from app.cli.sparklines import WIDTH, sparkline
from tests import naive
from tests.reading import xlsx

RAMPS = {"up": [0, 1, 2, 3, 4, 5, 6, 7], "down": [7, 6, 5, 4, 3, 2, 1, 0]}


@pytest.fixture
def ramps(server):
    server.fill("c", RAMPS, ["rise", "fall"], normalize="none")
    Path("q.csv").write_text("id,label," + ",".join(f"t{at}" for at in range(8)) + "\nq,rise,0,1,2,3,4,5,6,7.5\n")


@pytest.fixture
def bodies(monkeypatch):
    """The first bytes of each search that is sent."""
    sent, call = [], Client.call

    def watched(self, *path, **options):
        sent.extend([options["content"][:6]] if path[-1] == "batch" else [])
        return call(self, *path, **options)

    monkeypatch.setattr(Client, "call", watched)
    return sent


@pytest.fixture(params=["by the server", "by the command"])
def read(request, monkeypatch):
    if request.param == "by the command":
        monkeypatch.setattr(queries, "_SENT_BYTES", 0)


def results_of(ended):
    return json.loads(ended.out)["results"]


def test_a_query_is_shown_above_its_neighbours(wavekin, server, read):
    server.fill("c", RAMPS, ["rise", "fall"], normalize="none")
    Path("q.xlsx").write_bytes(xlsx(A=[["id", *(f"t{at}" for at in range(8))], ["q", 0, 1, 2, 3, 4, 5, 6, 7.5]]))
    ended = wavekin("query", "c", "q.xlsx")
    assert ended.out.splitlines() == [
        "Neighbours by Euclidean distance",
        "query  neighbour  distance  label  shape",
        "q                                  ▁▂▃▄▅▆▇█",
        "       up           0.5000  rise   ▁▂▃▄▅▆▇█",
        "       down        13.2382  fall   █▇▆▅▄▃▂▁",
    ]
    assert ended.err == "Answered 1 query using Euclidean distance, exactly.\n"


@pytest.mark.parametrize("command", ["query", "classify"])
def test_an_empty_row_of_a_table_of_years_does_not_vanish(wavekin, ramps, read, command):
    years = ",".join(map(str, range(2001, 2009)))
    Path("q.csv").write_text(f"country,{years}\nA,0,1,2,3,4,5,6,7\nB,,,,,,,,\n")
    assert "line 3 has" in wavekin(command, "c", "q.csv", "--measure", "euclidean", code=1).err


def test_the_options_reach_the_search(wavekin, ramps):
    def found(*options):
        [result] = results_of(wavekin("query", "c", "q.csv", "--json", *options))
        assert (result["query"], result["query_label"]) == ("q", "rise")
        return [one["id"] for one in result["neighbors"]], result["params"]

    assert found("-k", 1, "--recall", 0.9) == (["up"], {})
    assert found("--max-distance", 0.4) == ([], {})
    assert found("--measure", "dtw", "--params", '{"radius": 3}') == (["up", "down"], {"radius": 3})
    for others in (1, 9000):  # too many for a URL
        spec = json.dumps({"label": {"$in": ["fall", *(f"other{number}" for number in range(others))]}})
        assert found("--filter", spec) == (["down"], {})
    assert "(none)" in wavekin("query", "c", "q.csv", "--max-distance", 0).out


@pytest.mark.parametrize(
    "options",
    [("--params", "radius=3"), ("--filter", "[1]"), ("--max-distance", "nan"), ("-k", 0), ("--layout", "round")],
)
def test_a_wrong_option_is_named_before_anything_is_sent(wavekin, ramps, bodies, options):
    assert options[0] in wavekin("query", "c", "q.csv", *options, code=2).err
    assert not bodies


@pytest.mark.parametrize("where", [[], ["--inside"]])
def test_options_that_json_or_a_url_cannot_hold_are_refused(wavekin, ramps, where):
    for options in (["-k", 10**30], ["--filter", '{"label": NaN}'], ["--filter", '{"label": "\udcff"}']):
        wavekin("query", "c", "q.csv", *where, *options, code=1)
    assert "not UTF-8" in wavekin("query", "c", "q.csv", *where, "--sheet", "\udcff", code=2).err


def test_a_large_file_goes_in_parts_that_the_server_takes(wavekin, server, bodies, monkeypatch):
    rng = np.random.default_rng(0)
    stored, asked = {f"s{row}": rng.normal(size=(2, 5)) for row in range(4)}, rng.normal(size=(limits.BATCH + 1, 2, 5))
    server.fill("c", stored)
    np.save("q.npy", asked.astype(np.float32))
    monkeypatch.setattr(queries, "_KEPT_BYTES", 0)
    results = results_of(wavekin("query", "c", "q.npy", "--json", "-k", 1))
    assert [one["query"] for one in results] == list(range(len(asked)))
    for row in range(0, len(asked), 250):
        assert results[row]["neighbors"][0]["id"] == naive.nearest(stored, asked[row], 1)[0][0]
    assert len(bodies) > 1
    assert set(bodies) == {b"\x93NUMPY"}


def test_a_request_that_is_too_much_work_is_split(wavekin, server, monkeypatch):
    server.fill("c", RAMPS)
    np.save("q.npy", np.random.default_rng(0).normal(size=(9, 8)))
    whole = wavekin("query", "c", "q.npy", "--measure", "msm").out
    monkeypatch.setattr(limits, "REQUEST_CELLS", 300)
    assert wavekin("query", "c", "q.npy", "--measure", "msm").out.split() == whole.split()
    monkeypatch.setattr(limits, "REQUEST_CELLS", 1)
    assert "cells" in wavekin("query", "c", "q.npy", "--measure", "msm", code=1).err


def test_unequal_lengths_and_gaps(wavekin, server, read):
    server.fill("c", RAMPS, lengths="resample", missing="interpolate")
    for text in ("@data\n0,?,2\n9,8,7,6\n", "@data\n0,?,2\n9,8,7\n"):
        Path("q.ts").write_text(text)
        nearest = [one["neighbors"][0] for one in results_of(wavekin("query", "c", "q.ts", "--json"))]
        assert [(one["id"], round(one["distance"], 6)) for one in nearest] == [("up", 0), ("down", 0)]


def test_a_bad_series_is_named_by_its_place_in_the_file(wavekin, server, read, monkeypatch):
    server.fill("c", {"a": [1, 2, 3]})
    monkeypatch.setattr(searcher, "_FIRST", 2)
    for bad, words in [("1,2", "has 2 points"), ("1,?,3", "has a missing value"), ("1,1e999,3", "infinite")]:
        Path("q.ts").write_text("@data\n" + "1,2,3\n" * 4 + f"{bad}\n1,2,3\n")
        ended = wavekin("query", "c", "q.ts", "--json", code=1)
        assert "line 6" in ended.err
        assert words in ended.err
        with pytest.raises(ValueError, match="Expecting"):  # so no program can take a part for the whole
            json.loads(ended.out)
    Path("q.ts").write_text("@data\n")
    assert "no series" in wavekin("query", "c", "q.ts", code=1).err


def test_recordings_are_searched_inside(wavekin, server):
    Path("q.jsonl").write_text("[0, 7, 0]\n")
    for name, settings, options in [("r", {"lengths": "any"}, []), ("c", {}, ["--inside"])]:
        server.call("PUT", name, settings)
        one = {"id": "a", "values": [3, 2, 1, 1, 8, 1, 2], "start": 1700000000, "interval": 0.5}
        server.post(f"{name}/series", series=[one])
        _, _, asked, match = wavekin("query", name, "q.jsonl", "-k", 1, *options).rows
        assert asked == ["0", "▁█▁"]
        assert match[:3] + match[4:] == ["a", "3", "1700000001.5", "▁█▁"]
    assert "--inside" in wavekin("query", "c", "q.jsonl", code=1).err


def test_the_accuracy_counts_the_series_that_have_a_label(wavekin, ramps, read):
    labels = ["rise", "rise", "fall", "flat", None]
    Path("q.jsonl").write_text("".join(json.dumps({"values": RAMPS["up"], "label": one}) + "\n" for one in labels))
    ended = wavekin("classify", "c", "q.jsonl", "--measure", "euclidean")
    assert ended.rows[4][:5] == ["2", "rise", "fall", "(!)", "up"]
    assert "Accuracy 50.00%: 2 of the 4 that" in ended.out
    assert "1 of 'fall' taken for 'rise'" in ended.out
    assert "lacks 1 label of the file, such as 'flat'" in ended.err
    reply = json.loads(wavekin("classify", "c", "q.jsonl", "--measure", "euclidean", "--json").out)
    assert (reply["accuracy"], reply["correct"], reply["tested"], len(reply["results"])) == (0.5, 2, 4, 5)
    np.save("q.npy", [RAMPS["down"]])
    assert wavekin("classify", "c", "q.npy", "--no-wait", "-k", 2).rows[2][:3] == ["0", "fall", "1/2"]
    assert json.loads(wavekin("classify", "c", "q.npy", "--no-wait", "--json").out).keys() == {"results"}


def test_classify_names_its_measure_and_says_why_it_gives_no_accuracy(wavekin, ramps):
    words = ["classify", "c", "q.csv", "--measure", "dtw", "--params", '{"radius": 2}']
    ended = wavekin(*words)
    assert ended.out.startswith("Labels by DTW (radius 2)\n")
    assert "--label-column" not in ended.err
    np.save("q.npy", [RAMPS["up"]])
    for form in ([], ["--csv"]):
        assert "no accuracy. --label-column" in wavekin("classify", "c", "q.npy", "--no-wait", *form).err


def test_csv_keeps_text_as_text(wavekin, server, monkeypatch):
    def sheet(*words):
        ended = wavekin(*words, "c", "q.jsonl", "--csv", "--measure", "euclidean")
        assert ended.out.startswith("\ufeff")
        return list(csv.reader(io.StringIO(ended.out[1:], newline=""))), ended.err

    server.fill("c", {"=1+1": [0, 1, 2], "007": [0, 1, 6]}, ['Ü;"a"\n,b', "1/2"], normalize="none")
    asked = [{"id": "@a", "values": [0, 1, 2.5], "label": "-x"}, {"id": "b", "values": [0, 1, 6], "label": "1/2"}]
    Path("q.jsonl").write_text("\n".join(map(json.dumps, asked)))
    monkeypatch.setattr(searcher, "_FIRST", 1)
    rows, remarks = sheet("classify", "-k", 2)
    assert rows == [
        ["id", "label", "label_in_file", "neighbor", "distance"],
        ["'@a", 'Ü;"a"\n,b', "'-x", "'=1+1", "0.5"],
        ["b", "'1/2", "'1/2", "'007", "0.0"],
    ]
    assert "Accuracy 50.00%" in remarks
    assert [row[1] for row in sheet("query")[0]] == ["neighbor", "'=1+1", "'007", "'007", "'=1+1"]
    assert sheet("query", "--max-distance", 0)[0][1:] == [["'@a", "", "", ""], ["b", "'007", "'1/2", "0.0"]]
    assert sheet("query", "--inside", "-k", 1)[0][1] == ["'@a", "'=1+1", "0", "", 'Ü;"a"\n,b', "0.5"]
    wavekin("query", "c", "q.jsonl", "--csv", "--json", code=2)


def test_only_a_flag_that_the_command_has_is_offered(wavekin, ramps):
    Path("short.jsonl").write_text("[1, 2, 3]\n")
    Path("two.xlsx").write_bytes(xlsx(A=[RAMPS["up"]] * 3, B=[RAMPS["down"]] * 3))
    for words in (["query"], ["classify", "--no-wait"]):
        said = wavekin(*words, "c", "short.jsonl", code=1).err
        assert "3 points" in said
        assert "As a flag" not in said
        assert "(As a flag: --sheet.)" in wavekin(*words, "c", "two.xlsx", code=1).err


def test_a_mistyped_or_misplaced_collection(wavekin, ramps, server):
    server.call("PUT", "Beats")
    for words in (["query", "baets", "q.csv"], ["export", "beat", "-"], ["collections", "BEATS"]):
        assert "Did you mean 'Beats'?" in wavekin(*words, code=1).err
    assert "`wavekin collections` lists them" in wavekin("classify", "pumps", "q.csv", code=1).err
    for words in (["q.csv"], ["./q.csv"], ["q.csv", "c"], ["./q.csv", "c"], ["c", "absent.csv"]):
        said = " ".join(wavekin("classify", *words, code=2).err.replace("│", "").split())
        assert ("name comes first, then the file" in said) == (words[0] != "c")


def test_classify_waits_for_the_first_tuning_if_a_worker_runs(wavekin, server, working, monkeypatch):
    series, labels = demo.cylinder_bell_funnel(12, np.random.default_rng(0))
    server.fill("c", {f"s{row}": one for row, one in enumerate(series)}, labels)
    np.save("q.npy", series[:1])
    with monkeypatch.context() as patch:
        patch.setattr(waiting, "_IDLE_SECONDS", 0)
        for options in ([], ["--no-wait"]):
            ended = wavekin("classify", "c", "q.npy", "--json", *options)
            assert not results_of(ended)[0]["tuned"]
            assert "not tuned yet" in ended.err
    working("tune")
    assert results_of(wavekin("classify", "c", "q.npy", "--json"))[0]["tuned"]


@pytest.mark.parametrize(
    ("values", "drawn"),
    [
        ([5], "▁"),
        ([0.1] * 1000, "▁" * WIDTH),
        ([0, np.nan, 7], "▁ █"),
        ([np.nan], ""),
        ([1e15, 1e15 + 7], "▁█"),
        ([-1e100, 1e100], "▁█"),
        ([0] * 500 + [9] + [0] * 499, "▁" * 12 + "█" + "▁" * 11),
    ],
)
def test_sparklines(values, drawn):
    assert sparkline(values) == drawn
