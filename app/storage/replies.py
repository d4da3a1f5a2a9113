"""Idempotency keys. A reply is stored in the transaction of the write that it reports."""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from app.errors import Conflict
from app.storage.database import take_turns
from app.storage.tables import replies

_KEPT_SECONDS = 86400


@dataclass(frozen=True)
class Once:
    """Digests of a key, and of the request that bears it."""

    key: str
    request: str


def recall(tx: Connection, collection: str, once: Once | None) -> dict[str, Any] | None:
    if once is None:
        return None
    take_turns(tx, once.key)  # an import's collection may not exist yet, and then there is no row to lock
    row = tx.execute(replies.select().where(replies.c.collection == collection, replies.c.key == once.key)).first()
    if row and row.request != once.request:
        raise Conflict("idempotency_key_reused", "This Idempotency-Key was used for another request. Use a new key.")
    return row.reply if row else None


def remember(tx: Connection, collection: str, once: Once | None, reply: dict[str, Any]) -> dict[str, Any]:
    if once:
        tx.execute(replies.insert(), vars(once) | {"collection": collection, "reply": reply, "created_at": time.time()})
    return reply


def forget(tx: Connection, collection: str) -> None:
    tx.execute(replies.delete().where(replies.c.collection == collection))


def forget_old(tx: Connection) -> None:
    tx.execute(replies.delete().where(replies.c.created_at < time.time() - _KEPT_SECONDS))
