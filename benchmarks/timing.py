"""Timing, the same for Wavekin and for its peers."""

import time


def timed(work):
    """The seconds that one call takes, and its result."""
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def best_of(work, rounds=3, seconds=2.0):
    """As `timed`, for the fastest of a few calls. A slow call is not repeated."""
    runs = [timed(work)]
    while len(runs) < rounds and sum(took for took, _ in runs) < seconds:
        runs.append(timed(work))
    return min(runs, key=lambda run: run[0])


def each(work, items, rounds=3):
    """The mean seconds for one item, called one at a time, and the results."""
    work(items[-1])
    took, results = best_of(lambda: [work(item) for item in items], rounds)
    return took / len(items), results
