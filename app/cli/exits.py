"""How a command can end. Typer itself ends with 130 on Ctrl-C."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from app.errors import Unavailable

REFUSED = 1  # or the job failed
WRONG_USAGE = 2
UNREACHABLE = 3
BROKEN_PIPE = 141  # as a shell reports SIGPIPE
TERMINATED = 143  # and SIGTERM


class Unreachable(Unavailable):
    """No server answers, or it cannot serve just now. The same command may work later."""


@contextmanager
def heeding_signals() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, so that no partial file is left.

    Python puts off a signal that comes just before a blocking call until that call ends, so a tick keeps ending it.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        yield
    finally:
        stop_ticking()


def stop_ticking() -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)
