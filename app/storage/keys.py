"""API keys. Only a digest of each is stored. A revoked key keeps its row, so a store never again looks keyless."""

import hashlib
import secrets
import time
import uuid
from typing import Literal, NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from app.errors import NotFound, quoted
from app.storage.database import take_turns
from app.storage.drivers import KEYS_REVISION
from app.storage.tables import keys

Role = Literal["read", "write", "admin"]


class Key(NamedTuple):
    id: str
    name: str | None
    role: Role
    collections: list[str] | None  # None for all
    created_at: float


def digest_of(secret: bytes) -> str:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret).hexdigest()


def revision(tx: Connection) -> int:
    """It rises with every change, and is 0 in a store that has never had a key."""
    return int(tx.exec_driver_sql(KEYS_REVISION).scalar_one())


def _next_revision(tx: Connection) -> int:
    take_turns(tx, "wavekin keys")
    return revision(tx) + 1


def live(tx: Connection) -> dict[str, Key]:
    """By digest, oldest first."""
    query = sql.select(keys.c.digest, *(keys.c[name] for name in Key._fields)).where(keys.c.revoked_at.is_(None))
    return {digest: Key(*row) for digest, *row in tx.execute(query.order_by(keys.c.revision))}


def create(tx: Connection, name: str | None, role: Role, collections: list[str] | None) -> tuple[Key, str]:
    """The key, and its secret."""
    key, secret = Key(uuid.uuid4().hex, name, role, collections, time.time()), f"wk_{secrets.token_urlsafe(32)}"
    tx.execute(keys.insert(), key._asdict() | {"digest": digest_of(secret.encode()), "revision": _next_revision(tx)})
    return key, secret


def revoke(tx: Connection, key_id: str) -> None:
    which = keys.update().where(keys.c.id == key_id, keys.c.revoked_at.is_(None))
    revoking = which.values(revoked_at=time.time(), revision=_next_revision(tx))
    if not (key_id.isalnum() and tx.execute(revoking).rowcount):  # Postgres would raise on a NUL
        raise NotFound("key_not_found", f"There is no key with the id {quoted(key_id)}. GET /v1/keys lists them.")
