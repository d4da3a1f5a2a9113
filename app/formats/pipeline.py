"""Steps of a stream that run side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from app.kernels import pool

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS, _SPARE = 4, 3  # so many items are at hand at most, which bounds the memory


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but a few threads work in advance."""
    threads, pending = min(_THREADS, pool.threads()), deque[Future[Result]]()
    with ThreadPoolExecutor(threads, "ahead") as executor:
        for item in items:
            pending.append(executor.submit(work, item))
            if len(pending) > threads + _SPARE:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
