"""From a first file onwards, with and without keys, and with text that tries to be more than text."""

import csv
import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from app.catalog.demo import cylinder_bell_funnel
from app.config import Config
from tests.console.browser import PHONE, curl_of, drop, overflow, plotted, press, run_job, settle, visit
from tests.programs import needed
from tests.reading import xlsx
from tests.service import running

KEY = "first-key-of-this-server"
HOSTILE = "=<img src=x onerror=alert(1)>'\"$(touch owned)`touch owned`&#/?%\\"


def table(count, seed, mark=""):
    series, labels = cylinder_bell_funnel(count, np.random.default_rng(seed))
    rows = [[f"{mark}s{row}", mark + labels[row], *values] for row, values in enumerate(series.round(3).tolist())]
    csv.writer(text := io.StringIO()).writerows([["id", "label", *(f"t{at}" for at in range(128))], *rows])
    return text.getvalue()


def saved(page):
    with page.expect_download() as download:
        press(page, "Save as CSV")
    return list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))


def shell(command, folder, **variables):
    needed(shutil.which("curl"), "`apt install curl`")
    environment = {"PATH": os.environ["PATH"], **variables}
    return json.loads(subprocess.check_output(["sh"], input=command.encode(), cwd=folder, env=environment))


@pytest.fixture
def locked(tmp_path):
    with running(Config(data_dir=tmp_path / "data", api_key=KEY)) as service:
        service.http.headers["Authorization"] = f"Bearer {KEY}"
        service.fill("c", {"a": [1, 2, 3], "b": [3, 2, 1], "c": [1, 3, 3]}, ["up", "down", "up"])
        yield service


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_a_newcomer_drops_a_file_and_classifies_another(page, shared, tmp_path):
    visit(page, shared)
    drop(page, "Mes formes_TRAIN.csv", table(30, 0))
    run_job(page, shared, "import")
    expect(page.get_by_role("status")).to_contain_text("30 series created")
    expect(page.get_by_role("heading", level=1)).to_have_text("Mes-formes")
    expect(page.locator(".progress")).to_contain_text("Training the classifier")
    run_job(page, shared, "tune")
    press(page, "Classify a file or a drawing", "link")
    (file := tmp_path / "new.csv").write_text(table(60, 1).replace("s4,bell", "s4,funnel"))
    page.locator("[type=file]").set_input_files(file)
    expect(page.locator(".summary")).to_contain_text("60series classified")
    queries = cylinder_bell_funnel(60, np.random.default_rng(1))[0].round(3).tolist()
    results = shared.post("Mes-formes/classify/batch", queries=queries)["results"]
    assert [row["label"] for row in saved(page)] == [one["label"] for one in results]
    plotted(page, f"The query against {results[0]['neighbors'][0]['id']}")
    page.get_by_text("Disagreeing").click()
    expect(page.locator(".wrapped label", has_text="file says funnel").first).to_contain_text("s4")
    needed(shutil.which("jq"), "`apt install jq`")
    piped = shell(curl_of(page.locator(".card", has_text="Save as CSV")), tmp_path)["results"]
    assert [one["neighbors"] for one in piped] == [one["neighbors"] for one in results]


def test_a_failed_import_says_why_and_takes_options(page, shared):
    shared.call("PUT", "sales")
    visit(page, shared)
    drop(page, "sales.csv", "date,north,south\n01/02/2024,1,5\n01/03/2024,2,3\n01/04/2024,4,1\n")
    run_job(page, shared, "import")
    expect(page.get_by_role("alert")).to_contain_text("date_order")
    expect(page.get_by_label("date_order")).to_be_focused()
    page.get_by_label("date_order").select_option("mdy")
    page.get_by_role("button", name="Import sales.csv again").click()
    run_job(page, shared, "import")
    expect(page.get_by_role("heading", level=1)).to_have_text("sales-2")
    visit(page, shared, "sales-2/one?id=north")
    expect(page.locator("main")).to_contain_text("from 2024-01-02")

    visit(page, shared, "sales/data")
    drop(page, "more.csv", table(3, 0))
    page.locator(".card .progress", has_text="queued").get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("cancelled")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete the collection")
    expect(page.locator(".tile h3")).to_have_text(["sales-2"])


def test_a_refused_name_and_a_named_option_are_mended_with_enter(page, shared, tmp_path):
    rows = [["id", "site", "t0", "t1", "t2"], ["a", "north", 1, 2, 3], ["b", "south", 3, 1, 2]]
    (file := tmp_path / "two.xlsx").write_bytes(xlsx(Train=rows, Test=rows))

    def name_the_sheet():
        expect(page.get_by_label("sheet")).to_be_focused()
        expect(page.locator(".many .field:visible")).to_have_count(1)
        page.keyboard.type("Test\n")

    visit(page, shared)
    page.get_by_label("Collection").fill("my plant")
    page.locator("[type=file]").set_input_files(file)
    expect(page.get_by_role("button", name="Import two.xlsx")).to_be_visible()
    page.get_by_label("Collection").fill("plant")
    page.keyboard.press("Enter")
    run_job(page, shared, "import")
    name_the_sheet()
    run_job(page, shared, "import")
    expect(page.locator(".success")).to_contain_text("no label column")
    expect(page.locator(".success")).to_contain_text('Kept as metadata: "site"')

    visit(page, shared, "plant/search")
    page.locator(".segments").get_by_text("File").click()
    page.locator("[type=file]").set_input_files(file)
    name_the_sheet()
    expect(page.locator(".answer .facts")).to_have_text("sitenorth")
    press(page, "Show all options")
    expect(page.get_by_label("encoding")).to_be_visible()

    visit(page, shared, "plant/data")
    expect(page.locator("tr", has_text="succeeded").last).to_contain_text("2 series created")
    failed = shared.upload("plant", "bad.jsonl", b"[1, 2")  # too quick ever to be seen as active
    expect(page.locator("tbody tr").first).to_contain_text(failed["error"]["message"])


def test_a_classification_outlasts_other_views(page, shared):
    shared.fill("c", {"a": [1, 2, 3], "b": [3, 2, 1]}, ["up", "down"])
    visit(page, shared, "c/classify")
    drop(page, "new.jsonl", "[9, 5, 1]\n[1, 5, 9]\n")
    expect(page.locator("main")).to_contain_text("no accuracy. To name their column, set label_column")
    page.locator(".wrapped label").nth(1).click()
    press(page, "Open a", "link")
    page.go_back()
    expect(page.locator(".verdict strong")).to_have_text("up")
    press(page, "Search", "link")
    drop(page, "other.jsonl", "[9, 5, 1]\n")
    settle(page)
    press(page, "Classify", "link")
    assert [row["label"] for row in saved(page)] == ["down", "up"]
    plotted(page, "The query against a")
    visit(page, shared, "c/classify?id=a")
    expect(page.locator(".verdict")).to_contain_text("is the class of a")


def test_users_text_stays_text(page, shared, tmp_path):
    long = "w" * 900
    values = np.random.default_rng(0).normal(size=(6, 2, 128)).tolist()
    ids = [HOSTILE, "..", "__proto__", long, "a\nb", "</script><b>"]
    series = [
        {
            "id": name,
            "values": one,
            "label": [HOSTILE, long, "__proto__"][row % 3],
            "metadata": {HOSTILE: HOSTILE, long: 1},
        }
        for row, (name, one) in enumerate(zip(ids, values, strict=True))
    ]
    shared.call("PUT", "c", {"channel_names": [HOSTILE, long]})
    shared.post("c/series", series=series)
    jobs = [shared.finish(shared.post(f"c/{route}", measure="dtw"))["id"] for route in ("evaluations", "clusterings")]
    page.set_viewport_size(PHONE)

    def check():
        settle(page)
        expect(page.locator("main")).to_contain_text(HOSTILE)
        assert (page.locator("main :is(img, b, script)").count(), overflow(page)) == (0, 0), page.url

    for view in ("series", "one?id=..", "search?id=..", "classify?id=__proto__", "patterns", "data"):
        visit(page, shared, f"c/{view}")
        if view.startswith("classify"):
            page.get_by_label("Voters").fill("5")
            press(page, "Classify")
        check()
    for view, job in zip(("accuracy", "clusters"), jobs, strict=True):
        visit(page, shared, f"c/{view}?job={job}")
        check()
    visit(page, shared, "c")
    page.locator(".pill", has_text=HOSTILE).click()
    expect(page.locator(".tile")).to_have_count(2)
    page.locator(".tile").first.click()
    expect(page.locator(".u-legend").first).to_contain_text(HOSTILE)
    press(page, "Find its neighbours", "link")
    found = shell(curl_of(page.locator(".card", has_text="Nearest to")), tmp_path)["neighbors"]
    assert {one["id"] for one in found} == set(ids[1:])

    name = HOSTILE.replace("/", "") + ".csv"
    (tmp_path / name).write_text(text := table(6, 0, HOSTILE))
    visit(page, shared)
    page.get_by_label("Collection").fill("d")
    drop(page, name, text)
    run_job(page, shared, "import")
    page.locator(".success").wait_for()
    check()
    assert shared.finish(shell(curl_of(page.locator(".success")), tmp_path))["result"]["unchanged"] == 6
    visit(page, shared, "d/classify")
    drop(page, name, text)
    assert saved(page)[0]["id"] == f"'{HOSTILE}s0"
    check()
    assert not (tmp_path / "owned").exists()


def test_a_long_query_is_too_long_for_an_argument(page, shared, tmp_path):
    walk = np.random.default_rng(0).normal(size=10_000).cumsum()
    shared.fill("c", {"a": walk, "b": -walk})
    visit(page, shared, "c/search")
    drop(page, "query.jsonl", json.dumps({"id": "it's", "values": (-walk).tolist()}))
    card = page.locator(".card", has_text="Nearest to it's")
    assert shell(curl_of(card), tmp_path)["neighbors"][0] == {"id": "b", "distance": 0, "label": None, "metadata": {}}


def test_keys(page, locked, tmp_path):
    key = locked.post("/v1/keys", role="read", collections=["c"])
    page.on("request", lambda request: key["key"] in request.url and pytest.fail("the key is in an address"))
    visit(page, locked, "c/search?id=a")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not accept that key")
    sign_in(page, key["key"])
    plotted(page, "The query against c")
    page.reload()
    command = curl_of(page.locator(".card", has_text="Nearest to"))
    assert key["key"] not in page.content() + page.evaluate("JSON.stringify(localStorage) + document.cookie")
    assert shell(command, tmp_path, WAVEKIN_API_KEY=key["key"])["neighbors"][0]["id"] == "c"
    visit(page, locked, "c/classify")
    drop(page, "new.jsonl", "[9, 5, 1]\n[1, 5, 9]\n")
    expect(page.locator(".verdict strong")).to_have_text("down")
    visit(page, locked, "c/clusters")
    press(page, "Cluster")
    expect(page.get_by_role("alert")).to_contain_text("this request needs write")
    locked.call("DELETE", f"/v1/keys/{key['id']}")
    sign_in(page, KEY)  # which the page asks for by itself
    press(page, "Forget key")
    expect(page.get_by_label("API key")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_the_apis_page_works_offline_and_sends_a_key(page, locked):
    page.goto(f"{locked.http.base_url}/docs")
    page.get_by_role("button", name="Authorize").first.click()
    page.locator(".modal-ux input").fill(KEY)
    page.keyboard.press("Enter")
    page.locator(".modal-ux .btn-done").click()
    page.locator("[data-path='/v1/collections']").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"name": "c"')


def test_pages_carry_their_policy_and_serve_nothing_else(shared):
    for path in ("/", "/docs", "/console/index.html", "/console/main.js"):
        policy = shared.request("GET", path).raise_for_status().headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
    for path in ("/console/%2e%2e/config.py", "/console/absent.js", "/console/%00"):
        assert shared.request("GET", path).status_code == 404
