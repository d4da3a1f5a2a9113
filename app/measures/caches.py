"""What measures work out once for each row, kept while a collection grows."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from app.kernels.frame import Frame, fit_frame
from app.kernels.jit import Array
from app.kernels.memory import Growing
from app.kernels.rows import Rows

Derive = Callable[[Array], tuple[Array, ...]]  # from `Rows.places` to arrays with one row for each

_ON_DEMAND = 4  # how many caches, besides the pinned ones, a collection keeps


class RowCache:
    """Arrays derived row by row. Rows are only ever appended, so each is derived once."""

    def __init__(self, derive: Derive, known: tuple[Array, ...] = ()) -> None:
        self._derive = derive
        self._lock = threading.Lock()
        self._columns: list[Growing] = []
        if known:
            self._append(known)

    def _append(self, arrays: tuple[Array, ...], room: int = 0) -> None:
        self._columns = self._columns or [Growing(array.dtype, array.shape[1:]) for array in arrays]
        for column, array in zip(self._columns, arrays, strict=True):
            column.reserve(room)
            column.extend(array)

    def covering(self, rows: Rows) -> list[Array]:
        with self._lock:
            done, count = len(self._columns[0]) if self._columns else 0, len(rows.places)
            step = max(16, (1 << 24) // rows.shape.width)
            for start in range(done, count, step):
                self._append(self._derive(rows.places[start : start + step]), count - start)
            return [column.array for column in self._columns]


class Caches:
    """A collection's row caches. Those that hold stored data are pinned; of the rest, the last few used are kept."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pinned: dict[str, tuple[Hashable, RowCache]] = {}
        self._recent: OrderedDict[Hashable, RowCache] = OrderedDict()
        self.frame: Frame | None = None

    def pin(self, role: str, key: Hashable, cache: RowCache) -> None:
        with self._lock:
            self._pinned[role] = key, cache
            self._recent.pop(key, None)

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._recent.pop(key, None)

    def get(self, key: Hashable, derive: Derive) -> RowCache:
        with self._lock:
            for pinned_key, cache in self._pinned.values():
                if pinned_key == key:
                    return cache
            cache = self._recent.setdefault(key, RowCache(derive))
            self._recent.move_to_end(key)
            if len(self._recent) > _ON_DEMAND:
                self._recent.popitem(last=False)
            return cache

    def frame_for(self, rows: Rows) -> Frame:
        with self._lock:
            self.frame = self.frame or fit_frame(rows.shape, rows.places)
            return self.frame
