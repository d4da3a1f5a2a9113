"""Routes for API keys."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from app import limits, logs
from app.api import replies
from app.api.bodies import StrictRoute, TheCatalog
from app.api.errors import json_reply
from app.api.parties import TheGuard
from app.catalog.settings import NAME_PATTERN, Strict
from app.errors import Conflict
from app.storage import keys

router = APIRouter(prefix="/v1/keys", route_class=StrictRoute, tags=["keys"])


class NewKey(Strict):
    name: str | None = Field(None, min_length=1, max_length=128, pattern=r"^[^\x00-\x1f\x7f]*$")
    role: keys.Role
    collections: list[Annotated[str, Field(pattern=NAME_PATTERN)]] | None = Field(
        None, min_length=1, max_length=limits.KEY_COLLECTIONS, description="By default, all. They need not exist yet."
    )


@router.post("", status_code=201, response_model=replies.CreatedKey)
def create_key(catalog: TheCatalog, guard: TheGuard, body: NewKey) -> Response:
    """Only this reply shows the key. From its first key on, a server serves nobody without one."""
    if not guard.locked and (body.role != "admin" or body.collections):
        message = "From its first key on, this server needs one. So make an admin key for all collections first."
        raise Conflict("admin_key_first", message)
    with catalog.database.writing() as tx:
        key, secret = keys.create(tx, body.name, body.role, body.collections)
    logs.note(created_key_id=key.id)
    return json_reply(key._asdict() | {"key": secret}, 201, {"Cache-Control": "no-store"})


@router.get("", response_model=replies.Keys)
def list_keys(catalog: TheCatalog) -> Response:
    with catalog.database.reading() as tx:
        return json_reply({"keys": [key._asdict() for key in keys.live(tx).values()]})


@router.delete("/{id}", status_code=204)
def revoke_key(catalog: TheCatalog, id: str) -> None:
    """Every API process refuses the key from its next request on."""
    with catalog.database.writing() as tx:
        keys.revoke(tx, id)
