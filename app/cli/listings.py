"""The commands that show what the server has."""

from app.cli.arguments import LOCAL, AsJson, Url, connect
from app.cli.display import show


def collections(url: Url = LOCAL, as_json: AsJson = False) -> None:
    """List the collections."""
    reply = connect(url).call("GET", "collections")
    rows = (
        (
            one["name"],
            one["count"],
            one["length"],
            len(one["labels"]),
            one["index"]["summary"],
            one["classifier"]["measure"],
        )
        for one in reply["collections"]
    )
    show(reply, as_json, ["name", "series", "length", "classes", "index", "classifier"], rows)


def jobs(url: Url = LOCAL, as_json: AsJson = False) -> None:
    """List the newest jobs."""
    reply = connect(url).call("GET", "jobs")
    rows = (
        (
            job["id"],
            job["kind"],
            job["collection"],
            job["state"],
            f"{job['progress']:.0%}",
            (job["error"] or {}).get("message"),
        )
        for job in reply["jobs"]
    )
    show(reply, as_json, ["id", "kind", "collection", "state", "progress", "error"], rows)
