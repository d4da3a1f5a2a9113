"""Requests that are checked against the collection before they are committed, and so need their key looked up first."""

from typing import Any

from app.catalog.catalog import Catalog
from app.storage.replies import Once, recall


def first_reply(catalog: Catalog, name: str, once: Once | None) -> dict[str, Any] | None:
    """If this is a retry. The collection may have changed since, so that the request would now be refused."""
    if once is None:
        return None
    with catalog.database.reading() as tx:
        return recall(tx, name, once)
