"""Series drawn in a line of text."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from app.cli.client import Client
from app.errors import WavekinError

WIDTH = 24

_LEVELS = "▁▂▃▄▅▆▇█"
_MOST = 1000  # queries, and stored series, that one command draws: nobody looks further
_AT_ONCE = 100


def sparkline(values: Any) -> str:
    """The means of equal stretches, from the least to the greatest. A stretch with no value is a space."""
    points = np.asarray(values, float)
    starts = np.linspace(0, len(points), min(WIDTH, len(points)), endpoint=False).astype(int)
    known = np.isfinite(points)
    if not known.any():
        return ""
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.where(known, points - points[known][0], 0), starts) / np.add.reduceat(
            known * 1, starts
        )
    low, high = np.nanmin(means), np.nanmax(means)
    heights = (means - low) / (high - low or 1) * (len(_LEVELS) - 1)
    return "".join(" " if np.isnan(height) else _LEVELS[round(height)] for height in heights)


class Sparklines:
    """Of the first channel. They are empty once there have been many, or if the output's encoding lacks the blocks."""

    def __init__(self, client: Client, collection: str) -> None:
        self._client, self._collection = client, collection
        self._own_left = self._left = 0 if b"?" in _LEVELS.encode(sys.stdout.encoding, "replace") else _MOST

    def own(self, values: Any) -> str:
        """That of a query, from its (channels, length) values."""
        self._own_left -= 1
        return sparkline(values[0]) if self._own_left >= 0 else ""

    def stored(self, ids: Iterable[str], **stretch: int) -> dict[str, str]:
        """Those of stored series by id, or of their stretch from `start` to `stop`."""
        wanted, drawn = list(dict.fromkeys(ids))[: self._left], dict[str, str]()
        for start in range(0, len(wanted), _AT_ONCE):
            body = {"ids": wanted[start : start + _AT_ONCE], "buckets": 8 * WIDTH, "channels": 1, **stretch}
            try:
                outlines = self._client.call("POST", "collections", self._collection, "outlines", json=body)["series"]
            except WavekinError:  # one was deleted since the search, or they are too long: the answers still stand
                continue
            drawn |= {
                one["id"]: sparkline(np.array([one["low"][0], one["high"][0]], float).mean(axis=0)) for one in outlines
            }
        self._left -= len(wanted)
        return drawn
