"""Series on their way in, whether from a request or from a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from app.errors import Invalid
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

    def places(self) -> Array:
        return places_of(self.points, self.offsets, self.channels)


@dataclass(frozen=True)
class Batch:
    """The other fields have an entry for each series, or are None if the source has none. Texts are `large_string`."""

    values: Values
    ids: pa.Array | None = None
    labels: pa.Array | None = None
    metadata: pa.Array | None = None  # JSON objects
    times: pa.Array | None = None  # of type `times.TIMES`


def values_of_array(array: Array, name: Namer) -> Values:
    """From numbers shaped (series, length) or (series, channels, length), in the narrowest float that holds them."""
    if array.ndim not in (2, 3):
        raise Invalid(
            "bad_shape", f"The array has {array.ndim} dimensions. Use (series, length) or (series, channels, length)."
        )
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
            raise Invalid("channels_mismatch", f"{name(index)} has {own} channels, but {name(0)} has {channels}.")
        channels = own
        arrays.append(array.ravel())
        offsets.append(offsets[-1] + array.size)
    return Values(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), np.array(offsets), channels, name)
