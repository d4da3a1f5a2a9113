"""The job loop: claim a job, keep its lease alive while it runs, and record how it ended."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial

from app import capacity, limits, logs
from app.catalog.catalog import Catalog
from app.errors import TimedOut, Unavailable, WavekinError, disk_full, is_disk_full
from app.kernels import pool
from app.storage import jobs, relay, replies
from app.storage.jobs import Job, LeaseLost
from app.storage.waiting import Outage
from workers import clustering, compacting, evaluating, head_start, importing, indexing, tuning
from workers.head_start import HeadStart
from workers.task import Task

Handlers = Mapping[str, Callable[[Task], None]]

# Each lane is a process, so that no long job holds up an import, and a job that kills its process harms no other.
LANES: dict[str, Handlers] = {
    "data": {"import": importing.run, "compact": compacting.run},
    "compute": {
        "index": indexing.run,
        "tune": tuning.tune,
        "dictionaries": tuning.build_dictionaries,
        "evaluate": evaluating.run,
        "cluster": clustering.run,
    },
}

_POLL_SECONDS, _RENEW_SECONDS, _SWEEP_SECONDS, _CALM_SECONDS = 0.1, 0.5, 30.0, 3.0
STUCK_SECONDS = 30  # for a job to stop, once it is cancelled or overdue

logger = logging.getLogger("wavekin.worker")


def _reported(error: Exception) -> WavekinError:
    if isinstance(error, WavekinError):
        return error
    if is_disk_full(error):
        return disk_full()
    logger.error("The job failed", exc_info=error)
    return Unavailable("job_failed", f"{type(error).__name__}: {str(error)[:300]}".encode(errors="replace").decode())


class Worker:
    def __init__(
        self,
        catalog: Catalog,
        handlers: Handlers,
        alarm: Callable[[int], object] = lambda _: None,
        *,
        keeps_memory: bool = False,
    ) -> None:
        """`alarm` is as `signal.alarm`. Nothing but the end of its process can stop a job inside a kernel.

        One that `keeps_memory` hands back what its jobs have freed only as it sweeps.
        """
        self._catalog, self._handlers, self._alarm, self._keeps_memory = catalog, handlers, alarm, keeps_memory
        self._running: Job | None = None
        self._early: dict[str, HeadStart] = {}  # by the token that its job has; one at most

    def _next_due(self, *, take_over: bool = True) -> Job | None:
        with self._catalog.database.reading() as tx:
            return jobs.next_claimable(tx, list(self._handlers), take_over=take_over)

    def run_next(self, *, take_over: bool = True) -> bool:
        """False if no job is due."""
        if not self._next_due(take_over=take_over):
            return False
        with self._catalog.database.writing() as tx:
            job = self._running = jobs.claim(tx, list(self._handlers), take_over=take_over)
        if job:
            task, ended = Task(self._catalog, job), threading.Event()
            task.head_start, self._early = self._early.get(job.params.get("token", "")), {}
            allowed = limits.JOB_SECONDS + (job.params.get("train_seconds") or 0)
            self._alarm(int(allowed) + 2 * STUCK_SECONDS)  # for a call that keeps even the renewer from running
            renewer = threading.Thread(target=self._renew, args=(task, ended, allowed), daemon=True)
            renewer.start()
            try:
                with suppress(LeaseLost), logs.tagged(job_id=job.id, request_id=job.request_id):
                    self._run(task)
            finally:
                ended.set()
                renewer.join()
                self._alarm(0)
                self._running = None
                self._catalog.forget_all()
                if not self._keeps_memory:
                    capacity.hand_back()
        return job is not None

    def _run(self, task: Task) -> None:
        job = task.job
        logger.info("%s job %s on %s started", job.kind, job.id, job.collection)
        try:
            with pool.checking(task.check):
                self._handlers[job.kind](task)
        except LeaseLost:
            raise
        except Exception as error:  # kept in a variable, it would make a cycle that holds all of the job's arrays
            self._record(job, _reported(error))

    def _record(self, job: Job, error: WavekinError) -> None:
        """It waits for the database: a lease that ran out meanwhile would be taken for a dead worker's."""
        logger.warning("%s job %s on %s stopped: %s", job.kind, job.id, job.collection, error.code)
        cause = {"code": error.code, "message": error.message}
        while True:
            with suppress(Unavailable):
                with self._catalog.database.writing() as tx:
                    if isinstance(error, Outage):
                        jobs.wait_out(tx, job, cause)
                    else:
                        jobs.fail(tx, job, cause, retry=isinstance(error, Unavailable))
                return
            time.sleep(_RENEW_SECONDS)

    def _renew(self, task: Task, ended: threading.Event, allowed: float) -> None:
        """Until the job ends. If it is cancelled, taken over or overdue first, tell it to stop, and set the alarm."""
        deadline = time.monotonic() + allowed
        with suppress(LeaseLost):
            while time.monotonic() < deadline:
                if ended.wait(_RENEW_SECONDS):
                    return
                with suppress(Unavailable), self._catalog.database.writing() as tx:
                    jobs.renew(tx, task.job, round(task.done, 3))
            message = f"The job was given up after {allowed:g} seconds. Give it less to do, or the worker more cores."
            self._record(task.job, TimedOut("deadline_exceeded", message))
        task.lost = True
        self._alarm(STUCK_SECONDS)

    def sweep(self) -> None:
        capacity.hand_back()
        self._catalog.blobs.collect_garbage()
        with self._catalog.database.writing() as tx:
            jobs.forget_old(tx)
            replies.forget_old(tx)

    def run_forever(self) -> None:
        with self._catalog.bell.listening(self._handlers) as sleep:
            self._poll(sleep)

    def _look_up_from_upload(self) -> Job | None:
        self._alarm(int(limits.JOB_SECONDS))  # for the reading that goes on between two such looks
        return self._next_due()

    def idle(self, sleep: Callable[..., None]) -> None:
        """Sleep, unless an upload begins meanwhile. Then read along with it, and run its job."""
        if "import" not in self._handlers:
            sleep()
        elif line := relay.answer(self._catalog.bell.relay_address, sleep):
            with closing(line):
                self._early = head_start.take(self._catalog, line, self._look_up_from_upload)
            self._alarm(0)
            try:
                self.run_next(take_over=False)
            finally:
                self._early = {}

    def _poll(self, sleep: Callable[..., None]) -> None:
        """All leases run out while the database is away, so after that their holders get time to renew them."""
        swept = troubled = time.monotonic()
        while True:
            try:
                started = time.monotonic()
                if not self.run_next(take_over=started > troubled + _CALM_SECONDS):
                    if time.monotonic() > started + jobs.LEASE_SECONDS / 3:  # merely to find no job
                        troubled = time.monotonic()
                    self.idle(partial(sleep, _POLL_SECONDS))
                if time.monotonic() > swept + _SWEEP_SECONDS:
                    swept = time.monotonic()
                    self.sweep()
            except Unavailable as error:
                logger.warning("%s", error.message)
                time.sleep(1)
                troubled = time.monotonic()

    def release_job(self) -> None:
        """Before the process ends, so that its job need not wait for the lease to run out."""
        if job := self._running:
            with suppress(LeaseLost, Unavailable), self._catalog.database.writing() as tx:
                jobs.release(tx, job)
