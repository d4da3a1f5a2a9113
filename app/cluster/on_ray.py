"""Shards as Ray actors, and their builds as Ray tasks. Ray places them, and restarts them when they are lost.

They read the store that their node's own WAVEKIN_* variables name, so no password travels through Ray.
"""

import gc
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

os.environ.update(RAY_AUTH_MODE="token", RAY_USAGE_STATS_ENABLED="0")  # Ray reads them as it is imported
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a call without a connection would start a cluster of its own

import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, OutOfMemoryError, RayActorError, WorkerCrashedError
from threadpoolctl import threadpool_limits

from app import secret_files
from app.catalog.catalog import Catalog
from app.catalog.warmup import warm_up
from app.cluster.shard import Address, Shard
from app.cluster.sharded import Sharded, Transport, addresses_of, run_apart
from app.config import Config
from app.errors import Unavailable
from app.kernels import pool
from app.storage.blobs import Blobs
from app.storage.log import Artifact, Record
from app.storage.waiting import Outage

WAIT_SECONDS = 10.0  # for a shard that shows no sign of life
_POLL_SECONDS, _TEND_SECONDS = 0.25, 0.5
_GONE = (RayActorError, ObjectLostError, OutOfMemoryError, WorkerCrashedError)

logger = logging.getLogger("wavekin.cluster")


def _open() -> Catalog:
    secret_files.load()  # Ray starts these processes, and not the `wavekin` command
    return Catalog(Config())


class ShardActor:
    """It answers nothing until it has loaded its share."""

    def __init__(self, address: Address) -> None:
        threadpool_limits(1, "blas")
        warm_up()
        gc.freeze()
        self._shard = Shard(_open(), address)
        self._shard.tend()
        threading.Thread(target=self._tend, args=(ray.get_runtime_context().current_actor,), daemon=True).start()

    def _tend(self, own_handle: Any) -> None:
        while self._shard.tend():
            time.sleep(_TEND_SECONDS)
        ray.kill(own_handle)

    def handle(self, message: bytes) -> bytes:
        return self._shard.handle(message)

    @ray.method(concurrency_group="pulse")
    def pulse(self) -> None:
        pass


def _run_apart(address: Address, message: bytes) -> bytes:
    os.nice(10)  # queries come first
    catalog = _open()
    with closing(catalog.database):
        return run_apart(catalog, address, message)


# An actor claims a token share of a processor, which keeps it off nodes that offer none and leaves room for a build.
_ACTOR: Any = ray.remote(  # type: ignore[call-overload]
    num_cpus=0.001,
    max_restarts=-1,
    max_concurrency=64,
    concurrency_groups={"pulse": 1},
    scheduling_strategy="SPREAD",
)(ShardActor)
_TASK: Any = ray.remote(num_cpus=0.9, max_calls=1, scheduling_strategy="SPREAD")(_run_apart)


def _lost(address: Address) -> Unavailable:
    message = f"Shard {address.share.shard} of {address.name!r} is starting, or has been lost and is coming back."
    return Outage("shard_unavailable", f"{message} Try again.")


class OnRay(Transport):
    def __init__(self, address: str) -> None:
        self._connected, self._actors = threading.Event(), dict[Address, Any]()
        self._pulses: dict[Address, tuple[float, Any]] = {}  # those not yet answered, with when the silence began
        self._in_use = weakref.WeakValueDictionary[Address, Sharded]()  # by their first shards
        self._patient_until = time.monotonic() + WAIT_SECONDS
        # Off the main thread, Ray leaves the signals alone, and local collections are served meanwhile.
        threading.Thread(target=self._connect, args=(address,), name="ray", daemon=True).start()

    def _connect(self, address: str) -> None:
        while not self._connected.is_set():
            try:
                ray.init(address, namespace="wavekin", log_to_driver=False, logging_level=logging.ERROR)
                self._connected.set()
            except Exception as error:
                logger.warning("Cannot join Ray at %s: %s", address, error)
                ray.shutdown()
                time.sleep(2)

    def _check_connected(self) -> None:
        if not self._connected.wait(self._patient_until - time.monotonic()):
            raise Outage("cluster_unavailable", "Ray cannot be reached. The server's log has the cause.")

    def collection(self, record: Record, blobs: Blobs, artifacts: dict[str, Artifact]) -> Sharded:
        """Handles last as long as this process holds the collection: nothing tells it that an idle actor has ended."""
        collection = super().collection(record, blobs, artifacts)
        addresses = addresses_of(collection)
        self._in_use[addresses[0]] = collection
        weakref.finalize(collection, self._let_go, addresses)
        return collection

    def _let_go(self, addresses: list[Address]) -> None:
        if addresses[0] not in self._in_use:  # at a later revision
            for address in addresses:
                self._actors.pop(address, None)
                self._pulses.pop(address, None)

    def _actor(self, address: Address) -> Any:
        if (actor := self._actors.get(address)) is None:
            self._check_connected()
            name = "{}/{}/{}".format(address.collection_id, *address.share)
            actor = _ACTOR.options(name=name, lifetime="detached", get_if_exists=True).remote(address)
            self._actors[address] = actor
        return actor

    def _check_pulse(self, address: Address) -> None:
        """Work may take minutes. What must not take long is a sign that the shard is there to do it.

        Requests share the wait, so once it is over they fail at once, and do not pile up.
        """
        since, pulse = self._pulses.get(address, (time.monotonic(), None))
        for _ in range(2):  # the second time with a new actor
            self._pulses[address] = since, (pulse := pulse or self._actor(address).pulse.remote())
            try:
                ray.get(pulse, timeout=_POLL_SECONDS)
                self._pulses.pop(address, None)
                return
            except GetTimeoutError:
                break
            except _GONE as error:
                if getattr(error, "actor_init_failed", False):
                    logger.warning("A shard of %s cannot start: %s", address.name, error)
                self._actors.pop(address, None)  # if it has ended for good, its name is free for a new one
                pulse = None
        if time.monotonic() > since + WAIT_SECONDS:
            raise _lost(address)

    def send(self, address: Address, message: bytes) -> Callable[[], bytes]:
        if address in self._pulses:
            self._check_pulse(address)
        first = self._actor(address).handle.remote(message)

        def reply() -> bytes:
            pending, failed_at = first, None
            while True:
                try:
                    return ray.get(pending, timeout=_POLL_SECONDS)  # type: ignore[no-any-return]
                except GetTimeoutError:
                    self._check_pulse(address)
                except _GONE:
                    failed_at = failed_at or time.monotonic()
                    if time.monotonic() > failed_at + WAIT_SECONDS:  # it may be this very message that kills it
                        raise _lost(address) from None
                    time.sleep(_POLL_SECONDS)
                    self._check_pulse(address)
                    pending = self._actor(address).handle.remote(message)
                pool.check()

        return reply

    def tell(self, address: Address, message: bytes) -> None:
        with suppress(Unavailable):
            self._actor(address).handle.remote(message)

    def start_apart(self, addresses: list[Address], message: bytes) -> list[bytes]:
        self._check_connected()
        tasks = [_TASK.remote(address, message) for address in addresses]
        try:
            while ray.wait(tasks, num_returns=len(tasks), timeout=_POLL_SECONDS)[1]:
                pool.check()
            return ray.get(tasks)
        except _GONE as error:
            raise Unavailable("shard_unavailable", "A shard's build kept dying. Check its node's memory.") from error
        finally:
            for task in tasks:
                ray.cancel(task, force=True)
