"""The command that lists, shows and deletes collections."""

import sys
from typing import Annotated, Any

import typer

from app.cli import display
from app.cli.arguments import LOCAL, AsJson, Url, checked_name, connect
from app.cli.display import Styled, Table
from app.errors import Conflict, Invalid, counted

_SHOWN_LABELS = 20


def settings_of(collection: dict[str, Any]) -> dict[str, Any]:
    """Those of a collection's settings that are set, as they are shown."""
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
    index, classifier = one["index"], one["classifier"]
    labels = sorted(one["labels"].items(), key=lambda item: -item[1])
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
    with client.suggesting(name or ""):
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
        raise Conflict("unavailable", f"The list lacks {counted(len(unavailable), 'collection')}.")
