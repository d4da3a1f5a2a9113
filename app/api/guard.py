"""Who may call, and for what.

A server is locked if it was given a key, or if its store has ever held one. Until then it serves programs on this
machine, but no web page from elsewhere.
"""

import hmac
import ipaddress
import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import NamedTuple, get_args
from urllib.parse import urlsplit

from starlette.types import Scope

from app.errors import Forbidden, Unauthorized, Unavailable, quoted
from app.storage import keys
from app.storage.database import Database
from app.storage.keys import Role
from app.storage.lookout import Lookout

_OPEN = re.compile(r"/|/healthz|/readyz|/docs|/openapi\.json|/console/.*")
_READING = re.compile(r"/((query|classify)(/batch)?|subsequences|distances|explain|outlines|parse)")
_IN_COLLECTION = re.compile(r"/v1/collections/([^/]+)(.*)", re.DOTALL)
_ROLES = get_args(Role)  # each may do what those before it may


class Caller(NamedTuple):
    role: Role
    collections: frozenset[str] | None = None  # None for all
    key_id: str | None = None

    def may_use(self, name: str) -> bool:
        return self.collections is None or name in self.collections

    def check(self, name: str) -> None:
        if not self.may_use(name):
            message = f"This key is limited to other collections than {quoted(name)}. Use another key."
            raise Forbidden("collection_not_allowed", message)


_OWNER = Caller("admin")  # has WAVEKIN_API_KEY, or is on the machine of a server that is not locked
_STRANGER = Caller("read", frozenset())  # asks for a page that needs no key


class Ring(NamedTuple):
    """The stored keys at one revision."""

    revision: int
    callers: dict[str, Caller]  # by digest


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


def _is_open(scope: Scope) -> bool:
    return scope["method"] in ("GET", "HEAD") and bool(_OPEN.fullmatch(scope["path"]))


def _secret_in(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return given if scheme.lower() == b"bearer" else b""


def _check_local(headers: dict[bytes, bytes]) -> None:
    """Refuse what a page from elsewhere can make a browser send to a server without keys."""
    host = headers.get(b"host", b"")
    if not _names_this_machine(host):
        message = "Without an API key, the server answers only as localhost. Set WAVEKIN_API_KEY."
        raise Forbidden("foreign_host", message)
    # A browser sends no Origin for an image or a script, but it does say whose page asked.
    site, origin = headers.get(b"sec-fetch-site", b"none"), b"http://" + host
    if headers.get(b"origin", origin) != origin or site not in (b"same-origin", b"none"):
        raise Forbidden("cross_site", "Without an API key, the server refuses requests from other sites' pages.")


def _authorize(caller: Caller, method: str, path: str) -> None:
    """Whatever is not known to be a read needs the right to write. Routes narrow their lists and bodies themselves."""
    needed = "read" if method in ("GET", "HEAD") else "write"
    if inside := _IN_COLLECTION.fullmatch(path):
        caller.check(inside[1])
        if method == "DELETE":
            needed = "admin"
        elif _READING.fullmatch(inside[2]):
            needed = "read"
    elif path.startswith(("/v1/keys", "/metrics")):
        if caller.collections is not None:
            message = "This route concerns all collections, and this key is limited to some. Use another key."
            raise Forbidden("collection_not_allowed", message)
        needed = "admin" if path.startswith("/v1/keys") else needed
    if _ROLES.index(caller.role) < _ROLES.index(needed):
        raise Forbidden("role_too_low", f"This key has the role {caller.role}, and this request needs {needed}.")


class Guard:
    def __init__(
        self,
        database: Database,
        first_key: str | None,
        lookout: Lookout,
        in_thread: Callable[[Callable[[], Ring]], Awaitable[Ring]],
    ) -> None:
        self._database, self._lookout, self._in_thread = database, lookout, in_thread
        self._first_key = (first_key or "").encode()
        self.locked, self.ring = bool(first_key), Ring(0, {})
        self.refresh()

    def refresh(self) -> Ring:
        """The keys as they are now. This may block."""
        with self._database.reading() as tx:
            if (revision := keys.revision(tx)) == (ring := self.ring).revision:
                return ring
            callers = {
                digest: Caller(key.role, None if key.collections is None else frozenset(key.collections), key.id)
                for digest, key in keys.live(tx).items()
            }
        self.locked = True
        self.ring = ring = Ring(revision, callers)
        return ring

    def _is_first(self, secret: bytes) -> bool:
        return bool(self._first_key) and hmac.compare_digest(secret, self._first_key)

    def judge(self, scope: Scope, ring: Ring) -> Caller:
        """Who the caller is, if the request is allowed. It never blocks, and holds only if the ring is current."""
        headers = dict(scope["headers"])
        if not self.locked:
            _check_local(headers)
            return _OWNER
        if self._is_first(secret := _secret_in(headers)):
            return _OWNER
        if _is_open(scope):
            return _STRANGER
        if (caller := ring.callers.get(keys.digest_of(secret))) is None:
            cause = "This API key is unknown, or was revoked." if secret else "This server needs an API key."
            raise Unauthorized("bad_key", f"{cause} Send one as Authorization: Bearer.")
        _authorize(caller, scope["method"], scope["path"])
        return caller

    async def admit_for_now(self, scope: Scope) -> Caller:
        """Like `admit`, but a yes may rest on stale keys. The request is to act only at the scope's `keys_revision`."""
        scope["keys_revision"] = (ring := self.ring).revision
        try:
            return self.judge(scope, ring)
        except (Unauthorized, Forbidden):
            return await self.admit(scope)

    async def admit(self, scope: Scope) -> Caller:
        """Like `judge`, by the keys as they are now."""
        headers, ring = dict(scope["headers"]), self.ring
        if self._is_first(secret := _secret_in(headers)):
            return _OWNER
        if _is_open(scope) and (self.locked or _names_this_machine(headers.get(b"host", b""))):
            return _STRANGER
        if (secret or not self.locked) and not (self._lookout.ask() and self._lookout.answer() == (ring.revision,)):
            try:
                ring = await self._in_thread(self.refresh)
            except Unavailable:
                if scope["path"] != "/metrics":  # which must go on while the database is down, by the last known keys
                    raise
        return self.judge(scope, ring)
