"""The job loop: claim a job, keep its lease alive while it runs, and record how it ended."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress

from app import logs
from app.catalog.catalog import Catalog
from app.errors import Unavailable, WavekinError
from app.kernels import pool
from app.storage import jobs, replies
from app.storage.jobs import Job, LeaseLost
from workers import clustering, compacting, evaluating, importing, indexing, tuning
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

_POLL_SECONDS, _RENEW_SECONDS, _SWEEP_SECONDS = 0.1, 0.5, 30.0

logger = logging.getLogger("wavekin.worker")


class Worker:
    def __init__(self, catalog: Catalog, handlers: Handlers) -> None:
        self._catalog, self._handlers = catalog, handlers
        self._running: Job | None = None

    def run_next(self) -> bool:
        """False if no job is due."""
        database, kinds = self._catalog.database, list(self._handlers)
        with database.reading() as tx:
            if not jobs.any_claimable(tx, kinds):
                return False
        with database.writing() as tx:
            job = self._running = jobs.claim(tx, kinds)
        if job:
            task, ended = Task(self._catalog, job), threading.Event()
            renewer = threading.Thread(target=self._renew, args=(task, ended), daemon=True)
            renewer.start()
            try:
                with suppress(LeaseLost), logs.tagged(job_id=job.id, request_id=job.request_id):
                    self._run(task)
            finally:
                ended.set()
                renewer.join()
                self._running = None
                self._catalog.forget_all()
        return job is not None

    def _run(self, task: Task) -> None:
        job = task.job
        logger.info("%s job %s on %s started", job.kind, job.id, job.collection)
        try:
            with pool.checking(task.check):
                return self._handlers[job.kind](task)
        except LeaseLost:
            raise
        except WavekinError as error:
            cause, retry = {"code": error.code, "message": error.message}, isinstance(error, Unavailable)
        except Exception as error:
            logger.exception("%s job %s failed", job.kind, job.id)
            message = f"{type(error).__name__}: {str(error)[:300]}".encode(errors="replace").decode()
            cause, retry = {"code": "job_failed", "message": message}, True
        with self._catalog.database.writing() as tx:
            return jobs.fail(tx, job, cause, retry=retry)

    def _renew(self, task: Task, ended: threading.Event) -> None:
        while not (ended.wait(_RENEW_SECONDS) or task.lost):
            try:
                with suppress(Unavailable), self._catalog.database.writing() as tx:
                    jobs.renew(tx, task.job, round(task.done, 3))
            except LeaseLost:
                task.lost = True

    def sweep(self) -> None:
        self._catalog.blobs.collect_garbage()
        with self._catalog.database.writing() as tx:
            jobs.forget_old(tx)
            replies.forget_old(tx)

    def run_forever(self) -> None:
        with self._catalog.bell.listening() if "import" in self._handlers else nullcontext(time.sleep) as sleep:
            self._poll(sleep)

    def _poll(self, sleep: Callable[[float], None]) -> None:
        swept = time.monotonic()
        while True:
            try:
                if not self.run_next():
                    sleep(_POLL_SECONDS)
                if time.monotonic() > swept + _SWEEP_SECONDS:
                    swept = time.monotonic()
                    self.sweep()
            except Unavailable as error:
                logger.warning("%s", error.message)
                time.sleep(1)

    def hand_back(self) -> None:
        """Before the process ends, so that its job need not wait for the lease to run out."""
        if job := self._running:
            with suppress(LeaseLost, Unavailable), self._catalog.database.writing() as tx:
                jobs.release(tx, job)
