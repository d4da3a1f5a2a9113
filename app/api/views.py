"""Routes for programs that draw series, as the console does. They only read."""

from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app import limits
from app.api import replies, schemas
from app.api.bodies import FILE_BODY, StrictRoute, read_upload
from app.api.parameters import Name, TheCatalog, TheTraffic
from app.api.responses import json_reply
from app.catalog import explanations, outlines, parsing

router = APIRouter(prefix="/v1/collections", route_class=StrictRoute, tags=["views"])


@router.post("/{name}/explain", response_model=replies.Explanation)
def explain(catalog: TheCatalog, traffic: TheTraffic, name: Name, body: schemas.Explain) -> Response:
    """The alignment, or the DCS phrases, behind the distance from a query to one stored series."""
    query = body.sent()
    return json_reply(traffic.run(lambda: explanations.explain(catalog.current(name), body, query)))


@router.post("/{name}/outlines", response_model=replies.Outlines)
def outline_series(
    catalog: TheCatalog, traffic: TheTraffic, name: Name, body: outlines.Outlining = outlines.Outlining()
) -> Response:
    """Some series, or a page of them, each reduced to the extremes of a few buckets."""
    return json_reply(traffic.run(lambda: outlines.outlines(catalog.current(name), body)))


@router.post("/{name}/parse", response_model=replies.Parsed, openapi_extra={"requestBody": FILE_BODY})
async def parse_file(
    catalog: TheCatalog, traffic: TheTraffic, name: Name, options: Annotated[parsing.Parsing, Query()], request: Request
) -> Response:
    """Read the small file that is the body as an import would, and give its series without storing them."""
    settings = (await run_in_threadpool(catalog.current, name)).settings
    with NamedTemporaryFile() as file:
        await read_upload(request, file.write, limits.PARSED_BYTES)
        file.flush()
        parsed = await run_in_threadpool(traffic.run, lambda: parsing.parse(settings, Path(file.name), options))
    return await run_in_threadpool(json_reply, parsed)
