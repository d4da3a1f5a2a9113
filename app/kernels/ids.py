"""Ids to rows, in flat arrays: a dict of a million strings would take longer to fill than a restart may."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, entry, i64, inlined, kernel, u64
from app.kernels.memory import Growing
from app.kernels.simd import prefetch


class Texts(NamedTuple):
    """UTF-8 strings end to end, as Arrow has them."""

    data: Array  # uint8
    offsets: Array  # int64 (strings + 1), from 0

    def at(self, index: int) -> bytes:
        return self.data.data[self.offsets.item(index) : self.offsets.item(index + 1)].tobytes()


def texts_of(strings: list[str]) -> Texts:
    encoded = [string.encode() for string in strings]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int64)
    return Texts(np.frombuffer(bytearray().join(encoded), np.uint8), offsets)


class GrowingTexts:
    def __init__(self) -> None:
        self._data, self._offsets = Growing(np.uint8), Growing(np.int64)
        self._offsets.extend(np.zeros(1, np.int64))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @property
    def texts(self) -> Texts:
        return Texts(self._data.array, self._offsets.array)

    def extend(self, texts: Texts) -> None:
        self._offsets.extend(texts.offsets[1:] + len(self._data))
        self._data.extend(texts.data)


@inlined
def _home_of(ids: Texts, index: int, slots: int) -> int:
    """The first slot to try."""
    code = u64(0xCBF29CE484222325)  # FNV-1a
    for i in range(ids.offsets[index], ids.offsets[index + 1]):
        code = (code ^ u64(ids.data[i])) * u64(0x100000001B3)
    return i64((code ^ (code >> u64(32))) & u64(slots - 1))  # type: ignore[no-any-return]


@kernel
def _slot_of(known: Texts, slots: Array, sought: Texts, index: int) -> int:
    """The slot that holds this id, or the free one where it would go."""
    start, size = sought.offsets[index], sought.offsets[index + 1] - sought.offsets[index]
    slot = _home_of(sought, index, len(slots))
    while slots[slot] >= 0:
        row = slots[slot]
        other = known.offsets[row]
        same = known.offsets[row + 1] - other == size
        for i in range(size if same else 0):
            same &= known.data[other + i] == sought.data[start + i]
        if same:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@entry
def _insert(known: Texts, slots: Array, first: int, earlier: Array) -> None:
    stop = first + len(earlier)
    for row in range(first, stop):
        prefetch(slots, _home_of(known, min(row + 16, stop - 1), len(slots)))
        slot = _slot_of(known, slots, known, row)
        earlier[row - first] = slots[slot]
        slots[slot] = row


@entry
def _find(known: Texts, slots: Array, sought: Texts, rows: Array) -> None:
    for index in range(len(rows)):
        rows[index] = slots[_slot_of(known, slots, sought, index)]


class IdTable:
    """Each row's id, and each id's newest row. Callers do not use it from two threads at once."""

    def __init__(self) -> None:
        self._ids = GrowingTexts()
        self._slots = np.full(16, -1, np.int32)

    @property
    def texts(self) -> Texts:
        return self._ids.texts

    def reserve(self, count: int) -> None:
        """Make room for so many more rows. Each time that the table grows, every id is hashed again."""
        if (needed := 3 * (len(self._ids) + count) // 2) >= len(self._slots):
            self._slots = np.full(1 << needed.bit_length(), -1, np.int32)
            _insert(self.texts, self._slots, 0, np.empty(len(self._ids), np.int64))

    def add(self, ids: Texts) -> Array:
        """Append rows. For each, the row that had its id until now, or -1."""
        first, earlier = len(self._ids), np.empty(len(ids.offsets) - 1, np.int64)
        self.reserve(len(earlier))
        self._ids.extend(ids)
        _insert(self.texts, self._slots, first, earlier)
        return earlier

    def find(self, ids: Texts) -> Array:
        """Each id's newest row, or -1."""
        rows = np.empty(len(ids.offsets) - 1, np.int64)
        _find(self.texts, self._slots, ids, rows)
        return rows
