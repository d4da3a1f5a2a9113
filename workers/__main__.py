"""One lane of a worker. It ends when its standard input does, so it cannot outlive its supervisor."""

import logging
import os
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

    def end_with_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        try:
            worker.hand_back()
        finally:
            os._exit(0)

    threading.Thread(target=end_with_input, daemon=True).start()
    worker.run_forever()


if __name__ == "__main__":
    main(sys.argv[1])
