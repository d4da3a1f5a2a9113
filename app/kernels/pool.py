"""Serial kernels spread over the cores. numba's own `parallel=True` can abort a threaded server."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import numba

CORES: int = numba.config.NUMBA_NUM_THREADS
_helpers = ThreadPoolExecutor(CORES, thread_name_prefix="kernels")
_allowance = ContextVar("threads", default=CORES)
_check = ContextVar[Callable[[], None]]("check", default=lambda: None)


@contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """Call `check` before each slice of work. It stops the work by raising."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def check() -> None:
    """For code that waits, and has no slices of its own."""
    _check.get()()


def threads() -> int:
    return _allowance.get()


@contextmanager
def limited_to(count: int) -> Iterator[None]:
    token = _allowance.set(count)
    try:
        yield
    finally:
        _allowance.reset(token)


def spread(work: Callable[[slice], object], count: int, step: int) -> None:
    """Call `work` on each slice of `step` out of `count` items.

    The caller works too and never waits for a helper that has not begun, so busy helpers cannot hold it up.
    """
    parts = [slice(start, min(start + step, count)) for start in reversed(range(0, count, step))]
    if len(parts) == 1:
        _check.get()()
        work(parts[0])
        return
    lock, check = threading.Lock(), _check.get()

    def take() -> slice | None:
        with lock:
            return parts.pop() if parts else None

    def drain() -> None:
        try:
            with limited_to(1), checking(check):
                while part := take():
                    check()
                    work(part)
        finally:
            with lock:
                parts.clear()

    helpers = [_helpers.submit(drain) for _ in range(min(threads(), len(parts)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def share(count: int, most: int) -> int:
    """A step for `spread` that gives each thread a few slices, of at most `most` items."""
    return max(1, min(most, count if threads() == 1 else -(-count // (4 * threads()))))
