import time

from app.config import Config
from app.storage.bell import Bell


def test_a_ring_ends_the_first_listeners_sleep(tmp_path):
    config = Config(data_dir=tmp_path)
    Bell(config).ring("import")
    with Bell(config).listening(["tune", "import"]) as sleep, Bell(config).listening(["import"]) as other:
        Bell(config).ring("import")
        other(0.01)
        started = time.monotonic()
        sleep(60)
        assert time.monotonic() < started + 30
