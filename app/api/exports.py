"""The route that gives a collection as a file."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from app.api.bodies import StrictRoute
from app.api.parameters import FilterText, Name, TheCatalog, filter_of
from app.catalog import exports
from app.formats.writers import WRITERS

router = APIRouter(prefix="/v1/collections", route_class=StrictRoute, tags=["collections"])

_FILE = {"schema": {"type": "string", "format": "binary"}}


@router.get(
    "/{name}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {writer.media_type: _FILE for writer in WRITERS.values()}}},
)
def export(
    catalog: TheCatalog,
    name: Name,
    format: Literal["parquet", "csv", "ts"] = "parquet",
    filter: FilterText = "",
) -> StreamingResponse:
    """The series as they were when the request came. parquet keeps all, csv all but settings, ts values and labels."""
    pieces = exports.export(catalog.current(name), format, filter_of(filter))
    headers = {"Content-Disposition": f'attachment; filename="{name}.{format}"', "X-Content-Type-Options": "nosniff"}
    return StreamingResponse(pieces, headers=headers, media_type=WRITERS[format].media_type)
