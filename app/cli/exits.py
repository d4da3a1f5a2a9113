"""How a command can end. Typer itself ends with 2 for a wrong command line, and with 130 on Ctrl-C."""

from app.errors import Unavailable

REFUSED = 1  # or the job failed
UNREACHABLE = 3
BROKEN_PIPE = 141  # as a shell reports SIGPIPE


class Unreachable(Unavailable):
    """No server answers, or it cannot serve just now. The same command may work later."""
