"""Routes for collections and their series, and the two searches that need no short cut past FastAPI."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from app import limits
from app.api import replies, schemas, upserts
from app.api.bodies import StrictRoute
from app.api.parameters import FilterText, Name, TheCaller, TheCatalog, TheListing, TheTraffic, filter_of
from app.api.responses import json_reply
from app.api.retries import Idempotency, first_reply
from app.catalog import analysis, appends, parts, reads, subsequences, writes
from app.catalog.settings import Settings
from app.formats import times
from app.formats.batch import Batch, values_of_lists
from app.storage.replies import complete


class _Text(PathConvertor):
    regex = r"[\s\S]*"  # a path, and also newlines


register_url_convertor("text", _Text())
router = APIRouter(prefix="/v1/collections", route_class=StrictRoute, tags=["collections"])


@router.get("", response_model=replies.Collections)
def list_collections(listing: TheListing, caller: TheCaller) -> Response:
    """Those that the key may use."""
    return json_reply(listing.of(caller))


@router.put("/{name}", response_model=replies.Collection, responses={201: {"model": replies.Collection}})
def create_collection(catalog: TheCatalog, name: Name, once: Idempotency, settings: Settings = Settings()) -> Response:
    """201 if it is new, 200 if the given settings agree with its own, and 409 if they do not."""
    reply: dict[str, Any] = {"created": catalog.create(name, settings, once), "shown": reads.describe(catalog, name)}
    if once:
        with catalog.database.writing() as tx:
            reply = complete(tx, name, once, reply)
    return json_reply(reply["shown"], 201 if reply["created"] else 200)


@router.get("/{name}", response_model=replies.Collection)
def get_collection(catalog: TheCatalog, name: Name) -> Response:
    return json_reply(reads.describe(catalog, name))


@router.delete("/{name}", status_code=204)
def delete_collection(catalog: TheCatalog, name: Name, once: Idempotency) -> None:
    """Delete the collection, and cancel its jobs."""
    catalog.drop(name, once)


@router.post("/{name}/series", response_model=replies.Upserted)
def upsert_series(catalog: TheCatalog, name: Name, body: schemas.Upsert, once: Idempotency) -> Response:
    """Store series, all or none. One whose id is taken replaces that series whole."""
    return json_reply(writes.upsert(catalog, name, upserts.listed(body.series).batch(), once))


@router.post("/{name}/append", response_model=replies.Appended)
def append(catalog: TheCatalog, name: Name, body: schemas.Append, once: Idempotency) -> Response:
    """Grow a recording. 409 unless `at` is its present length, so no points are ever lost or doubled."""
    where = "The append"
    clock = None if body.timestamps is None else times.stamps_of_list(body.timestamps, where)
    values = values_of_lists([body.values], lambda _: where)
    batch = Batch(values, parts.strings([body.id]), times=times.times_of([clock]))
    return json_reply(appends.append(catalog, name, batch, body.at, once))


@router.patch("/{name}/series", response_model=replies.Updated)
def relabel_series(catalog: TheCatalog, name: Name, body: schemas.Patch, once: Idempotency) -> Response:
    """Change labels and metadata, leaving the values alone."""
    ids, labels = parts.strings([one.id for one in body.series]), parts.strings([one.label for one in body.series])
    documents = parts.strings(upserts.documents_of(body.series))
    sets_label, sets_metadata = (
        [field in one.model_fields_set for one in body.series] for field in ("label", "metadata")
    )
    patch = parts.patch(ids, labels, sets_label, documents, sets_metadata)
    return json_reply(writes.relabel(catalog, name, patch, upserts.item, once))


@router.get("/{name}/series", response_model=replies.Page)
def list_series(
    catalog: TheCatalog,
    name: Name,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The last page's next_cursor.")] = "",
    limit: Annotated[int, Query(ge=1, le=limits.PAGE)] = 100,
    filter: FilterText = "",
) -> Response:
    """Series in the order in which they were written."""
    return json_reply(reads.list_series(catalog.current(name), int(cursor or 0), limit, filter_of(filter)))


@router.get("/{name}/series/{id:text}", response_model=replies.Series)
def get_series(
    catalog: TheCatalog,
    name: Name,
    id: str,
    start: Annotated[int | None, Query(ge=0)] = None,
    stop: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    """The series as it was sent, or its points from `start` to before `stop`."""
    return json_reply(reads.get_series(catalog.current(name), id, start, stop))


@router.post("/{name}/delete", response_model=replies.Deleted)
def delete_series(catalog: TheCatalog, name: Name, body: schemas.Deletion, once: Idempotency) -> Response:
    reply = first_reply(catalog, name, once)
    return json_reply(reply or writes.delete(catalog, name, body.ids, body.filter, dry_run=body.dry_run, once=once))


@router.post("/{name}/subsequences", response_model=replies.Matches, tags=["search"])
def find_subsequences(catalog: TheCatalog, traffic: TheTraffic, name: Name, body: schemas.Subsequences) -> Response:
    """The best matches of a query inside the stored series, exactly. None spans a null or a gap in time."""
    query = body.sent()
    return json_reply(traffic.run(lambda: subsequences.answer(catalog.current(name), body, query)))


@router.post("/{name}/distances", response_model=replies.Matrix, tags=["search"])
def distances(catalog: TheCatalog, traffic: TheTraffic, name: Name, body: analysis.Distances) -> Response:
    """Every pair of some stored series. The diagonal is the measure's own value, which for DCS is not 0."""
    return json_reply(traffic.run(lambda: analysis.distances(catalog.current(name), body)))
