"""One lane of a worker. It ends when its standard input does, so it cannot outlive its supervisor."""

import logging
import os
import select
import signal
import sys
import threading

from app.catalog.catalog import Catalog
from app.config import LOG_FORMAT, Config
from workers.loop import LANES, Worker


def main(lane: str) -> None:
    logging.basicConfig(format=LOG_FORMAT)
    logging.getLogger("wavekin").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to all, and the supervisor acts on it
    if lane == "compute":
        os.nice(10)  # queries come first
    worker = Worker(Catalog(Config()), LANES[lane])

    # A service manager sends SIGTERM to every process. A handler would wait for the job's kernel; the pipe does not.
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGTERM, lambda *_: None)

    def end_with_input() -> None:
        select.select([sys.stdin, signalled], [], [])
        try:
            worker.hand_back()
        finally:
            os._exit(0)

    threading.Thread(target=end_with_input, daemon=True).start()
    worker.run_forever()


if __name__ == "__main__":
    main(sys.argv[1])
