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


def remember(
    tx: Connection, collection: str, once: Once | None, reply: dict[str, Any], *, lasting: bool = False
) -> dict[str, Any]:
    """A `lasting` reply is not forgotten with its collection."""
    if once:
        row = {"collection": collection, "reply": reply, "created_at": time.time(), "lasting": lasting}
        tx.execute(replies.insert(), vars(once) | row)
    return reply


def complete(tx: Connection, collection: str, once: Once, reply: dict[str, Any]) -> dict[str, Any]:
    """Remember a reply, of which some fields may have been remembered already. Those stay as they are."""
    reply = reply | (recall(tx, collection, once) or {})
    tx.execute(replies.delete().where(replies.c.collection == collection, replies.c.key == once.key))
    return remember(tx, collection, once, reply)


def forget(tx: Connection, collection: str) -> None:
    tx.execute(replies.delete().where(replies.c.collection == collection, replies.c.lasting.is_not(True)))


def forget_old(tx: Connection) -> None:
    tx.execute(replies.delete().where(replies.c.created_at < time.time() - _KEPT_SECONDS))
