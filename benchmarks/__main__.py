"""Run the benchmarks, and print their tables as Markdown. Run nothing else meanwhile."""

import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks.harness import ROOT, Bench

SUITES = [
    "end_to_end",
    "imports",
    "accuracy",
    "classification",
    "knn",
    "recall",
    "serving",
    "upserts",
    "load",
    "overload",
    "growth",
    "live",
    "speed",
    "tightness",
    "training",
    "subsequences",
    "shards",
    "commands",
]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"by default, all of: {', '.join(SUITES)}")
parser.add_argument("--data", type=Path, required=True, help="the data folder")
parser.add_argument("--work", type=Path, help="a folder in which to keep windows and indexes for the next run")
parser.add_argument("--only", nargs="+", default=(), metavar="SET", help="run these data sets alone")
parser.add_argument("--peers", type=Path, default=ROOT / ".venv-peers/bin/python", help="the peers' Python")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no suite is called {unknown.pop()}")

with tempfile.TemporaryDirectory() as temporary:
    work = (options.work or Path(temporary)).resolve()
    work.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data.resolve(), work, tuple(options.only), options.peers)
    for suite in options.suites or SUITES:
        importlib.import_module(f"benchmarks.{suite}").run(bench)
