"""The command that lists, creates and revokes API keys."""

from typing import Annotated, Any, Literal

import typer

from app.cli import display
from app.cli.arguments import LOCAL, AsJson, Url, checked_name, connect

_CREATING = "For create"


def _show_keys(reply: dict[str, Any]) -> None:
    if not reply["keys"]:
        display.note("No keys have been made. Make one with `wavekin keys create`.")
        return
    display.Table("id", "name", "role", "collections", "created").write(
        (key["id"], key["name"] or "-", key["role"], key["collections"] or "(all)", display.moment(key["created_at"]))
        for key in reply["keys"]
    )


def _show_new(key: dict[str, Any]) -> None:
    """The key alone goes to stdout, for a script to capture."""
    scope = display.text_of(key["collections"] or "all collections")
    display.note(f"Key {key['id']} has the role {key['role']} on {scope}. It is shown only this once:")
    display.say(key["key"])


def keys(
    action: Annotated[
        Literal["list", "create", "revoke"], typer.Argument(metavar="ACTION", help="What to do.")
    ] = "list",
    id: Annotated[str | None, typer.Argument(metavar="ID", callback=checked_name, help="The key to revoke.")] = None,
    role: Annotated[
        Literal["read", "write", "admin"] | None, typer.Option(help="By default, read.", rich_help_panel=_CREATING)
    ] = None,
    name: Annotated[str | None, typer.Option(help="Who or what it is for.", rich_help_panel=_CREATING)] = None,
    collection: Annotated[
        list[str] | None, typer.Option(help="Limit it to this one. May be repeated.", rich_help_panel=_CREATING)
    ] = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """List, create or revoke API keys.

    This needs an admin key in WAVEKIN_API_KEY.
    A server with no key yet makes an admin key first, and needs one from then on.

    Examples:
      wavekin keys
      wavekin keys create --role write --name ingest --collection pumps
      wavekin keys revoke ID
    """
    if (id is None) == (action == "revoke"):
        raise typer.BadParameter("revoke takes a key's id, and nothing else does.", param_hint="ID")
    if action != "create" and (role or name or collection):
        raise typer.BadParameter("--role, --name and --collection are for create.")
    client = connect(url)
    if id:
        client.call("DELETE", "keys", id)
        display.write_json({"revoked": id}) if as_json else display.say(f"Revoked key {id}.")
    elif action == "create":
        body = {"role": role or "read", "name": name, "collections": collection or None}
        (display.write_json if as_json else _show_new)(client.call("POST", "keys", json=body))
    else:
        (display.write_json if as_json else _show_keys)(client.call("GET", "keys"))
