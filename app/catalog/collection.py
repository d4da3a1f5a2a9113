"""A collection at one revision, whether this process holds its series or shards elsewhere do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import pyarrow as pa

from app.catalog.settings import Settings
from app.errors import Conflict
from app.kernels.rows import Shape
from app.measures.base import Measure
from app.storage.blobs import Blobs
from app.storage.log import Artifact, Record

if TYPE_CHECKING:
    from app.catalog.snapshot import Snapshot

P = ParamSpec("P")
T = TypeVar("T")

Work = Callable[Concatenate["Snapshot", P], T]


@dataclass(frozen=True)
class Collection(ABC):
    """Only a `Snapshot` has rows. So code that reads them is a function of one, which is called on every shard, and
    whose results are then merged. A local collection is its own single shard.

    Such a function may run in another process: it is defined in a module, and its arguments and result can be pickled.
    """

    record: Record
    settings: Settings
    blobs: Blobs

    @property
    @abstractmethod
    def artifacts(self) -> dict[str, Artifact]: ...

    @property
    @abstractmethod
    def count(self) -> int: ...

    @property
    @abstractmethod
    def labelled_count(self) -> int: ...

    @abstractmethod
    def each(self, work: Work[P, T], *args: P.args, **options: P.kwargs) -> list[T]:
        """What every shard answers at this revision."""

    @abstractmethod
    def owner(self, series_id: str, work: Work[P, T], *args: P.args, **options: P.kwargs) -> T:
        """What the shard answers that an id belongs to."""

    @abstractmethod
    def dealt(self, work: Work[[Any], T], ids: pa.Array, items: Any) -> list[tuple[Any, T]]:
        """Give every shard the items that go with its ids. With each answer comes an index to those among `items`."""

    @abstractmethod
    def streams(self, work: Work[P, Iterator[T]], *args: P.args, **options: P.kwargs) -> list[Iterator[T]]:
        """As `each`, for answers that are too large to hold. They stay at this revision while they are read."""

    @abstractmethod
    def warm(self) -> None:
        """Do now what the next search would have to."""

    def attached(self, measure: Measure) -> Measure:
        """The measure, with what has been derived for it from the rows that are here."""
        return measure

    @property
    def channels(self) -> int:
        return self.settings.channels or 1

    @property
    def shape(self) -> Shape:
        self.check_comparable()
        return self.settings.shape()

    def check_comparable(self) -> None:
        if self.settings.lengths == "any":
            raise Conflict(
                "recordings_only",
                f'Collection {self.record.name!r} has "lengths": "any", so its series are not compared whole. '
                'Search inside them with /subsequences, or store them in a collection with "lengths": "resample".',
            )
