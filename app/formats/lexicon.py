"""Numbers the distinct texts of a column that comes in chunks. Arrow's encoder forgets them after each."""

from typing import Any

import numpy as np
import pyarrow as pa

from app.formats.literals import MARGIN, word
from app.kernels import simd
from app.kernels.ids import Texts
from app.kernels.jit import Array, entry, i64, inlined, u64

_SHORT = 7  # bytes of a text that is its own key, along with its size
_AHEAD = 32  # texts whose slots are fetched early
_MIX = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _part(data: Array, at: int, stop: int) -> Any:
    """Up to `_SHORT` bytes, and their number plus one."""
    size = min(_SHORT, stop - at)
    return word(data, at) & ((u64(1) << u64(8 * size)) - u64(1)) | u64(size + 1) << u64(56)


@inlined
def _key(texts: Texts, index: int) -> Any:
    """Never 0. That of a longer text is a hash, with its top bit set."""
    start, stop = texts.offsets[u64(index)], texts.offsets[u64(index + 1)]
    key = _part(texts.data, start, stop)
    while start + _SHORT < stop:
        start, key = start + _SHORT, key * _MIX
        key = (key ^ key >> u64(32)) + _part(texts.data, start, stop) | u64(1 << 63)
    return key


@inlined
def _same(known: Texts, code: int, texts: Texts, index: int) -> bool:
    ours, end, theirs = known.offsets[code], known.offsets[code + 1], texts.offsets[index]
    size = end - ours
    same = size == texts.offsets[index + 1] - theirs
    for at in range(0, size if same else 0, _SHORT):
        same &= _part(known.data, ours + at, end) == _part(texts.data, theirs + at, theirs + size)
    return same  # type: ignore[no-any-return]


@entry
def _encode(known: Texts, count: int, slots: Array, texts: Texts, codes: Array) -> int:
    """A slot is a key and then a code. `known` and `slots` have room for all of `texts`. Returns the new count."""
    shift, last = u64(65 - simd.lowest_bit(len(slots))), u64(len(slots) - 1)
    keys = np.empty(len(codes) + _AHEAD, np.uint64)
    for index in range(len(codes)):
        keys[index] = _key(texts, index)
    for index in range(len(codes)):
        simd.prefetch(slots, i64(keys[u64(index + _AHEAD)] * _MIX >> shift) * 2)
        key = keys[index]
        slot = (key * _MIX >> shift) * u64(2)
        while slots[slot] != key or (i64(key) < 0 and not _same(known, i64(slots[slot + u64(1)]), texts, index)):
            if slots[slot] == u64(0):
                slots[slot], slots[slot + u64(1)] = key, count
                start, filled = texts.offsets[index], known.offsets[count]
                size = texts.offsets[index + 1] - start
                for at in range(size):
                    known.data[filled + at] = texts.data[start + at]
                count += 1
                known.offsets[count] = filled + size
                break
            slot = (slot + u64(2)) & last
        codes[index] = slots[slot + u64(1)]
    return count


def _with_room(array: Array, used: int, size: int) -> Array:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    larger[:used] = array[:used]
    return larger


class Lexicon:
    def __init__(self) -> None:
        self._known, self._slots = Texts(np.empty(8, np.uint8), np.zeros(1, np.int64)), np.zeros(0, np.uint64)
        self.size = 0

    def codes(self, strings: pa.Array) -> Array:
        """Of `large_string`s. A text that is new gets the next code."""
        _, offsets, data = strings.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
        data = np.frombuffer(data or b"", np.uint8)
        if len(data) < offsets[-1] + MARGIN:
            data = np.concatenate([data, np.zeros(MARGIN, np.uint8)])
        texts = Texts(*(np.require(one, requirements="W") for one in (data, offsets)))  # as the kernel is compiled
        most, filled = self.size + len(strings), self._known.offsets[self.size]
        self._known = Texts(
            _with_room(self._known.data, filled, filled + len(texts.data)),
            _with_room(self._known.offsets, self.size + 1, most + 1),
        )
        if 3 * most > len(self._slots):
            self._slots = np.zeros(1 << (3 * most + 4).bit_length(), np.uint64)
            _encode(self._known, 0, self._slots, self._known, np.empty(self.size, np.int32))
        self.size = _encode(self._known, self.size, self._slots, texts, codes := np.empty(len(strings), np.int32))
        return codes

    def texts(self) -> pa.Array:
        data, offsets = self._known
        return pa.LargeStringArray.from_buffers(self.size, pa.py_buffer(offsets), pa.py_buffer(data))
