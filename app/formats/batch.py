"""Series on their way in, whether from a request or from a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from app.errors import Invalid, counted
from app.kernels.jit import Array
from app.kernels.rows import places_of

Namer = Callable[[int], str]  # how a message refers to the series at an index


class Values(NamedTuple):
    """Series end to end, each channel after channel. NaN is a missing point."""

    points: Array  # float32 or float64
    offsets: Array  # int64 (series + 1)
    channels: int
    name: Namer

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple[object, ...]:
        """Another process gets the values without their namer, which can hold on to a whole file."""
        return Values, (np.array(self.points), np.array(self.offsets), self.channels, str)

    def places(self) -> Array:
        return places_of(self.points, self.offsets, self.channels)

    def lengths(self) -> Array:
        return np.diff(self.offsets) // self.channels

    def take(self, indices: Array) -> "Values":
        lists = pa.LargeListArray.from_arrays(self.offsets, self.points).take(indices)
        points, name = lists.values.to_numpy(False, writable=True), self.name
        return Values(points, lists.offsets.to_numpy().copy(), self.channels, lambda index: name(int(indices[index])))

    def in_order(self, channels: Sequence[int]) -> "Values":
        """With each series' channels in this order."""
        own = pa.LargeListArray.from_arrays(offsets_of(np.repeat(self.lengths(), self.channels)), self.points)
        order = (np.arange(self.size)[:, None] * self.channels + channels).ravel()
        return self._replace(points=own.take(order).values.to_numpy(False, writable=True))


@dataclass(frozen=True)
class Batch:
    """The other fields have an entry for each series, or are None if the source has none. Texts are `large_string`."""

    values: Values
    ids: pa.Array | None = None
    labels: pa.Array | None = None
    metadata: pa.Array | None = None  # JSON objects
    times: pa.Array | None = None  # of type `times.TIMES`

    def take(self, indices: Array) -> "Batch":
        fields = (self.ids, self.labels, self.metadata, self.times)
        return Batch(self.values.take(indices), *(None if field is None else field.take(indices) for field in fields))


def other_channels(name: Namer, index: int, own: int, first: int) -> Invalid:
    return Invalid("channels_mismatch", f"{name(index)} has {counted(own, 'channel')}, but {name(0)} has {first}.")


def values_of_array(array: Array, name: Namer) -> Values:
    """From numbers shaped (series, length) or (series, channels, length), in the narrowest float that holds them."""
    if array.ndim not in (2, 3):
        found = counted(array.ndim, "dimension")
        raise Invalid("bad_shape", f"The array has {found}. Use (series, length) or (series, channels, length).")
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        raise Invalid("bad_type", f"The array holds {array.dtype.name}. Use integers, or floats of at most 64 bits.")
    if array.dtype.kind != "f" and array.size and max(int(array.max()), -int(array.min())) > 2**53:
        raise Invalid(
            "value_too_large", "The array has integers above 2^53, which cannot be kept exactly. Rescale them."
        )
    points = np.require(array, np.result_type(array.dtype, np.float32).newbyteorder("="), ["C", "W", "A"])
    offsets = np.arange(len(array) + 1) * (array.size // max(1, len(array)))
    return Values(np.asarray(points).reshape(-1), offsets, array.shape[1] if array.ndim == 3 else 1, name)


def values_of_lists(series: Sequence[Any], name: Namer) -> Values:
    """From JSON, where a series is a list of numbers and nulls, or one such list for each channel."""
    arrays, offsets, channels = [], [0], 1
    for index, values in enumerate(series):
        try:
            array = np.array(values, np.float64)
        except ValueError:
            raise Invalid("ragged_channels", f"{name(index)}: its channels differ in length.") from None
        own = len(array) if array.ndim == 2 else 1
        if index and own != channels:
            raise other_channels(name, index, own, channels)
        channels = own
        arrays.append(array.ravel())
        offsets.append(offsets[-1] + array.size)
    return Values(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), np.array(offsets), channels, name)


def unpadded(matrix: Array, name: Namer) -> Values:
    """From (series, channels, points), less the missing values with which all of a series' channels end."""
    if not np.isnan(matrix[:, :, -1]).all(axis=1).any():
        return values_of_array(matrix, name)
    known: Array = np.asarray(~np.isnan(matrix).all(axis=1))
    lengths = matrix.shape[2] - known[:, ::-1].argmax(axis=1)  # nothing but NaN is left whole, for the validator
    kept = np.broadcast_to((np.arange(matrix.shape[2]) < lengths[:, None])[:, None], matrix.shape)
    return Values(matrix[kept], offsets_of(lengths * matrix.shape[1]), matrix.shape[1], name)


def offsets_of(sizes: Array) -> Array:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


def values_of_points(points: Array, offsets: Array, name: Namer) -> Values:
    """From (points, channels), in which the series lie between consecutive `offsets`."""
    channels, lengths = points.shape[1], np.diff(offsets)
    if channels == 1:
        flat = np.require(points[:, 0], requirements=["C", "W"])
    elif (lengths == lengths[0]).all():
        flat = points.reshape(len(lengths), lengths[0], channels).transpose(0, 2, 1).flatten()
    else:
        flat = np.concatenate([one.T.ravel() for one in np.split(points, offsets[1:-1])])
    return Values(flat, offsets * channels, channels, name)


def spans(offsets: Array, most: int) -> Iterator[slice]:
    """Runs of whole series, of about `most` points each."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + most, "right")) - 1)
        yield slice(start, stop)
        start = stop
