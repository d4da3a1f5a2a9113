"""Routes that start jobs, and that watch them."""

import hashlib
from contextlib import closing
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection
from starlette.concurrency import run_in_threadpool

from app import logs
from app.api import replies
from app.api.bodies import FILE_BODY, StrictRoute, read_upload
from app.api.guard import Caller
from app.api.parameters import Name, TheCaller, TheCatalog
from app.api.responses import json_reply
from app.api.retries import Idempotency, IdempotencyKey, first_reply, once_for
from app.catalog import analysis, reads, requests
from app.catalog.catalog import Catalog
from app.catalog.settings import NAME_PATTERN
from app.errors import NotFound, quoted
from app.formats.options import Importing
from app.formats.registry import format_of
from app.formats.source import split_name
from app.storage import jobs, relay
from app.storage.blobs import reaching_the_store

router = APIRouter(prefix="/v1", route_class=StrictRoute, tags=["jobs"])

_STARTS: dict[str, Any] = {"status_code": 202, "response_model": replies.Job}


def _accepted(catalog: Catalog, job: dict[str, Any]) -> Response:
    catalog.bell.ring(job["kind"])
    logs.note(job_id=job["id"])
    return json_reply(job, 202, {"Location": f"/v1/jobs/{job['id']}"})


@router.post("/collections/{name}/imports", openapi_extra={"requestBody": FILE_BODY}, **_STARTS)
async def import_file(
    catalog: TheCatalog,
    name: Name,
    options: Annotated[Importing, Query()],
    request: Request,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Import the file that is the body, all or nothing. A missing collection is created to fit it."""
    kind = format_of(named := split_name(options.filename), options)  # an unknown one is refused before the upload
    size, digest = int(request.headers.get("content-length", 0)), hashlib.sha256()
    announced = requests.Announcement(collection=name, request=options, size=size)
    with reaching_the_store(), catalog.blobs.spool(paced=True) as file, closing(relay.Sender()) as worker:
        if kind == "csv" and not named.gzipped and size >= relay.WORTHWHILE:
            worker.open(catalog.bell.relay_address, announced.model_dump_json().encode())

        def keep(chunk: bytes) -> None:
            file.write(chunk)
            worker.send(chunk)
            if idempotency_key:
                digest.update(chunk)

        await read_upload(request, keep)
        once = once_for(request, idempotency_key, digest.digest())
        job = await run_in_threadpool(requests.start_import, catalog, announced, file, once)
    return _accepted(catalog, job)


@router.post("/collections/{name}/index", **_STARTS)
def build_index(
    catalog: TheCatalog, name: Name, once: Idempotency, body: requests.Indexing = requests.Indexing()
) -> Response:
    """Train and build the index now. Later automatic builds keep these options."""
    return _accepted(catalog, first_reply(catalog, name, once) or requests.start_indexing(catalog, name, body, once))


@router.post("/collections/{name}/tune", **_STARTS)
def tune(catalog: TheCatalog, name: Name, once: Idempotency, body: requests.Tuning = requests.Tuning()) -> Response:
    """Tune every measure, and choose the one for `auto`, now."""
    return _accepted(catalog, first_reply(catalog, name, once) or requests.start_tuning(catalog, name, body, once))


@router.post("/collections/{name}/shards", **_STARTS)
def reshard(catalog: TheCatalog, name: Name, once: Idempotency, body: requests.Resharding) -> Response:
    """Spread the collection over another number of shards, while it stays in use."""
    return _accepted(catalog, requests.start_resharding(catalog, name, body, once))


@router.post("/collections/{name}/evaluations", **_STARTS)
def evaluate(
    catalog: TheCatalog,
    caller: TheCaller,
    name: Name,
    once: Idempotency,
    body: analysis.Evaluation = analysis.Evaluation(),
) -> Response:
    """Accuracy, figures for each class, the confusion matrix and the worst mistakes."""
    caller.check(body.test_collection or name)
    return _accepted(catalog, first_reply(catalog, name, once) or requests.start_evaluation(catalog, name, body, once))


@router.post("/collections/{name}/clusterings", **_STARTS)
def cluster(
    catalog: TheCatalog, name: Name, once: Idempotency, body: analysis.Clustering = analysis.Clustering()
) -> Response:
    """A UPGMA linkage, and each series' cluster."""
    return _accepted(catalog, first_reply(catalog, name, once) or requests.start_clustering(catalog, name, body, once))


def _may_see(caller: Caller, job: jobs.Job) -> bool:
    """An evaluation's result quotes its test collection."""
    return caller.may_use(job.collection) and caller.may_use(job.params.get("test_collection") or job.collection)


def _job(tx: Connection, caller: Caller, job_id: str) -> jobs.Job:
    if not _may_see(caller, job := jobs.get(tx, job_id)):
        raise NotFound("job_not_found", f"There is no job {quoted(job_id)}.")
    return job


@router.get("/jobs", response_model=replies.Jobs)
def list_jobs(
    catalog: TheCatalog,
    caller: TheCaller,
    collection: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    state: jobs.State | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The newest jobs first."""
    if collection:
        caller.check(collection)
    names = [collection] if collection or caller.collections is None else caller.collections
    with catalog.database.reading() as tx:
        found = [job for name in names for job in jobs.recent(tx, limit, collection=name, state=state)]
    found.sort(key=lambda job: -job.created_at)
    return json_reply({"jobs": [reads.job_shown(job) for job in found if _may_see(caller, job)][:limit]})


@router.get("/jobs/{id}", response_model=replies.Job)
def get_job(catalog: TheCatalog, caller: TheCaller, id: str) -> Response:
    with catalog.database.reading() as tx:
        return json_reply(reads.job_shown(_job(tx, caller, id)))


@router.post("/jobs/{id}/cancel", response_model=replies.Job)
def cancel_job(catalog: TheCatalog, caller: TheCaller, id: str) -> Response:
    """A job that has ended stays as it is."""
    with catalog.database.writing() as tx:
        jobs.cancel(tx, id=_job(tx, caller, id).id)
        return json_reply(reads.job_shown(jobs.get(tx, id)))
