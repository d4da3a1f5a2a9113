"""The HTTP client behind the data commands."""

import json
import os
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import httpx

from app.errors import Invalid, Unavailable, WavekinError


class Client:
    def __init__(self, url: str) -> None:
        key = os.environ.get("WAVEKIN_API_KEY")
        self._url, self._headers = url.rstrip("/"), {"Authorization": f"Bearer {key}"} if key else {}
        self._http = httpx.Client(headers=self._headers, timeout=httpx.Timeout(None, connect=5))
        weakref.finalize(self, self._http.close)

    @contextmanager
    def _reply(self, method: str, path: Sequence[str], **options: Any) -> Iterator[httpx.Response]:
        """A reply that is no error, with its body still to be read."""
        url = "/".join([self._url, "v1", *(quote(step, "") for step in path)])
        try:
            with self._http.stream(method, url, **options) as reply:
                is_json = reply.headers.get("content-type") == "application/json"
                if not is_json and not (reply.is_success and "content-disposition" in reply.headers):
                    message = f"{self._url} answered {reply.status_code}, and not as Wavekin does. Check --url."
                    raise Unavailable("no_server", message)
                if reply.is_error:
                    raise WavekinError(**json.loads(reply.read())["error"])
                yield reply
        except httpx.RemoteProtocolError as error:
            raise Unavailable("no_server", f"The reply from {self._url} broke off ({error}). Try again.") from None
        except (httpx.TransportError, httpx.InvalidURL) as error:
            message = f"No server answers at {self._url} ({error}). Start one with `wavekin serve`, or give --url."
            raise Unavailable("no_server", message) from None

    def call(self, method: str, *path: str, **options: Any) -> Any:
        with self._reply(method, path, **options) as reply:
            return json.loads(reply.read())

    def download(self, file: Path, *path: str, **options: Any) -> int:
        """The file appears only once it is whole. The result is its size."""
        try:
            with self._reply("GET", path, **options) as reply, TemporaryDirectory(dir=file.parent) as folder:
                with (partial := Path(folder, "partial")).open("wb") as out:
                    out.writelines(reply.iter_bytes())
                return partial.replace(file).stat().st_size
        except OSError as error:
            raise Invalid("cannot_write", f"{file} cannot be written: {error.strerror}.") from None

    def wait_for(self, job: dict[str, Any], progress: Callable[[float], None]) -> dict[str, Any]:
        while job["state"] in ("queued", "running"):
            progress(job["progress"])
            time.sleep(0.1)
            job = self.call("GET", "jobs", job["id"])
        if job["state"] != "succeeded":
            raise WavekinError(**job["error"] or {"code": "cancelled", "message": "The job was cancelled."})
        return job
