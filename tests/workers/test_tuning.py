"""Tuning, and what classification makes of it."""

import numpy as np
import pytest

from app.catalog import demo
from app.measures import dcs_search
from app.measures.registry import MEASURES
from tests import naive
from tests.service import error_of, running

SERIES, LABELS = demo.cylinder_bell_funnel(60, np.random.default_rng(0))
SERIES = SERIES[:, ::3]


def named(series, prefix="s"):
    return {f"{prefix}{row}": values for row, values in enumerate(series)}


def classify(service, values, **search):
    return service.post("c/classify", values=np.asarray(values).tolist(), **search)


def test_replies_say_whether_tuning_chose_for_them(service):
    service.fill("c", named(SERIES[:30]), LABELS[:30])
    for measure in ("auto", "dtw", "dcs"):
        assert classify(service, SERIES[0], measure=measure).items() >= {"tuned": False, "label": LABELS[0]}.items()
    service.run_jobs()
    classifier = service.get("c")["classifier"]
    assert classifier["measures"].keys() == MEASURES.keys()
    assert classifier["measure"] in classifier["reason"]
    assert classify(service, SERIES[0]).items() >= {"tuned": True, "measure": classifier["measure"]}.items()
    for measure in ("dtw", "adtw", "msm", "dcs"):
        params = classifier["measures"][measure]["params"]
        assert classify(service, SERIES[0], measure=measure).items() >= {"tuned": True, "params": params}.items()
        assert not classify(service, SERIES[0], measure=measure, params=params)["tuned"]
    dcs = classifier["measures"]["dcs"]
    assert np.shape(dcs["grid"]["accuracy"]) == (len(dcs["grid"]["epsilon"]), len(dcs["grid"]["delta"]))
    assert service.get("c")["dictionaries"] == {"epsilon": dcs["params"]["epsilon"], "match": "strict", "covered": 30}


def test_learned_places_later_series_at_once(embedded):
    embedded.fill("c", named(SERIES[:30]), LABELS[:30])
    embedded.run_jobs()
    embedded.fill("c", {"late": SERIES[40], "s0": SERIES[41]}, ["novel", None])
    assert classify(embedded, SERIES[40], measure="learned")["label"] == "novel"
    found = embedded.nearest("c", SERIES[41], k=99, measure="learned")
    assert (found[0], len(found)) == (("s0", 0), 31)
    with running(embedded.config) as restarted:
        assert restarted.nearest("c", SERIES[41], k=99, measure="learned") == found


@pytest.mark.parametrize("labels", [None, LABELS[:30]], ids=["default", "tuned"])
def test_dictionaries_are_loaded_and_only_later_series_are_parsed(embedded, monkeypatch, labels):
    embedded.fill("c", named(SERIES[:30]), labels)
    embedded.run_jobs()
    embedded.fill("c", {"late": SERIES[30]})
    parsed, builder = [], dcs_search.dictionary_builder

    def counting(*args):
        return lambda places: parsed.append(len(places)) or builder(*args)(places)

    monkeypatch.setattr(dcs_search, "dictionary_builder", counting)
    with running(embedded.config) as restarted:
        reply = restarted.post("c/query", values=SERIES[50].tolist(), measure="dcs", k=31)
        restarted.post("c/query", values=SERIES[51].tolist(), measure="dcs")
    assert 0 < sum(parsed) < 10  # the late series, and the few that warm the kernels
    expected = naive.nearest(named(SERIES[:30]) | {"late": SERIES[30]}, SERIES[50], 31, "dcs", **reply["params"])
    assert [(one["id"], one["distance"]) for one in reply["neighbors"]] == expected


ODD = {
    "two series": (SERIES[:2], "AB", {}),
    "one point": (np.arange(8)[:, None], "AAAABBBB", {"normalize": "none"}),
    "two points": (SERIES[:8, :2], "AAAABBBB", {}),
    "all flat": (np.ones((8, 12)), "ABABABAB", {}),
    "all zero, raw": (np.zeros((8, 12)), "ABABABAB", {"normalize": "none"}),
    "a class each": (SERIES[:12], "ABCDEFGHIJKL", {}),
    "one stray": (SERIES[:12], "AAAAAAAAAAAB", {}),
}


@pytest.mark.parametrize("case", ODD)
def test_odd_collections(shared, case):
    series, labels, settings = ODD[case]
    shared.fill("c", named(series), labels, **settings)
    assert 0 <= shared.result("c/tune")["accuracy"] <= 1
    for measure in (*MEASURES, "auto"):
        neighbors = classify(shared, series[0], measure=measure, k=99)["neighbors"]
        assert len(neighbors) == len(series)
        assert np.isfinite([one["distance"] for one in neighbors]).all()
        assert shared.result("c/evaluations", measure=measure, k=3)["tested"] == len(series)
    assert len(shared.result("c/clusterings", measure="auto")["assignments"]) == len(series)


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e90, 0), (1, 1e9)])
def test_raw_amplitudes_tune_alike_in_any_unit(shared, scale, offset):
    accuracies = []
    for name, series in (("plain", SERIES), ("scaled", SERIES * scale + offset)):
        shared.fill(name, named(series), LABELS, normalize="none")
        shared.result(f"{name}/tune")
        accuracies.append({name: one["accuracy"] for name, one in shared.get(name)["classifier"]["measures"].items()})
    assert accuracies[1] == pytest.approx(accuracies[0], abs=0.1)
    assert accuracies[1]["learned"] > 0.9


def test_groups_are_never_split(shared):
    """Each patient has a shape of their own, which says nothing of the label. Only a leak can score well."""
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(24, 24))
    series = [
        {"values": (shapes[n] + 0.01 * rng.normal(size=24)).tolist(), "label": "AB"[n % 2], "metadata": {"patient": n}}
        for n in list(range(24)) * 3
    ]
    for name, settings, low, high in (("leaky", {}, 0.95, 1), ("honest", {"group_by": "patient"}, 0, 0.75)):
        shared.call("PUT", name, settings)
        shared.post(f"{name}/series", series=series)
        shared.result(f"{name}/tune")
        for measure, tuned in shared.get(name)["classifier"]["measures"].items():
            assert low <= tuned["accuracy"] <= high, measure
        for measure in ("euclidean", "learned"):
            assert low <= shared.result(f"{name}/evaluations", measure=measure)["accuracy"] <= high


def test_tuning_waits_for_a_second_group(embedded):
    def store(row, patient):
        one = {"values": SERIES[row].tolist(), "label": LABELS[row], "metadata": {"patient": patient}}
        embedded.post("c/series", series=[one])

    embedded.call("PUT", "c", {"group_by": "patient"})
    for _ in range(30):
        store(0, "p")
    store(1, "p")
    assert "'patient'" in error_of(embedded.request("POST", "c/tune"), 409)
    embedded.run_jobs()
    assert not classify(embedded, SERIES[0])["tuned"]
    assert embedded.get("c")["dictionaries"]
    store(2, "q")
    embedded.run_jobs()
    assert classify(embedded, SERIES[0])["tuned"]
