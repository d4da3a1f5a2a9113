"""The queue: order, leases, fencing and retries."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.storage import jobs, tables

ERROR = {"code": "broken", "message": "It broke."}


@pytest.fixture
def do(catalog):
    """Call a function of the queue in a transaction of its own."""

    def do(function, *args, **options):
        with catalog.database.writing() as tx:
            return function(tx, *args, **options)

    return do


def enqueue(tx, collection="c", kind="work", delay=None):
    return jobs.enqueue(tx, kind, collection, None, {}, delay)


def claim(tx):
    return jobs.claim(tx, ["work"])


def let_time_pass(tx):
    tx.execute(tables.jobs.update().values(due_at=0))


def test_asked_jobs_go_first_and_those_of_one_collection_in_turn(do):
    do(enqueue, "later", delay=1000)
    do(enqueue, kind="another")
    automatic, first, second, other = do(enqueue, "a", delay=0), do(enqueue), do(enqueue), do(enqueue, "d")
    claimed = [do(claim) for _ in range(3)]
    assert [job.id for job in claimed] == [first.id, other.id, automatic.id]
    assert do(claim) is None
    do(jobs.succeed, claimed[0], {})
    assert do(claim).id == second.id


def test_each_job_goes_to_one_worker(do):
    queued = [do(enqueue, f"c{n}").id for n in range(40)]
    with ThreadPoolExecutor(8) as threads:
        shares = threads.map(lambda _: [job.id for job in iter(lambda: do(claim), None)], range(8))
        assert sorted(job for share in shares for job in share) == sorted(queued)


def test_a_worker_whose_lease_ran_out_is_fenced_off(do):
    do(enqueue)
    frozen = do(claim)
    do(let_time_pass)
    do(jobs.renew, frozen, 0.5)
    assert do(claim) is None
    do(let_time_pass)
    heir = do(claim)
    assert (heir.id, heir.attempt, heir.progress) == (frozen.id, 2, 0)
    for write in (
        lambda tx: jobs.renew(tx, frozen, 0.9),
        lambda tx: jobs.succeed(tx, frozen, {}),
        lambda tx: jobs.fail(tx, frozen, ERROR, retry=False),
        lambda tx: jobs.release(tx, frozen),
    ):
        with pytest.raises(jobs.LeaseLost):
            do(write)
    assert do(jobs.get, heir.id) == heir


def test_a_job_that_keeps_losing_its_worker_fails_and_the_next_runs(do):
    poison, sound = do(enqueue), do(enqueue)
    for _ in range(jobs.MOST_FAILURES):
        assert do(claim).id == poison.id
        do(let_time_pass)
    assert do(claim).id == sound.id
    assert (do(jobs.get, poison.id).state, do(jobs.get, poison.id).error["code"]) == ("failed", "worker_lost")


def test_retries_wait_and_are_few(do):
    job = do(enqueue)
    for _ in range(jobs.MOST_FAILURES):
        do(let_time_pass)
        before = time.time()
        do(jobs.fail, do(claim), ERROR, retry=True)
        assert do(jobs.get, job.id).due_at >= before + 1
    assert (do(jobs.get, job.id).state, do(jobs.get, job.id).error) == ("failed", ERROR)


def test_handing_a_job_back_is_no_failure(do):
    do(enqueue)
    for _ in range(2 * jobs.MOST_FAILURES):
        do(jobs.release, do(claim))
    assert do(claim).failures == 0


def test_only_long_finished_jobs_are_forgotten(do):
    queued, recent, old = do(enqueue), do(enqueue), do(enqueue)
    do(jobs.cancel, id=recent.id)
    do(lambda tx: tx.execute(tables.jobs.update().filter_by(id=old.id).values(state="failed", finished_at=1)))
    do(jobs.forget_old)
    assert [job.id for job in do(jobs.recent, 9)] == [recent.id, queued.id]
