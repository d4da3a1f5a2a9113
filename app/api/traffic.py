"""How much one process takes on at once, and when it gives a request up."""

import asyncio
import math
import re
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from app import capacity, limits
from app.errors import TimedOut, TooLarge, Unavailable
from app.kernels import pool

T = TypeVar("T")

SLOW_AT_ONCE = max(4, pool.CORES)
THREADS = SLOW_AT_ONCE + limits.WAITING + 32  # so many are always left for quick work
_SLOW_WORKING, _SLOW_IN_ALL = 0.1, 2.0  # seconds; work that waits for shards takes none of its own thread's time
_PARSED_BYTES = {b",": 96, b":": 128, b"[": 256, b"{": 1024}  # of the Python objects that a mark stands for
_CLAIM_STEP = 4 << 20  # bytes that a body claims between two looks at the free memory
_ALWAYS_SERVED = ("/healthz", "/readyz", "/metrics")
_SPOOLED = re.compile(r"/v1/collections/[^/]+/imports")  # whose body goes to the disk, and not into memory


@dataclass
class _Request:
    deadline: float
    is_gone: Callable[[], bool]
    claimed: int = 0  # bytes of memory, for its body


_request = ContextVar[_Request]("request")


class _NoTurn(Exception):
    """Unwinds slow work, so that it holds no lock while it waits."""


def _overloaded(cause: str) -> Unavailable:
    return Unavailable("overloaded", f"The server has {cause}. Try again shortly, and send fewer at once.")


def _count(mark: bytes, chunk: bytes) -> int:
    """NumPy is eight times as fast on a long chunk, and slower on a short one."""
    return chunk.count(mark) if len(chunk) < 8192 else int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == mark[0]))


def parsed_size(chunk: bytes) -> int:
    """The memory that a piece of JSON takes at the worst moment, and a little more: see benchmarks/overload.py."""
    return 4 * len(chunk) + sum(size * _count(mark, chunk) for mark, size in _PARSED_BYTES.items())


class Traffic:
    def __init__(self, request_seconds: float) -> None:
        self._request_seconds, self._stop_at = request_seconds, math.inf
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="search")
        self._turns = threading.Condition()
        self.waiting: deque[object] = deque()
        self.requests = self.slow = 0
        self._claimed = 0

    @contextmanager
    def admitting(self, scope: Scope, receive: Receive) -> Iterator[Receive]:
        """Count a request in. What it receives through the result is charged to the memory that is free."""
        if self.requests >= limits.REQUESTS and scope["path"] not in _ALWAYS_SERVED:
            raise _overloaded(f"{limits.REQUESTS} requests under way")
        request = _Request(time.monotonic() + self._request_seconds, scope.get("is_gone", lambda: False))

        async def charged() -> Message:
            message = await receive()
            if chunk := message.get("body"):
                self._claim(request, parsed_size(chunk))
                request.deadline = time.monotonic() + self._request_seconds
            return message

        self.requests, token = self.requests + 1, _request.set(request)
        try:
            yield receive if _SPOOLED.fullmatch(scope["path"]) else charged
        finally:
            self.requests, self._claimed = self.requests - 1, self._claimed - request.claimed
            _request.reset(token)

    def _claim(self, request: _Request, size: int) -> None:
        """Bodies take their memory only once they are whole, so what they will take is counted as they come."""
        before = request.claimed
        request.claimed, self._claimed = before + size, self._claimed + size
        if request.claimed // _CLAIM_STEP > before // _CLAIM_STEP and self._claimed > capacity.WORTH_ASKING:
            if request.claimed > (most := capacity.limit() // 2):
                message = f"Reading this body would take over {most >> 20} MiB, half of the server's memory."
                raise TooLarge("not_enough_memory", f"{message} Split it, or send a file to /imports.")
            capacity.require(min(self._claimed, 2 * most))

    def in_thread(self, work: Callable[..., T], *args: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, work, *args)

    def _check(self, request: _Request) -> None:
        """Raise if nobody wants the request any more, or its time is up."""
        if request.is_gone():
            raise ClientDisconnect
        if (now := time.monotonic()) > self._stop_at:
            raise Unavailable("shutting_down", "The server is shutting down, and gave this request up. Try again.")
        if now > request.deadline:
            message = f"This request was given up after {self._request_seconds:g} seconds."
            raise TimedOut("deadline_exceeded", f"{message} Send fewer series at once, narrow the band, or filter.")

    def _take_turn(self, ticket: object) -> bool:
        """Whether a turn was free for the holder of this ticket. Work that has not waited yet has None."""
        with self._turns:
            free = self.slow < SLOW_AT_ONCE and (not self.waiting or self.waiting[0] is ticket)
            self.slow += free
            return free

    def _await_turn(self, request: _Request) -> None:
        with self._turns:
            if len(self.waiting) >= limits.WAITING:
                raise _overloaded(f"{self.slow} slow requests under way and {limits.WAITING} waiting") from None
            self.waiting.append(ticket := object())
            try:
                while not self._take_turn(ticket):
                    self._check(request)
                    self._turns.wait(0.1)
            finally:
                self.waiting.remove(ticket)
                self._turns.notify_all()

    def run(self, work: Callable[[], T]) -> T:
        """Do work that changes nothing, in the calling thread, for as long as its request is wanted.

        Nothing is guessed about its cost. Work that proves slow needs one of a few turns to go on. If none is free it
        is dropped, and starts again when one is, so slow requests can never crowd out the quick ones.
        """
        request, thread, has_turn = _request.get(), threading.get_ident(), False
        worked_until, waited_until = time.thread_time() + _SLOW_WORKING, time.monotonic() + _SLOW_IN_ALL

        def check() -> None:
            nonlocal has_turn
            self._check(request)
            if has_turn or threading.get_ident() != thread:
                return
            slow = time.thread_time() > worked_until or time.monotonic() > waited_until
            if slow and not (has_turn := self._take_turn(None)):
                raise _NoTurn

        self._check(request)
        try:
            with pool.checking(check):
                try:
                    return work()
                except _NoTurn:
                    pass  # and wait outside the handler, whose traceback holds the work's memory
                self._await_turn(request)
                has_turn = True
                return work()
        finally:
            if has_turn:
                with self._turns:
                    self.slow -= 1
                    self._turns.notify_all()

    def stop_in(self, seconds: float) -> None:
        self._stop_at = time.monotonic() + seconds

    def close(self) -> None:
        self.stop_in(0)
        self._threads.shutdown(wait=False, cancel_futures=True)
