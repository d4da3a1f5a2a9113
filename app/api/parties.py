"""What a route can ask for, besides the catalog and the parts of its request."""

from typing import Annotated, Any

from fastapi import Depends, Request

from app.api.guard import Caller, Guard
from app.api.listing import Listing
from app.api.traffic import Traffic


def _of_the_application(name: str) -> Any:
    async def provide(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(provide)


async def _caller(request: Request) -> Any:
    return request.scope["caller"]


TheCaller = Annotated[Caller, Depends(_caller)]
TheGuard = Annotated[Guard, _of_the_application("guard")]
TheListing = Annotated[Listing, _of_the_application("listing")]
TheTraffic = Annotated[Traffic, _of_the_application("traffic")]
