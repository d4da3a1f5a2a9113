"""Each view, against collections that the tests only read."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from app.catalog import demo
from app.config import Config
from tests import naive
from tests.console.browser import DESKTOP, PHONE, drop, overflow, plotted, press, run_job, settle, switch, visit
from tests.service import npy, running

SPOTS = [1_234_567, 40_000, 1_900_000]
PATTERN = 30 * np.sin(np.arange(200) / 9) * np.hanning(200)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    rng = np.random.default_rng(0)
    with running(Config(data_dir=tmp_path_factory.mktemp("data"), database_url=None, api_key=None)) as service:
        demo.create(service.catalog)
        moves = {f"move-{row}": rng.normal(size=(8, 40)).cumsum(axis=1) + 1e8 for row in range(5)}
        service.fill("moves", moves, channel_names=list("abcdefgh"), normalize="none")
        recording = rng.normal(size=2_000_000).astype(np.float32)
        for rank, spot in enumerate(SPOTS):
            recording[spot : spot + 200] = PATTERN + rank * rng.normal(size=200)
        service.upload("pump", "pump.npy", npy(recording), id="p1")
        service.call("PUT", "nothing")
        service.run_jobs()
        yield service


def hits(page):
    return page.locator(".answer .hits .id").all_text_contents()


def drag(page, start, stop):
    """Across the plot, between two shares of its width."""
    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + stop * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    settle(page)


def test_browsing(page, site):
    visit(page, site)
    expect(page.locator(".tile", has_text="demo")).to_contain_text("93 series · 128 points · 3 classes")
    page.locator(".tile", has_text="demo").click()
    expect(page.locator(".tile .id").first).to_have_text("cylinder-0")
    press(page, "Next page", "link")
    expect(page.locator(".tile .id").first).to_have_text("cylinder-10")
    page.locator(".pill", has_text="bell").click()
    expect(page.locator(".tile .id")).to_have_text([f"bell-{row}" for row in range(30)])
    for text, outcome in [('{"site": 1}', "No series passes"), ("{site", "not JSON"), ('{"a": {"$big": 1}}', "$big")]:
        page.get_by_label("Filter").fill(text)
        press(page, "Apply")
        expect(page.locator(".slot")).to_contain_text(outcome)
    page.get_by_label("Id", exact=True).fill("funnel-7")
    press(page, "Open")
    assert plotted(page, "Plot of funnel-7")[1] == site.get("demo/series/funnel-7")["values"]


@pytest.mark.parametrize(
    ("measure", "title"),
    [
        ("euclidean", "Point by point"),
        ("dtw", "DTW alignment"),
        ("adtw", "ADTW alignment"),
        ("msm", "MSM alignment"),
        ("dcs", "DCS phrases"),
        ("learned", "DTW alignment"),
    ],
)
def test_a_query_lies_over_its_neighbours_and_is_explained(page, site, measure, title):
    visit(page, site, "demo/search?id=bell-3")
    page.get_by_label("Measure").select_option(measure)
    settle(page)
    neighbors = site.post("demo/query", id="bell-3", measure=measure)["neighbors"]
    assert hits(page) == [one["id"] for one in neighbors]
    page.locator(".hits label").nth(2).click()
    settle(page)
    _, *others, chosen, query = plotted(page, "The query over 10 neighbours")
    originals = np.array([site.get(f"demo/series/{name}")["values"] for name in (neighbors[2]["id"], "bell-3")])
    np.testing.assert_allclose([chosen, query], naive.normalised(originals), atol=1e-9)
    assert len(others) == 9
    assert plotted(page, f"The query against {neighbors[2]['id']}")[2] == chosen
    card = page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))
    expect(card).to_contain_text("aligns no points" if measure == "learned" else f"{neighbors[2]['distance']:.4g}")
    if measure == "dcs":
        before = card.locator("canvas").screenshot()
        switch(page, "Spell the neighbour")
        assert card.locator("canvas").screenshot() != before


def test_pasted_numbers(page, site):
    values = [round(value, 3) for value in site.get("demo/series/funnel-2")["values"]]
    words = list(map(str, values))
    visit(page, site, "demo/search")
    switch(page, "Paste")
    sound = [str(values), str(np.array(values)), "\r\n".join(words) + "\r\n", "\t".join(words), ",".join(words) + ","]
    sound += [between.join(words).replace(".", ",") for between in (";", "; ", "\t", " ", "\n")]
    for text in sound:
        page.get_by_label("Values").fill(text)
        press(page, "Search")
        assert hits(page)[0] == "funnel-2"
    for text, cause in [
        ("1, 2, x", "“x” is not a number"),
        *((text, "decimal marks") for text in ("1,5; 2.5", "1,500\t2,250", "1,500\n900", "1 234,5; 2,5")),
        ("1,5,3\n2,5,3", "one row or one column"),
        ("\n".join([*words[:5], "", *words[6:]]), "has a missing value"),
        ("1 2 3", "has 3 points, but the collection's series have 128"),
        ("", "Paste some numbers"),
    ]:
        page.get_by_label("Values").fill(text)
        press(page, "Search")
        expect(page.get_by_role("alert")).to_contain_text(cause)


def test_a_drawing_is_classified_with_its_votes(page, site):
    visit(page, site, "demo/classify")
    switch(page, "Draw")
    page.get_by_label("Voters").fill("5")
    box = page.locator(".pad").bounding_box()
    for step, (x, y) in enumerate([(0.01, 0.9), (0.2, 0.9), (0.21, 0.1), (0.8, 0.9), (0.99, 0.9)]):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not step:
            page.mouse.down()
    page.mouse.up()
    expect(page.locator(".verdict strong")).to_have_text("funnel")
    expect(page.locator(".verdict .bars")).to_have_text("funnel5 votes")


def test_a_stroke_that_stops_short_runs_level_to_the_edges(page, site):
    visit(page, site, "demo/search")
    switch(page, "Draw")
    box = page.locator(".pad").bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 0.9 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 0.1 * box["height"])
    page.mouse.up()
    settle(page)
    steps = np.diff(plotted(page, "The query over")[-1])
    assert 0 == steps.min() == steps[0] == steps[-1] < steps.max() < 0.1


def test_the_alignment_names_its_radius(page, site):
    visit(page, site, "demo/search")
    card = page.locator(".card", has_text="DTW alignment")
    tuned = site.get("demo")["classifier"]["measures"]["dtw"]["params"]["radius"]
    expect(card).to_contain_text(f"The tuned radius is {tuned}")
    page.get_by_label("radius").fill("0")
    press(page, "Search")
    expect(card).to_contain_text("radius is 0, which allows no warping")


def test_the_keyboard_alone_will_do(page, site):
    def reach(selector):
        for _ in range(40):
            if page.locator(f"{selector}:focus").count():
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {selector}")

    def type_at(selector, *keys):
        reach(selector)
        for key in keys:
            page.keyboard.press(key)
        settle(page)

    visit(page, site)
    with page.expect_file_chooser():
        type_at("[type=file]", "Space")
    type_at("a.tile", "Enter")
    type_at("a:text-is('Search')", "Enter")
    expect(page.locator(".tabs :focus")).to_have_text("Search")
    type_at(".segments input", "ArrowRight", "ArrowRight")
    up, down, right = ["ArrowUp"], ["ArrowDown"], ["ArrowRight"]
    type_at(".pad", *down * 4, *right * 6, *up * 8, *right * 16, *down * 8, *right * 10, "Enter")
    found = hits(page)
    assert found[0].startswith("cylinder")
    type_at("[aria-label='Zoom in']", "Enter")
    assert page.locator("line-plot").last.evaluate("(plot) => plot.options.scales.x.range") == [32, 95]
    type_at(".hits input", "ArrowDown")
    plotted(page, f"The query against {found[1]}")


def test_channels(page, site):
    values = site.get("moves/series/move-1")["values"]
    visit(page, site, "moves/one?id=move-1")
    expect(page.locator("line-plot")).to_have_count(6)
    page.get_by_label("Channels").select_option("6")
    assert plotted(page, "Plot of h")[1] == values[7]
    press(page, "Find its neighbours", "link")
    page.get_by_label("Channel").select_option(label="c")
    settle(page)
    assert plotted(page, "The query over")[-1] == values[2]
    switch(page, "Paste")
    page.get_by_label("Values").fill("\n".join("\t".join(map(str, point)) for point in zip(*values, strict=True)))
    press(page, "Search")
    assert hits(page)[0] == "move-1"
    switch(page, "Draw")
    page.locator(".pad").click()
    settle(page)
    assert np.abs(np.array(plotted(page, "The query over")[-1]) - 1e8).max() < 100  # in the collection's own units


def test_matches_in_a_long_recording_that_is_never_fetched(page, site):
    sizes = []
    page.on("response", lambda reply: "/v1/" in reply.url and sizes.append(int(reply.headers["content-length"])))
    visit(page, site, "pump/one?id=p1")
    assert page.locator(".tabs a").all_text_contents() == ["Series", "Patterns", "Data and jobs"]
    assert max(plotted(page, "Plot of p1")[1]) == pytest.approx(PATTERN.max(), abs=6)
    drag(page, 1 / 2, 3 / 4)
    xs = plotted(page, "Plot of p1")[0]
    assert (xs[0], xs[-1]) == pytest.approx((1e6, 1.5e6), rel=0.01)

    visit(page, site, f"pump/one?id=p1&start={SPOTS[0]}&stop={SPOTS[0] + 200}")
    press(page, "Find the stretch that is shown")
    assert page.locator(".hits .hint").all_text_contents()[:2] == [f"at {spot:,}" for spot in SPOTS[1:]]
    expect(page.get_by_role("heading", name="10 matches in p1")).to_be_visible()
    xs, stored, query = plotted(page, "Plot of p1")
    assert xs == list(range(SPOTS[1] - 200, SPOTS[1] + 400))
    np.testing.assert_allclose(query[200:400], stored[200:400], atol=5)
    assert max(sizes) < 200_000


def ticks(page):
    """The labels along the first plot, as they are drawn anew."""
    return page.locator("line-plot").first.evaluate(
        """async (plot) => {
            let labels;
            const [x, y] = plot.options.axes;
            const axes = [{ ...x, values: (...args) => (labels = x.values(...args)) }, y];
            const chart = new uPlot({ ...plot.options, width: 600, axes }, plot.data, document.createElement("div"));
            await new Promise((done) => setTimeout(done));
            chart.destroy();
            return labels;
        }"""
    )


@pytest.mark.parametrize(
    ("times", "steps", "label"),
    [
        ({"timestamps": [10, 10.5, 14]}, [0.5, 3.5], "12"),
        ({"timestamps": ["2024-03-01 12:00", "2024-03-01 13", "2024-03-01 15:00:00"]}, [3600, 7200], "14:00"),
        (
            {"timestamps": [f"2024-03-31T{time}" for time in ("01+01", "03+0200", "04+02:00")]},
            [3600] * 2,
            "01:00\n2024-03-31",
        ),
        ({"start": "2024-01-01", "interval": "P3M"}, [91 * 86400] * 2, "2024-04"),
        ({"start": "2024-03-01T12:00:00Z", "interval": 1e-4}, [1e-4] * 2, "0.0001"),
        ({"start": 1_700_000_000_000_000_000, "interval": 1_024_000}, [1_024_000] * 2, "1,000,000"),
        ({"start": "2024-W09-5", "interval": 60}, [1, 1], "1"),  # which is left to point numbers
    ],
)
def test_a_series_is_plotted_against_its_times(page, site, times, steps, label):
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "America/St_Johns"})
    site.call("PUT", "timed", {"lengths": "any"})
    site.post("timed/series", series=[{"id": "t", "values": [1, 3, 2], **times}])
    visit(page, site, "timed/one?id=t")
    assert np.diff(plotted(page, "Plot of t")[0]) == pytest.approx(steps, abs=1e-6)
    assert label in ticks(page)


def test_matches_and_zooms_lie_at_their_times(page, site):
    values, times = np.random.default_rng(0).normal(size=6000), np.r_[:3001, 9001:12_000]
    values[500:700] = values[3001:3201] = PATTERN
    site.call("PUT", "gapped", {"lengths": "any"})
    site.post("gapped/series", series=[{"id": "g", "values": values.tolist(), "timestamps": times.tolist()}])
    visit(page, site, "gapped/one?id=g")
    assert not [x for x in plotted(page, "Plot of g")[0] if 3004 < x < 9001]
    drag(page, 10 / 12, 11 / 12)
    xs = plotted(page, "Plot of g")[0]
    assert (xs[0], xs[-1]) == pytest.approx((10_000, 11_000), abs=20)

    visit(page, site, "gapped/patterns?id=g&start=500&stop=700")
    xs, _, query = plotted(page, "Plot of g")
    assert xs == times[2801:3401].tolist()
    np.testing.assert_allclose(query[200:400], PATTERN, atol=1e-6)


def test_the_confusion_matrix(page, site):
    visit(page, site, "demo/accuracy")
    page.get_by_label("Measure").select_option("euclidean")
    page.get_by_label("Voters").fill("40")
    page.get_by_role("button", name="Evaluate").click()
    run_job(page, site, "evaluate")
    page.locator(".heat").wait_for()
    page.reload()
    settle(page)
    result = site.get(f"/v1/jobs/{page.url.rpartition('=')[2]}")["result"]
    cells = page.locator(".heat tbody td").all_text_contents()
    assert [int(text or 0) for text in cells] == np.ravel(result["confusion"]["matrix"]).tolist()
    expect(page.locator(".card", has_text="Mistakes").locator("tbody tr").first).to_contain_text(
        result["mistakes"][0]["id"]
    )


def test_the_dendrogram(page, site):
    def members():
        rows = page.locator(".tree li").all_text_contents()
        return [int(folded[1]) if (folded := re.match(r"(\d+) series", row)) else 1 for row in rows]

    visit(page, site, "demo/clusters")
    page.get_by_label("Clusters").fill("3")
    page.get_by_role("button", name="Cluster").click()
    run_job(page, site, "cluster")
    expect(page.get_by_role("heading", name="93 series in 3 clusters")).to_be_visible()
    settle(page)
    top = members()
    assert (len(top), sum(top), page.locator(".tree [role=img] path").count()) == (32, 93, 62)
    expect(page.locator(".tree .between")).to_have_count(4)  # both arms of the two merges that join three clusters
    page.locator(".tree li").nth(top.index(max(top))).get_by_role("button").click()
    settle(page)
    assert sum(members()) == max(top)
    page.get_by_role("button", name="Up").click()
    settle(page)
    assert members() == top


def test_the_dcs_grid(page, site):
    dcs = site.get("demo")["classifier"]["measures"]["dcs"]
    visit(page, site, "demo/training")
    shown = page.locator(".heat").first.locator("tbody td").all_text_contents()
    np.testing.assert_allclose(list(map(int, shown)), 100 * np.ravel(dcs["grid"]["accuracy"]), atol=0.501)
    chosen = page.locator(".heat").last.locator(".chosen").get_attribute("title")
    assert chosen.startswith("epsilon {epsilon:g}, delta {delta}:".format(**dcs["params"]))


def test_the_loss_and_recall_curves_appear_when_the_index_is_built(page, site):
    site.upload("walks", "walks.npy", npy(np.random.default_rng(0).normal(size=(6000, 32)).cumsum(axis=1)))
    site.post("walks/index", train_seconds=0.5)
    visit(page, site, "walks/training")
    expect(page.locator("main")).to_contain_text("No index yet")
    run_job(page, site, "index")
    report = site.get("walks")["index"]["report"]
    assert plotted(page, "compression loss")[1] == [point["compression"] for point in report["training"]["loss"]]
    efforts, recalls, *_ = plotted(page, "Recall against effort")
    assert {effort: recall for effort, recall in zip(efforts, recalls, strict=True) if recall is not None} == {
        point["examined"]: point["recall"] for point in report["recall"]["1"]
    }
    page.set_viewport_size(PHONE)
    page.reload()
    settle(page)
    assert overflow(page) == 0


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_view_fits_and_shows_its_call(page, site, size):
    evaluation, clustering = (site.finish(site.post(f"demo/{route}"))["id"] for route in ("evaluations", "clusterings"))
    page.set_viewport_size(size)
    for address in [
        "",
        *("demo/series", "demo/search", "demo/classify?id=unknown-0", "demo/patterns", "demo/training", "demo/data"),
        *(f"demo/accuracy?job={evaluation}", f"demo/clusters?job={clustering}", "moves/one?id=move-0", "pump/patterns"),
    ]:
        visit(page, site, address)
        page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
        expect(page.locator(".curl pre").first).to_contain_text("curl 'http://127.0.0.1")
        settle(page)
        assert (overflow(page), page.get_by_role("alert").count()) == (0, 0), address


def test_empty_and_missing_things_say_what_to_do(page, site):
    for address, text in [
        ("nothing/search", "no series yet"),
        ("moves/classify", "set label_column"),
        ("absent", "no collection"),
        ("demo/one?id=absent", "no series 'absent'"),
        ("demo/accuracy?job=absent", "no job"),
        ("demo/constructor", "cylinder-0"),
    ]:
        visit(page, site, address)
        expect(page.locator("main")).to_contain_text(text, ignore_case=True)
    visit(page, site, "demo/classify")
    drop(page, "short.csv", "id,t0,t1,t2\nstub,1,2,3\nother,3,1,2\n")
    expect(page.get_by_role("alert")).to_contain_text("“stub” has 3 points")
    page.context.set_offline(True)
    visit(page, site, "demo/search")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.context.set_offline(False)
    press(page, "Try again")
    assert len(hits(page)) == 10


def test_light_and_dark(page, site):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    page.emulate_media(color_scheme="dark")
    visit(page, site, "demo/search")
    assert brightness() < 50
    press(page, "Switch between light and dark")
    plotted(page, "The query over")
    page.reload()
    settle(page)
    assert brightness() > 200
