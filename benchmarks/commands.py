"""How long the command line takes from its start to its end, on generated series."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import WAVEKIN, table
from benchmarks.timing import timed


def run(bench):
    walks = np.random.default_rng(0).normal(size=(101_000, 128)).cumsum(axis=1).astype(np.float32)
    with bench.scratch() as folder, bench.server(Path(folder, "data")) as server:
        np.save(stored := Path(folder, "stored.npy"), walks[:1000])
        np.save(Path(folder, "100000.npy"), walks[1000:])
        for count in (10, 10_000):
            np.savetxt(Path(folder, f"{count}.csv"), walks[1000 : 1000 + count], "%.5f", ",")
        server.import_file("c", stored)
        server.settle("c")
        settings = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        settings["WAVEKIN_URL"] = f"http://127.0.0.1:{server.port}"

        def seconds(*line):
            return timed(lambda: subprocess.run(line, cwd=folder, env=settings, check=True, capture_output=True))[0]

        rows = [
            {
                "Command": "`python -c pass`",
                "ms": 1e3 * statistics.median(seconds(sys.executable, "-c", "pass") for _ in range(9)),
            }
        ]
        for words, rounds in [
            ("--help", 9),
            ("collections", 9),
            ("query c 10.csv", 9),
            ("query c 10000.csv -k 1 --json", 3),
            ("query c 100000.npy -k 1 --json", 3),
            ("query c 100000.npy -k 1", 3),
        ]:
            took = statistics.median(seconds(WAVEKIN, *words.split()) for _ in range(rounds))
            rows.append({"Command": f"`wavekin {words}`", "ms": 1e3 * took})
    table("The command line", rows)
