"""A collection whose series lie in shards. This side holds none: it sends work to all, and takes no answer but all."""

import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import pyarrow as pa

from app.catalog import filters, parts, sharing
from app.catalog.catalog import Catalog, Cluster
from app.catalog.collection import Collection, P, T, Work
from app.catalog.settings import Settings
from app.catalog.sharing import Share
from app.catalog.snapshot import Snapshot
from app.cluster.shard import Address, Call, Shard, packed, unpacked
from app.errors import WavekinError
from app.storage.blobs import Blobs
from app.storage.log import Artifact, Record


class Transport(Cluster):
    """Gets messages to shards, which it starts where there are none, and brings back when they are lost."""

    @abstractmethod
    def send(self, address: Address, message: bytes) -> Callable[[], bytes]:
        """Start `Shard.handle`, and return a function that waits for its reply. A message may arrive twice."""

    @abstractmethod
    def tell(self, address: Address, message: bytes) -> None:
        """As `send`, with no reply, and no error if it does not arrive."""

    @abstractmethod
    def start_apart(self, addresses: list[Address], message: bytes) -> list[bytes]:
        """Call `run_apart` for each shard, away from the processes that serve, and wait for all."""

    def collection(self, record: Record, blobs: Blobs, artifacts: dict[str, Artifact]) -> "Sharded":
        return Sharded(record, Settings(**record.settings), blobs, artifacts, self)

    def apart(self, collection: Collection, work: Callable[[Catalog, Snapshot], T]) -> list[T]:
        return [unpacked(reply) for reply in self.start_apart(addresses_of(collection), packed(work))]


def run_apart(catalog: Catalog, address: Address, message: bytes) -> bytes:
    try:
        return packed(unpacked(message)(catalog, Shard(catalog, address).newest()))
    except WavekinError as error:
        return packed(error)


def addresses_of(collection: Collection) -> list[Address]:
    record, shards = collection.record, collection.settings.shards
    return [Address(record.name, record.id, Share(shard, shards)) for shard in range(shards)]


@dataclass(frozen=True)
class _Bound:
    """Work with all its arguments but the snapshot."""

    work: Callable[..., Any]
    args: tuple[Any, ...]
    options: dict[str, Any]

    def __call__(self, snapshot: Snapshot) -> Any:
        return self.work(snapshot, *self.args, **self.options)


def _counts(snapshot: Snapshot) -> tuple[int, int]:
    return snapshot.count, snapshot.labelled_count


def _holds(snapshot: Snapshot, key: str, kind: str) -> bool:
    return filters.holds(snapshot.columns, snapshot.fields, key, kind)


@dataclass(frozen=True)
class Sharded(Collection):
    _artifacts: dict[str, Artifact]
    _transport: Transport
    # Filled when first asked for. A `cached_property` has one lock for the class, so one lost shard would hold up all.
    _totals: list[int] = field(default_factory=list)
    _mixed: set[tuple[str, str]] = field(default_factory=set)  # a `filters.Mixed` that grows as searches find them

    @property
    def artifacts(self) -> dict[str, Artifact]:
        return self._artifacts

    def _total(self, which: int) -> int:
        if not self._totals:
            self._totals[:] = [sum(counts) for counts in zip(*self.each(_counts), strict=True)]
        return self._totals[which]

    @property
    def count(self) -> int:
        return self._total(0)

    @property
    def labelled_count(self) -> int:
        return self._total(1)

    def _abandon(self, address: Address, token: str) -> None:
        self._transport.tell(address, packed((Shard.abandon, token)))

    def _scatter(self, method: Any, token: str, works: dict[Address, _Bound]) -> list[Any]:
        mixed, revision = frozenset(self._mixed), self.record.revision
        try:
            replies = [
                self._transport.send(address, packed((method, Call(token, revision, mixed, work))))
                for address, work in works.items()
            ]
            return [unpacked(reply()) for reply in replies]
        except filters.Mismatch as error:
            # One shard holds only the other kind. Whether that is a fault depends on what the rest hold.
            if error.sought is None or not any(self.each(_holds, *error.sought)):
                raise
            self._mixed.add(error.sought)
            return self._scatter(method, token, works)
        except BaseException:
            for address in works:
                self._abandon(address, token)
            raise

    def _run(self, works: dict[Address, _Bound]) -> list[Any]:
        return self._scatter(Shard.run, uuid.uuid4().hex, works)

    def each(self, work: Work[P, T], *args: P.args, **options: P.kwargs) -> list[T]:
        return self._run(dict.fromkeys(addresses_of(self), _Bound(work, args, options)))

    def owner(self, series_id: str, work: Work[P, T], *args: P.args, **options: P.kwargs) -> T:
        address = addresses_of(self)[sharing.owners(parts.strings([series_id]), self.settings.shards)[0]]
        return self._run({address: _Bound(work, args, options)})[0]  # type: ignore[no-any-return]

    def dealt(self, work: Work[[Any], T], ids: pa.Array, items: Any) -> list[tuple[Any, T]]:
        indices = sharing.dealt(ids, self.settings.shards)
        works = [_Bound(work, (items.take(some),), {}) for some in indices]
        return list(zip(indices, self._run(dict(zip(addresses_of(self), works, strict=True))), strict=True))

    def _stream(self, address: Address, token: str) -> Iterator[Any]:
        try:
            for position in count():
                if not (items := unpacked(self._transport.send(address, packed((Shard.advance, token, position)))())):
                    return
                yield items.pop()
        except BaseException:
            self._abandon(address, token)
            raise

    def streams(self, work: Work[P, Iterator[T]], *args: P.args, **options: P.kwargs) -> list[Iterator[T]]:
        addresses, token = addresses_of(self), uuid.uuid4().hex
        self._scatter(Shard.open, token, dict.fromkeys(addresses, _Bound(work, args, options)))
        return [self._stream(address, token) for address in addresses]

    def warm(self) -> None:
        """Any message starts a shard, which then keeps itself warm."""
        for address in addresses_of(self):
            self._abandon(address, "")
