"""Parameters that several routes take: parts of the URL, the caller, and parts of the application."""

from typing import Annotated, Any

import orjson
from fastapi import Depends, Path, Query, Request

from app.api.guard import Caller, Guard
from app.api.listing import Listing
from app.api.traffic import Traffic
from app.catalog.catalog import Catalog
from app.catalog.settings import NAME_PATTERN
from app.errors import Invalid


def _of_the_application(name: str) -> Any:
    async def provide(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(provide)


async def _caller(request: Request) -> Any:
    return request.scope["caller"]


TheCaller = Annotated[Caller, Depends(_caller)]
TheCatalog = Annotated[Catalog, _of_the_application("catalog")]
TheGuard = Annotated[Guard, _of_the_application("guard")]
TheListing = Annotated[Listing, _of_the_application("listing")]
TheTraffic = Annotated[Traffic, _of_the_application("traffic")]

Name = Annotated[str, Path(pattern=NAME_PATTERN)]
FilterText = Annotated[str, Query(description="A filter, as JSON.")]


def filter_of(text: str) -> Any:
    try:
        return orjson.loads(text or "{}")
    except orjson.JSONDecodeError as error:
        raise Invalid("bad_filter", f"filter is not JSON: {error.msg}.") from None
