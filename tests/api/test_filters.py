import operator

import numpy as np
import orjson
import pytest

from tests import naive, samples
from tests.service import error_of

POOLS = {
    "site": ["a", "b", "é", "", "a'b\"c"],
    "rpm": [0, 1, 1.0, 2.5, 0.1, -7, 2**24 + 1, 2**24, 0.1 + 1e-12, 1e300, 1e-300, 2**60, 2**60 + 1],
    "flag": [True, False, None],
    "label": ["x", "y", "z"],
    "late": [f"t{number}" for number in range(300)],
}
ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def passes(fields, spec):
    def holds(key, name, operand):
        if name == "$exists":
            return (key in fields) == operand
        if key not in fields:
            return False
        if name in ORDERS:
            return ORDERS[name](fields[key], operand)
        return (fields[key] in (operand if name.endswith("in") else [operand])) == (name in ("$eq", "$in"))

    return all(
        {"$and": all, "$or": any}[key](passes(fields, branch) for branch in value)
        if key[0] == "$"
        else all(holds(key, *pair) for pair in (value if isinstance(value, dict) else {"$eq": value}).items())
        for key, value in spec.items()
    )


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def random_filter(rng, depth=0):
    if depth < 2 and rng.random() < 0.3:
        return {pick(rng, ["$and", "$or"]): [random_filter(rng, depth + 1) for _ in range(rng.integers(1, 4))]}
    key = pick(rng, POOLS)
    name = pick(rng, ["", "$eq", "$ne", "$in", "$nin", "$exists", *(ORDERS if key != "flag" else ())])
    operand = pick(rng, POOLS[key])
    if name.endswith("in"):
        operand = [pick(rng, POOLS[key]) for _ in range(pick(rng, [0, 2, 40]))]
    return {key: {name: pick(rng, [True, False]) if name == "$exists" else operand} if name else operand}


@pytest.mark.parametrize("other_keys", [0, 30])
def test_filters_equal_a_naive_one_under_writes(embedded, other_keys):
    rng, live = np.random.default_rng(other_keys), {}
    embedded.call("PUT", "c")
    for step in range(8):
        ids = [f"s{number}" for number in rng.choice(400, 120, replace=False)]
        keys = [key for key in POOLS if key != "late" or step > 1]
        fields = {one: {key: pick(rng, POOLS[key]) for key in keys if rng.random() < 0.8} for one in ids}
        crowd = {f"a{number}": number for number in range(other_keys)}
        series = [
            {
                "id": one,
                "label": own.get("label"),
                "metadata": crowd | {key: own[key] for key in own.keys() - {"label"}},
            }
            for one, own in fields.items()
        ]
        if step % 3 == 2:
            embedded.call("PATCH", "c/series", {"series": [one for one in series if one["id"] in live]})
            live |= {one: fields[one] for one in ids if one in live}
        else:
            embedded.post("c/series", series=[one | {"values": [1, 2]} for one in series])
            live |= fields
        spec = random_filter(rng)
        if step % 2:
            doomed = {one for one in live if passes(live[one], spec)}
            assert embedded.post("c/delete", filter=spec) == {"deleted": len(doomed)}
            live = {one: live[one] for one in live.keys() - doomed}
        for spec in [random_filter(rng) for _ in range(25)]:
            listed = embedded.get("c/series", limit=1000, filter=orjson.dumps(spec).decode())["series"]
            assert {one["id"] for one in listed} == {one for one in live if passes(live[one], spec)}, spec


@pytest.mark.parametrize("bound", [0, 3, 60, 1500])
def test_a_filter_applies_before_ranking(embedded, bound):
    values = samples.series(np.random.default_rng(0), "walk", 3001, 20)
    series = [
        {
            "id": str(row),
            "values": values[row].tolist(),
            "metadata": {"n": row * 7 % 3000},
            "label": [None, "A"][row % 2],
        }
        for row in range(3000)
    ]
    embedded.call("PUT", "c")
    embedded.post("c/series", series=series[:2500])
    embedded.result("c/index", summary="pca")
    embedded.post("c/series", series=series[2500:])
    kept = {one["id"]: one["values"] for one in series if one["metadata"]["n"] < bound}
    for measure, params in (("euclidean", {}), ("dtw", {"radius": 1})):
        found = embedded.nearest("c", values[-1], k=5, measure=measure, params=params, filter={"n": {"$lt": bound}})
        samples.assert_same_neighbors(found, naive.nearest(kept, values[-1], 5, measure, **params))
        search = {"id": "1", "k": 5, "measure": measure, "params": params, "filter": {"n": {"$lt": bound}}}
        found = [(one["id"], one["distance"]) for one in embedded.post("c/classify", **search)["neighbors"]]
        others = {id: kept[id] for id in kept if id != "1" and int(id) % 2}
        samples.assert_same_neighbors(found, naive.nearest(others, values[1], 5, measure, **params))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"rpm": "900"}, "'rpm' holds number values"),
        ({"site": {"$gt": 3}}, "'site' holds text values"),
        ({"label": 1}, "'label' holds text values"),
        ({"rpm": {"$near": 1}}, "'$near' is no operator"),
        ({"rpm": {"$in": 1}}, "takes a list"),
        ({"rpm": [1]}, "takes a text, a finite number"),
        ({"rpm": 10**400}, "a finite number"),
        ({"rpm": {"$gt": True}}, "takes a number or a text"),
        ({"rpm": {"$exists": 1}}, "takes true or false"),
        ({"rpm": {}}, "a key with a condition"),
        ({"$not": {"rpm": 1}}, "'$not' is not"),
        ({"$or": []}, "takes a list of filters"),
        ({"$or": [{}]}, "none of them empty"),
        ({"$or": [{"rpm": 1}] * 300}, "more than 256 conditions"),
        (orjson.loads('{"$and":[' * 20 + '{"rpm":1}' + "]}" * 20), "nested more than 16"),
    ],
)
def test_a_bad_filter_is_named_and_deletes_nothing(embedded, spec, cause):
    embedded.call("PUT", "c")
    embedded.post("c/series", series=[{"values": [1, 2], "label": "1", "metadata": {"rpm": 900, "site": "a"}}])
    assert cause in error_of(embedded.request("POST", "c/delete", {"filter": spec}), 422)
    assert embedded.get("c")["count"] == 1


def test_a_bound_that_no_float_holds_is_compared_exactly(embedded):
    held = [2**53, 2**53 + 1, float(2**53 + 2), -(2**53), 7]
    embedded.call("PUT", "c")
    embedded.post("c/series", series=[{"values": [1, 2], "metadata": {"n": n}} for n in held])
    for bound in (2**53 + 1, 2**53 + 3, -(2**53) - 1):
        for name, compare in {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}.items():
            found = embedded.post("c/delete", filter={"n": {name: bound}}, dry_run=True)["deleted"]
            assert found == sum(compare(n, bound) for n in held)


def test_a_search_that_writes_overtook_keeps_its_rows_and_parses_none_again(shared, monkeypatch):
    def store(**metadata):
        shared.post(
            "c/series", series=[{"id": id, "values": [1, 2], "metadata": {"n": n}} for id, n in metadata.items()]
        )
        return shared.catalog.current("c")

    shared.call("PUT", "c")
    older, newer = store(a=1, b="x"), store(a=2, c=1)
    assert newer.matching({"n": 1}).tolist() == [False, False, False, True]
    with monkeypatch.context() as patched:
        patched.delattr("app.catalog.fields._extend")
        assert [older.matching({"n": value}).tolist() for value in (1, "x")] == [[True, False], [False, True]]
    shared.call("PATCH", "c/series", {"series": [{"id": "b", "metadata": {"n": 1}}]})
    assert shared.catalog.current("c").matching({"n": 1}).tolist() == [False, True, False, True]
    assert older.matching({"n": 1}).tolist() == [True, False]
