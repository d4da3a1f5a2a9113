"""Progress bars, which show on stderr if that is a terminal, and the wait for a job."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress
from rich.console import Console

from app.cli.display import note
from app.errors import WavekinError

if TYPE_CHECKING:
    from app.cli.client import Client

Job = dict[str, Any]

ACTIVE = ("queued", "running")

_IDLE_SECONDS = 15  # with a job queued and none running, after which it seems that no worker runs


class Bar:
    """One bar, which leaves no trace. Without a total it only pulses."""

    def __init__(self, doing: str, total: float | None = 1, *, in_bytes: bool = False) -> None:
        console = Console(stderr=True)
        amount = [progress.DownloadColumn(), progress.TransferSpeedColumn()] if in_bytes else []
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            *amount,
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )
        self._task = self._bars.add_task(doing, total=total)

    def __enter__(self) -> "Bar":
        try:
            self._bars.start()
        except KeyboardInterrupt:  # or the cursor would stay hidden
            self._bars.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def show(self, done: float, doing: str | None = None) -> None:
        self._bars.update(self._task, completed=done, description=doing)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Off the screen for a while, so that results can be printed."""
        self._bars.stop()
        yield
        self._bars.start()


def _running(client: "Client") -> bool:
    return bool(client.call("GET", "jobs", params={"state": "running", "limit": 1})["jobs"])


def wait_for(client: "Client", job: Job, doing: str, *, even_unworked: bool = True) -> Job:
    """The job once it has ended. Without `even_unworked`, also once it seems that no worker runs."""
    started = worked = time.monotonic()
    with Bar(doing) as bar:
        while job["state"] in ACTIVE:
            queued, now = job["state"] == "queued", time.monotonic()
            bar.show(job["progress"], f"{doing} (queued)" if queued else doing)
            if not queued or (now - worked > 1 and _running(client)):
                worked = now
            elif now - worked > _IDLE_SECONDS:
                if not even_unworked:
                    break
                note(f"Job {job['id']} is still queued. If no worker runs, start one with `wavekin worker`.")
                worked = math.inf
            time.sleep(min(0.25, 0.01 + (now - started) / 10))
            job = client.call("GET", "jobs", job["id"])
    return job


def check_succeeded(job: Job) -> None:
    if job["state"] != "succeeded":
        raise WavekinError(**job["error"] or {"code": "cancelled", "message": "The job was cancelled."})
