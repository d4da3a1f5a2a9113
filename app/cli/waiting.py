"""Waiting for a job."""

import math
import time
from typing import TYPE_CHECKING, Any

from app.cli.display import note
from app.cli.progress import Bar
from app.errors import WavekinError

if TYPE_CHECKING:
    from app.cli.client import Client

Job = dict[str, Any]

_IDLE_SECONDS = 15  # with a job queued and none running, after which it seems that no worker runs


def _any_job_runs(client: "Client") -> bool:
    return bool(client.call("GET", "jobs", params={"state": "running", "limit": 1})["jobs"])


def wait_for(client: "Client", job: Job, doing: str, *, may_give_up: bool = False) -> Job:
    """The job once it has ended. If it `may_give_up`, also once it seems that no worker runs."""
    started = worked = time.monotonic()
    with Bar(doing) as bar:
        while job["state"] in ("queued", "running"):
            queued, now = job["state"] == "queued", time.monotonic()
            bar.show(job["progress"], f"{doing} (queued)" if queued else doing)
            if not queued or (now - worked > 1 and _any_job_runs(client)):
                worked = now
            elif now - worked > _IDLE_SECONDS:
                if may_give_up:
                    break
                note(f"Job {job['id']} is still queued. If no worker runs, start one with `wavekin worker`.")
                worked = math.inf
            time.sleep(min(0.25, 0.01 + (now - started) / 10))
            job = client.call("GET", "jobs", job["id"])
    return job


def check_succeeded(job: Job) -> None:
    if job["state"] != "succeeded":
        raise WavekinError(**job["error"] or {"code": "cancelled", "message": "The job was cancelled."})
