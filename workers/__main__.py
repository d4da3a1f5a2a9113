"""One lane of a worker."""

import os
import signal
import sys

from workers.supervisor import follow_supervisor


def main(lane: str) -> None:
    if lane == "compute":
        os.nice(10)  # queries come first
    # Only now: on Linux a thread keeps the priority that it began with, and BLAS starts its own as it is imported.
    from app import capacity, logs
    from app.cluster import open_catalog
    from app.config import Config
    from app.storage import waiting
    from workers.loop import LANES, Worker

    logs.start(Config())
    if keeps_memory := lane == "data":  # one import often follows another, and fresh pages would slow it
        capacity.keep_freed_memory()
    else:
        capacity.use_one_heap(thrifty=False)
    waiting.be_patient()
    worker = Worker(open_catalog(Config()), LANES[lane], signal.alarm, keeps_memory=keeps_memory)

    def end() -> None:
        signal.alarm(5)  # the database may be away
        try:
            worker.release_job()
        finally:
            os._exit(0)

    follow_supervisor(end)
    worker.run_forever()


if __name__ == "__main__":
    main(sys.argv[1])
