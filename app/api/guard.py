"""Who may call. With a key, whoever sends it. Without one, programs on this machine, but no web page from elsewhere."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from app.errors import Forbidden, Unauthorized

_OPEN = ("/healthz", "/readyz", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def _names_this_machine(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode("latin-1")).hostname or "")
    except ValueError:
        return False


def admit(scope: Scope, key: str | None) -> None:
    headers = dict(scope["headers"])
    if key:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if (
            not (scheme.lower() == b"bearer" and hmac.compare_digest(given, key.encode()))
            and scope["path"] not in _OPEN
        ):
            raise Unauthorized("bad_key", "Send the API key as Authorization: Bearer.")
        return
    host = headers.get(b"host", b"")
    if not _names_this_machine(host):
        raise Forbidden(
            "foreign_host", "Without an API key, the server answers only as localhost. Set WAVEKIN_API_KEY."
        )
    if b"origin" in headers and headers[b"origin"] != b"http://" + host:
        raise Forbidden("cross_site", "Without an API key, the server refuses requests from other sites' pages.")
