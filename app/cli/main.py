"""The list of commands. Each imports what it needs only when it runs, so that the others start quickly."""

import sys

import typer

from app import secret_files
from app.cli import collections, display, exits, jobs, keys, operations, searches, serving, stack, transfers
from app.errors import WavekinError

commands = typer.Typer(
    help="""Similarity search and classification for time series.

    Examples, with `wavekin serve` running in another terminal:
      wavekin import beats train.tsv
      wavekin classify beats test.tsv
    """,
    epilog="Exit codes: 1 refused or failed, 2 wrong usage, 3 no server, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

_DATA, _SERVICE = "Work with data", "Run the service"

commands.command("import", rich_help_panel=_DATA)(transfers.import_file)
commands.command(rich_help_panel=_DATA)(searches.query)
commands.command(rich_help_panel=_DATA)(searches.classify)
commands.command(rich_help_panel=_DATA)(transfers.export)
commands.command(rich_help_panel=_DATA)(collections.collections)
commands.command(rich_help_panel=_DATA)(jobs.jobs)
commands.command(rich_help_panel=_SERVICE)(serving.serve)
commands.command(rich_help_panel=_SERVICE)(serving.worker)
commands.command(rich_help_panel=_SERVICE)(keys.keys)
commands.command(rich_help_panel=_SERVICE)(operations.backup)
commands.command(rich_help_panel=_SERVICE)(operations.restore)
commands.command(rich_help_panel=_SERVICE)(operations.migrate)
commands.command(rich_help_panel=_SERVICE)(operations.check)
commands.command(hidden=True)(stack.make_secrets)


def cli() -> None:
    try:
        secret_files.load()
        commands()
    except WavekinError as error:
        display.note(f"wavekin: {error.message}")
        sys.exit(exits.UNREACHABLE if isinstance(error, exits.Unreachable) else exits.REFUSED)
