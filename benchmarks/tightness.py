"""The SEAnet paper's experiment: how tight the first answer is, against how many series the iSAX leaves gave."""

import matplotlib.pyplot as plt
import numpy as np
from threadpoolctl import threadpool_limits

from app.catalog.requests import Indexing
from app.index.index import Index, plain_request
from app.index.search import Plan
from benchmarks.harness import table
from tests import samples
from workers.indexing import fit

BUDGETS = (100, 300, 1000, 3000, 10_000)
VARIANTS = {
    "PAA": ({"summary": "paa"}, True),
    "PCA": ({"summary": "pca"}, True),
    "SEAnet-nD": ({"decoder": False}, True),
    "SEAnet": ({}, True),
    "SEAnet, uniform sample": ({"sampling": "uniform"}, True),
    "SEAnet, no SoS": ({}, False),
    "SEAnet, uniform, no SoS": ({"sampling": "uniform"}, False),
}


def _tightness(rows, asked, options, preserve_squares):
    members, options = np.arange(len(rows.places)), Indexing(**options)
    model = fit(rows, members, options, lambda _: None, preserve_squares=preserve_squares)
    index = Index.build(rows, members, model.book, model.summary, model.summaries)
    request = plain_request(asked, np.ones((1, len(members)), bool))
    nearest = index.nearest(rows, request, index.exact_plan(1), 1)[0].distances
    for budget in BUDGETS:
        visiting = request._replace(visits=index.leaves_by_summary(rows, asked, budget))
        yield (nearest / index.nearest(rows, visiting, Plan(0, budget, exact=False), 1)[0].distances).mean()


def _plot(results, path):
    figure, grid = plt.subplots(
        2, len(results), figsize=(3.2 * len(results) + 2, 6), squeeze=False, layout="constrained"
    )
    for column, (name, curves) in zip(grid.T, results.items(), strict=True):
        for axes, variants in zip(column, (list(VARIANTS)[:4], list(VARIANTS)[3:]), strict=True):
            for variant in variants:
                axes.semilogx(BUDGETS, curves[variant], ".-", label=variant, color=f"C{list(VARIANTS).index(variant)}")
            axes.set(title=name, xlabel="series examined")
    for row in grid:
        row[0].set_ylabel("first answer's tightness")
        row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(path, dpi=80)


def run(bench):
    results = {}
    for name in bench.chosen(["seismic", "vibration"]):
        series, queries = map(np.load, bench.windows(name, 200_000))
        rows, asked = samples.corpus(series[:, None]).rows, samples.places(queries[:, None])
        with threadpool_limits(1, "blas"):
            results[name] = {key: list(_tightness(rows, asked, *variant)) for key, variant in VARIANTS.items()}
    _plot(results, "tightness.png")
    rows = [
        {"Summary": key} | {name: f"{curves[key][0]:.3f} / {curves[key][-1]:.3f}" for name, curves in results.items()}
        for key in VARIANTS
    ]
    table("Tightness in 200,000 windows, at 100 / 10,000 series examined (plotted in tightness.png)", rows)
