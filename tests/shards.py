"""Shards in this process. Every message is packed as it would be for Ray, so only the transport differs."""

from contextlib import closing, contextmanager

from app.catalog.catalog import Catalog
from app.cluster.shard import Shard
from app.cluster.sharded import Transport, run_apart
from tests.service import running


class InProcess(Transport):
    def __init__(self, catalog):
        self.catalog, self.shards = catalog, {}
        self.before = lambda address: None  # each message

    def send(self, address, message):
        def reply():
            self.before(address)
            return self.shards.setdefault(address, Shard(self.catalog, address)).handle(message)

        return reply

    def tell(self, address, message):
        if address in self.shards:
            self.shards[address].handle(message)

    def start_apart(self, addresses, message):
        return [run_apart(self.catalog, address, message) for address in addresses]


@contextmanager
def sharding(config):
    """A service that can have sharded collections."""
    catalog = Catalog(config)
    with closing(catalog.database), running(config, InProcess(catalog)) as service:
        yield service
