"""What a store's database knows of its blobs."""

from app.storage import rows
from tests.service import wait_until


def known(database):
    with database.reading() as tx:
        return rows.known_blobs(tx)


def wait_for_a_pin(database):
    wait_until(lambda: any(key.startswith("pin-") for key in known(database)), 30)
