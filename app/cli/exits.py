"""How a command can end. Typer itself ends with 130 on Ctrl-C."""

from app.errors import Unavailable

REFUSED = 1  # or the job failed
WRONG_USAGE = 2
UNREACHABLE = 3
BROKEN_PIPE = 141  # as a shell reports SIGPIPE
TERMINATED = 143  # and SIGTERM


class Unreachable(Unavailable):
    """No server answers, or it cannot serve just now. The same command may work later."""
