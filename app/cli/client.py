"""The HTTP client behind the data commands."""

import difflib
import os
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from app.cli.display import note
from app.cli.exits import Unreachable
from app.errors import Invalid, NotFound, Unauthorized, WavekinError, quoted

_BUSY = (429, 503)
_PATIENCE = 10  # seconds of retries while the server is busy


def _authorization() -> dict[str, bytes]:
    key = os.environ.get("WAVEKIN_API_KEY", "").strip()
    if not key.isprintable():  # httpx would refuse it with a message that shows the key
        raise Invalid("bad_setting", "WAVEKIN_API_KEY has a control character in it. Copy the key again.")
    return {"Authorization": f"Bearer {key}".encode()} if key else {}


class Client:
    def __init__(self, url: str) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            address = httpx.URL(self._url)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise Invalid("bad_setting", f"--url is no address: {error}.") from None
        self._headers = _authorization()
        self._http = httpx.Client(
            timeout=httpx.Timeout(None, connect=5),
            verify=address.scheme != "http",  # loading the certificates takes longer than most commands do
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),  # a proxy cannot reach these
        )
        weakref.finalize(self, self._http.close)

    def _foreign(self, reply: httpx.Response) -> Unreachable:
        return Unreachable(
            "no_server", f"{self._url} answered {reply.status_code}, and not as Wavekin does. Check --url."
        )

    def _refusal(self, reply: httpx.Response) -> WavekinError:
        try:
            fault = orjson.loads(reply.read())["error"]
            code, message = str(fault["code"]), str(fault["message"])
        except (ValueError, LookupError, TypeError):
            return self._foreign(reply)
        if reply.status_code == Unauthorized.status:
            cause = "does not know the key in" if self._headers else "needs a key. Put one in"
            return Unauthorized(code, f"The server at {self._url} {cause} WAVEKIN_API_KEY.")
        if code == "not_found":  # of the route
            return self._foreign(reply)
        if reply.status_code in _BUSY:
            return Unreachable(code, message)
        return (NotFound if reply.status_code == NotFound.status else WavekinError)(code, message)

    @contextmanager
    def suggesting(self, name: str) -> Iterator[None]:
        """If there is no collection of that name, the error offers the nearest that there is."""
        try:
            yield
        except NotFound as error:
            if error.code != "collection_not_found":
                raise
            names = {one["name"].lower(): one["name"] for one in self.call("GET", "collections")["collections"]}
            mend = "`wavekin collections` lists them, and `wavekin import` makes one."
            if near := difflib.get_close_matches(name.lower(), names, 1):
                mend = f"Did you mean {quoted(names[near[0]])}?"
            raise NotFound(error.code, f"There is no collection {quoted(name)}. {mend}") from None

    @contextmanager
    def stream(self, method: str, path: Sequence[str], **options: Any) -> Iterator[httpx.Response]:
        """A reply that is no error, with its body still to be read. A request may be sent more than once."""
        url = "/".join([self._url, "v1", *(quote(step, "").replace(".", "%2E") for step in path)])
        options["headers"] = self._headers | options.get("headers", {})
        started, told = time.monotonic(), False
        try:
            while True:
                with self._http.stream(method, url, **options) as reply:
                    if reply.is_success:
                        yield reply
                        return
                    refusal = self._refusal(reply)
                if reply.status_code not in _BUSY or time.monotonic() - started > _PATIENCE:
                    raise refusal
                if not told:
                    note(f"{refusal.message} Trying again…")
                    told = True
                time.sleep(0.5)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            message = f"No server answers at {self._url} ({error}). Start one with `wavekin serve`, or give --url."
            raise Unreachable("no_server", message) from None
        except httpx.RequestError as error:
            raise Unreachable("no_server", f"The connection to {self._url} broke off ({error}). Try again.") from None
        except httpx.InvalidURL as error:
            raise Invalid("invalid_request", f"The request cannot be sent: {error}.") from None

    def call(self, method: str, *path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as reply:
            if reply.status_code == 204:
                return None
            if reply.headers.get("content-type") != "application/json":
                raise self._foreign(reply)
            return orjson.loads(reply.read())

    def note_if_starting(self) -> None:
        """It serves from the first moment, but until it has compiled its kernels it seems to hang."""
        with suppress(httpx.HTTPError):
            reply = self._http.get(f"{self._url}/readyz")
            if reply.is_error and self._refusal(reply).code == "starting":
                note("The server is still starting. The first time, that takes about a minute.")

    def download(self, *path: str, **options: Any) -> Iterator[bytes]:
        with self.stream("GET", path, **options) as reply:
            if "content-disposition" not in reply.headers:
                raise self._foreign(reply)
            yield from reply.iter_bytes()
