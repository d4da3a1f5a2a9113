"""The commands that show the server's collections and jobs, and end them."""

import sys
from typing import Annotated, Any, Literal

import typer

from app.cli import display
from app.cli.arguments import LOCAL, AsJson, Url, checked_name, connect
from app.cli.display import Styled, Table
from app.cli.progress import Job, check_succeeded, wait_for
from app.errors import Conflict, Invalid

_STATES = {"queued": "dim", "running": "cyan", "succeeded": "green", "failed": "red", "cancelled": "yellow"}
_SHOWN_LABELS = 20


def settings_of(collection: dict[str, Any]) -> dict[str, Any]:
    names = ("length", "lengths", "normalize", "missing", "group_by")
    channels = f"{collection['channels']} ({', '.join(own)})" if (own := collection["channel_names"]) else None
    settings = {"channels": channels or collection["channels"]} | {name: collection[name] for name in names}
    return {name: value for name, value in settings.items() if value is not None}


def _activity(collection: dict[str, Any]) -> list[str]:
    return [
        f"{job['kind']} {job['progress']:.0%}" if job["state"] == "running" else f"{job['kind']} queued"
        for job in collection["active_jobs"]
    ]


def _show_collections(reply: dict[str, Any]) -> None:
    if reply["collections"]:
        numbers = ("series", "length", "channels", "classes")
        Table("name", *numbers, "index", "classifier", "jobs", right=numbers).write(
            (
                one["name"],
                f"{one['count']:,}",
                "any" if one["lengths"] == "any" else one["length"],
                one["channels"],
                len(one["labels"]),
                one["index"]["summary"] or "-",
                one["classifier"]["measure"] or "-",
                _activity(one),
            )
            for one in reply["collections"]
        )
    elif not reply.get("unavailable"):
        display.note("There are no collections. Make one with `wavekin import NAME FILE`.")


def _show_collection(one: dict[str, Any]) -> None:
    labels, index, classifier = (
        sorted(one["labels"].items(), key=lambda item: -item[1]),
        one["index"],
        one["classifier"],
    )
    shown = [f"{label} ({count:,})" for label, count in labels[:_SHOWN_LABELS]]
    display.write_fields(
        [
            ("name", one["name"]),
            ("series", f"{one['count']:,}"),
            ("labels", shown + [f"and {len(labels) - len(shown):,} more"] * (len(labels) > len(shown))),
            ("settings", settings_of(one)),
            ("index", index["summary"] and f"{index['summary']}, over {index['covered']:,} series"),
            ("classifier", classifier["reason"]),
            ("jobs", _activity(one)),
        ]
    )
    if classifier["measures"]:
        display.say("")
        Table("measure", "accuracy", "params", right=["accuracy"]).write(
            (Styled(name, "green" if name == classifier["measure"] else ""), f"{own['accuracy']:.1%}", own["params"])
            for name, own in sorted(classifier["measures"].items(), key=lambda item: -item[1]["accuracy"])
        )


def _confirm_deletion(one: dict[str, Any]) -> None:
    question = f"Delete {one['name']} and its {one['count']:,} series for good?"
    if not sys.stdin.isatty():
        raise Invalid("not_confirmed", f"{question} Then add --yes.")
    typer.confirm(question, abort=True, err=True)


def collections(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", callback=checked_name, help="One collection, to show in full.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete that collection.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """List the collections, or show or delete one.

    Examples:
      wavekin collections
      wavekin collections beats
      wavekin collections beats --delete
    """
    if delete and not name:
        raise typer.BadParameter("name the collection.", param_hint="--delete")
    client, path = connect(url), ["collections", name] if name else ["collections"]
    if delete:
        if not yes:
            _confirm_deletion(client.call("GET", *path))
        client.call("DELETE", *path)
        display.write_json({"deleted": name}) if as_json else display.say(f"Deleted {name}.")
        return
    reply = client.call("GET", *path)
    (display.write_json if as_json else _show_collection if name else _show_collections)(reply)
    for one in (unavailable := reply.get("unavailable", [])):
        display.note(f"{one['name']}: {one['error']['message']}")
    if unavailable:
        raise Conflict("unavailable", f"The list lacks {display.counted(len(unavailable), 'collection')}.")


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
