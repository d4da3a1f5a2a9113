"""The Idempotency-Key header."""

import hashlib
from typing import Annotated, Any

from fastapi import Depends, Header, Request

from app.catalog.catalog import Catalog
from app.storage.replies import Once, recall


def once_for(request: Request, key: str | None, body: bytes) -> Once | None:
    """Digests of the key and of the request, by which a retry is told from another use of the key."""
    if key is None:
        return None
    asked = hashlib.sha256(repr((request.method, request.scope["path"], request.scope["query_string"])).encode() + body)
    return Once(hashlib.sha256(key.encode()).hexdigest(), asked.hexdigest())


IdempotencyKey = Annotated[str | None, Header(min_length=1, description="A retry under this key gets the first reply.")]


async def _once(request: Request, idempotency_key: IdempotencyKey = None) -> Once | None:
    return once_for(request, idempotency_key, await request.body())


Idempotency = Annotated[Once | None, Depends(_once)]


def first_reply(catalog: Catalog, name: str, once: Once | None) -> dict[str, Any] | None:
    """The stored reply to a retry. A route asks before its own checks, which the collection may no longer pass."""
    if once is None:
        return None
    with catalog.database.reading() as tx:
        return recall(tx, name, once)
