"""Routes for programs that draw series, as the console does. They only read."""

from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, model_validator
from starlette.concurrency import run_in_threadpool

from app import limits
from app.api.bodies import Name, StrictRoute, TheCatalog, read_upload
from app.api.errors import json_reply
from app.api.jobs import FILE_BODY
from app.api.parties import TheTraffic
from app.api.schemas import SeriesValues
from app.catalog import explanations, outlines, parsing
from app.formats.batch import values_of_lists
from app.formats.times import Time
from app.measures.explanation.phrases import Phrase

router = APIRouter(prefix="/v1/collections", route_class=StrictRoute, tags=["views"])


class Explain(explanations.Explaining):
    values: SeriesValues | None = None

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        if (self.id is None) == (self.values is None):
            raise ValueError("give the query as either values or id")
        return self


class Phrases(BaseModel):
    """For each channel, [start, length, start in the other series]. The last is null for a single point."""

    query: list[list[Phrase]]
    neighbor: list[list[Phrase]] | None = Field(description="Null unless the score is symmetric.")


class Explanation(BaseModel):
    distance: float
    measure: str
    params: dict[str, Any]
    query: list[list[float]] = Field(description="Each channel, as it is compared.")
    neighbor: list[list[float]]
    paths: list[list[tuple[int, int]]] | None = Field(
        description="Of [query's point, neighbor's point]: one for dtw and adtw, and one for each channel for msm."
    )
    phrases: Phrases | None


class Outline(BaseModel):
    id: str
    label: str | None
    metadata: dict[str, Any]
    length: int
    start: int
    step: int = Field(description="The points in a bucket.")
    low: list[list[float | None]] = Field(description="For each channel, the least value in each bucket.")
    high: list[list[float | None]]
    times: list[Time] | None


class Outlines(BaseModel):
    series: list[Outline]
    next_cursor: str | None


class ParsedSeries(BaseModel):
    id: str | None
    label: str | None
    place: str = Field(description="Where it is in the file, as an import's errors would say.")
    values: list[float | None] | list[list[float | None]]


class Parsed(BaseModel):
    series: list[ParsedSeries]
    truncated: bool = Field(description="Whether the file has more series than these.")


@router.post("/{name}/explain", response_model=Explanation)
def explain(catalog: TheCatalog, traffic: TheTraffic, name: Name, body: Explain) -> Response:
    """The alignment, or the DCS phrases, behind the distance from a query to one stored series."""
    query = None if body.values is None else values_of_lists([body.values], lambda _: "The query")
    return json_reply(traffic.run(lambda: explanations.explain(catalog.current(name), body, query)))


@router.post("/{name}/outlines", response_model=Outlines)
def outline_series(
    catalog: TheCatalog, traffic: TheTraffic, name: Name, body: outlines.Outlining = outlines.Outlining()
) -> Response:
    """Some series, or a page of them, each reduced to the extremes of a few buckets."""
    return json_reply(traffic.run(lambda: outlines.outlines(catalog.current(name), body)))


@router.post("/{name}/parse", response_model=Parsed, openapi_extra={"requestBody": FILE_BODY})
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
