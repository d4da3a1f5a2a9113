"""The command that lists, shows, awaits and cancels jobs."""

from typing import Annotated, Any, Literal

import typer

from app.cli import display
from app.cli.arguments import LOCAL, AsJson, Url, checked_name, connect
from app.cli.display import Styled, Table
from app.cli.waiting import Job, check_succeeded, wait_for
from app.errors import Conflict

_STATES = {"queued": "dim", "running": "cyan", "succeeded": "green", "failed": "red", "cancelled": "yellow"}


def _state(job: Job) -> Styled:
    state = job["state"]
    return Styled(f"{state} {job['progress']:.0%}" if state == "running" else state, _STATES[state])


def _took(job: Job) -> str | None:
    return job["finished_at"] and f"{job['finished_at'] - job['created_at']:,.2f} s"


def _show_jobs(reply: dict[str, Any]) -> None:
    if not reply["jobs"]:
        display.note("There are no such jobs.")
        return
    Table("id", "kind", "collection", "state", "queued at", "took", "error", right=["took"]).write(
        (
            *(job["id"], job["kind"], job["collection"], _state(job), display.moment(job["created_at"]), _took(job)),
            job["error"] and job["error"]["code"],
        )
        for job in reply["jobs"]
    )


def _show_job(job: Job) -> None:
    """With the plain parts of its result. A matrix or a linkage is for `--json`."""
    result = {
        name: one for name, one in (job["result"] or {}).items() if name == "params" or not isinstance(one, dict | list)
    }
    display.write_fields(
        [
            *((name, job[name]) for name in ("id", "kind", "collection")),
            ("state", _state(job).value),
            ("queued at", display.moment(job["created_at"])),
            ("took", _took(job)),
            ("error", job["error"] and job["error"]["message"]),
            *result.items(),
        ]
    )


def jobs(
    id: Annotated[
        str | None, typer.Argument(metavar="ID", callback=checked_name, help="One job, to show in full.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for that job, and fail unless it succeeds.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel that job.")] = False,
    collection: Annotated[str | None, typer.Option(metavar="NAME", help="List only this collection's.")] = None,
    state: Annotated[
        Literal["queued", "running", "succeeded", "failed", "cancelled"] | None,
        typer.Option(metavar="STATE", help="List only the queued, running, succeeded, failed or cancelled."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """List the newest jobs, or show, await or cancel one.

    Examples:
      wavekin jobs --collection beats --state failed
      wavekin jobs ID --wait
    """
    if not id:
        if wait or cancel:
            raise typer.BadParameter("name the job.", param_hint="--wait" if wait else "--cancel")
        params = {name: one for name, one in {"collection": collection, "state": state, "limit": limit}.items() if one}
        (display.write_json if as_json else _show_jobs)(connect(url).call("GET", "jobs", params=params))
        return
    client = connect(url)
    job = client.call("POST", "jobs", id, "cancel") if cancel else client.call("GET", "jobs", id)
    job = wait_for(client, job, f"Running {job['kind']}") if wait else job
    (display.write_json if as_json else _show_job)(job)
    if cancel and job["state"] != "cancelled":
        raise Conflict("job_ended", f"The job had {job['state']} already.")
    if wait and not cancel:
        check_succeeded(job)
