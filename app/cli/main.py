"""The list of commands. Each imports what it needs only when it runs, so that the others start quickly."""

import sys

import typer

from app.cli import listings, searches, serving, transfers
from app.errors import WavekinError

commands = typer.Typer(
    help="Similarity search and classification for time series.", no_args_is_help=True, add_completion=False
)

_DATA, _SERVICE = "Work with data", "Run the service"

commands.command("import", rich_help_panel=_DATA)(transfers.import_file)
commands.command(rich_help_panel=_DATA)(searches.query)
commands.command(rich_help_panel=_DATA)(searches.classify)
commands.command(rich_help_panel=_DATA)(transfers.export)
commands.command(rich_help_panel=_DATA)(listings.collections)
commands.command(rich_help_panel=_DATA)(listings.jobs)
commands.command(rich_help_panel=_SERVICE)(serving.serve)
commands.command(rich_help_panel=_SERVICE)(serving.worker)


def cli() -> None:
    try:
        commands()
    except WavekinError as error:
        sys.exit(f"wavekin: {error.message}")
