"""The HTTP client behind the data commands."""

import os
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx

from app.errors import Unavailable, WavekinError


class Client:
    def __init__(self, url: str) -> None:
        key = os.environ.get("WAVEKIN_API_KEY")
        self._url, self._headers = url.rstrip("/"), {"Authorization": f"Bearer {key}"} if key else {}
        self._http = httpx.Client(headers=self._headers, timeout=httpx.Timeout(None, connect=5))

    def call(self, method: str, *path: str, **options: Any) -> Any:
        try:
            reply = self._http.request(
                method, "/".join([self._url, "v1", *(quote(step, "") for step in path)]), **options
            )
        except (httpx.TransportError, httpx.InvalidURL) as error:
            message = f"No server answers at {self._url} ({error}). Start one with `wavekin serve`, or give --url."
            raise Unavailable("no_server", message) from None
        if reply.headers.get("content-type") != "application/json":
            raise Unavailable(
                "no_server", f"{self._url} answered {reply.status_code}, and not as Wavekin does. Check --url."
            )
        if reply.is_error:
            raise WavekinError(**reply.json()["error"])
        return reply.json()

    def wait_for(self, job: dict[str, Any], progress: Callable[[float], None]) -> dict[str, Any]:
        while job["state"] in ("queued", "running"):
            progress(job["progress"])
            time.sleep(0.1)
            job = self.call("GET", "jobs", job["id"])
        if job["state"] != "succeeded":
            raise WavekinError(**job["error"] or {"code": "cancelled", "message": "The job was cancelled."})
        return job
