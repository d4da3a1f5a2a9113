"""The service's real processes, forked from one that has loaded the kernels, so that a restart takes no time.

Their clocks and thresholds are set low, so that leases run out, logs fold and blobs are removed every few seconds.
"""

import multiprocessing
import os
import sys
import threading

from app.catalog import planner, writes
from app.catalog.warmup import warm_up
from app.cli import service
from app.storage import cache, garbage, jobs
from workers import __main__ as lanes
from workers import compacting, loop

HASTE = {
    jobs: {"LEASE_SECONDS": 2.0},
    garbage: {"RETIRED_SECONDS": 5.0, "UNNAMED_SECONDS": 10.0, "PIN_SECONDS": 6.0},  # a pin comes within the grace
    cache: {"PRUNE_SECONDS": 1.0},
    loop: {"_SWEEP_SECONDS": 0.5, "_CALM_SECONDS": 0.0},
    planner: {"MOST_COMMITS": 32, "_QUIET_SECONDS": 0.2, "_LONGEST_WAIT": 0.5, "_RETRY_SECONDS": 0.0},
    compacting: {"_LAG_SECONDS": 0.2, "_SMALL_BYTES": 0},
    writes: {"INLINE_BYTES": 16 << 10},
}


def run(role, port, variables, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    os.environ.update(variables)
    for module, values in HASTE.items():
        for name, value in values.items():
            assert hasattr(module, name), name
            setattr(module, name, value)
    test = multiprocessing.parent_process()
    if role != "api":
        sys.stdin = os.fdopen(test.sentinel)  # so the test is its supervisor
        os.nice = lambda _: 0  # or on a busy machine, no index would get built between two kills
        return lanes.main(role)
    threading.Thread(target=lambda: (test.join(), os._exit(0)), daemon=True).start()
    return service.serve("127.0.0.1", port, 1, worker=False, with_demo=False)


if "forkserver" in sys.orig_argv[-1]:
    warm_up()
