"""Routes for API keys."""

from fastapi import APIRouter, Response

from app import logs
from app.api import replies, schemas
from app.api.bodies import StrictRoute
from app.api.parameters import TheCatalog, TheGuard
from app.api.responses import json_reply
from app.errors import Conflict
from app.storage import keys

router = APIRouter(prefix="/v1/keys", route_class=StrictRoute, tags=["keys"])


@router.post("", status_code=201, response_model=replies.CreatedKey)
def create_key(catalog: TheCatalog, guard: TheGuard, body: schemas.NewKey) -> Response:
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
