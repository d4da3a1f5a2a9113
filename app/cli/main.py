"""The list of commands. Each imports what it needs only when it runs, so that the others start quickly."""

import atexit
import gc
import os
import sys
from functools import partial
from typing import NoReturn

import typer

from app import secret_files
from app.cli import collections, display, exits, jobs, keys, operations, outputs, searches, serving, stack, transfers
from app.cli.usage import Command, Group
from app.errors import Unavailable, WavekinError

commands = typer.Typer(
    cls=Group,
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

_NO_DATABASE = (
    "The database did not answer, for the cause that is logged above. "
    "Check that it runs, and that WAVEKIN_DATABASE_URL, or else WAVEKIN_DATA_DIR, is right."
)

_data = partial(commands.command, cls=Command, rich_help_panel="Work with data")
_service = partial(commands.command, cls=Command, rich_help_panel="Run the service")

_data("import")(transfers.import_file)
_data()(searches.query)
_data()(searches.classify)
_data()(transfers.export)
_data()(collections.collections)
_data()(jobs.jobs)
_service()(serving.serve)
_service()(serving.worker)
_service()(keys.keys)
_service()(operations.backup)
_service()(operations.restore)
_service()(operations.migrate)
_service()(operations.check)
commands.command(hidden=True)(stack.make_secrets)


def _replace_closed_streams() -> None:
    """Python has None for those. Input is then empty, remarks are dropped, and results fail to be written."""
    for name, flags, mode in (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode, closefd=False))


def _fail(message: str, code: int = exits.REFUSED) -> NoReturn:
    display.note(f"wavekin: {message}")
    sys.exit(code)


def cli() -> None:
    atexit.register(gc.freeze)  # or Python's last collections take a fifth of a short command's time
    _replace_closed_streams()
    try:
        with exits.heeding_signals():
            secret_files.load()
            commands()
    except exits.Unreachable as error:
        _fail(error.message, exits.UNREACHABLE)
    except Unavailable as error:  # of a store that this command opened itself
        _fail(_NO_DATABASE if error.code == "database_unavailable" else error.message)
    except WavekinError as error:
        _fail(error.message)
    except UnicodeEncodeError:
        _fail("An argument is not UTF-8 text. Check the encoding of the terminal or the script.", exits.WRONG_USAGE)
    except OSError as error:
        display.drop_output()
        _fail(outputs.cannot_use(error).message)
