"""The settings that a file's series are held to: the collection's own, or new ones that fit the file."""

from collections import Counter
from typing import Any

import numpy as np
from pydantic import ValidationError

from app import limits
from app.catalog.settings import Settings
from app.catalog.validation import check_batch
from app.errors import Conflict, Invalid
from app.formats.batch import Batch
from app.formats.options import Importing
from app.formats.source import RECORDING, Source

_MANY = 100  # so many series of one length are windows, however long


def asked_settings(request: Importing) -> dict[str, Any]:
    return request.model_dump(include=set(Settings.model_fields), exclude_none=True)


def _settings(fields: Any) -> Settings:
    try:
        return Settings.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        message = (
            f"The settings for the new collection are not sound: {'.'.join(map(str, fault['loc']))} {fault['msg']}."
        )
        raise Invalid("bad_settings", message) from None


class Fitting:
    """For a new collection, whatever nobody has set is first left as free as can be, and narrowed in `settings`."""

    def __init__(self, held: Settings | None, request: Importing, source: Source) -> None:
        self._source, self._asked, self._new = source, asked_settings(request), held is None
        self._appending = request.on_conflict == "append"
        self._checked = held
        self._lengths, self._classes = Counter[int](), set[str | None]()
        self._gaps = self._timed = False
        for field, value in self._asked.items():
            if held and (own := getattr(held, field)) != value:
                message = f"The collection exists with {field} {own!r}. Settings cannot change: "
                raise Conflict("settings_conflict", f"{message}import under a new name, or leave {field} out.")

    def _given(self) -> dict[str, Any]:
        carried = {} if self._source.settings is None else _settings(self._source.settings).model_dump()
        carried.pop("shards", None)  # which say where a collection was, and not what it holds
        return carried | ({"length": None} if self._asked.get("lengths") == "any" else {}) | self._asked

    @property
    def so_far(self) -> Settings:
        if self._checked is None:
            free = {
                "lengths": "resample" if (given := self._given()).get("length") else "any",
                "missing": "interpolate",
            }
            self._checked = _settings(free | given)
        if (names := self._source.channel_names) and not self._checked.channels:
            if len({name.casefold() for name in names}) < len(names):
                raise Invalid("bad_channel_names", "Two channels have the same name. Name each column once.")
            if len(names) <= limits.CHANNELS:
                self._checked = _settings(self._checked.model_dump() | {"channel_names": names, "channels": len(names)})
        return self._checked

    def check(self, batch: Batch) -> None:
        self._checked = check_batch(self.so_far, batch)
        if self._new:
            self._lengths.update(
                dict(zip(*(one.tolist() for one in np.unique(batch.values.lengths(), return_counts=True)), strict=True))
            )
            self._gaps = self._gaps or bool(np.isnan(batch.values.points.min()))
            self._timed |= batch.times is not None
            if batch.labels is not None and len(self._classes) < 3:
                self._classes.update(batch.labels.unique()[:3].to_pylist())

    def _holds_recordings(self) -> bool:
        longest, alone = max(self._lengths), self._lengths.total() == 1
        unclassed = len(self._classes - {None}) < 2
        windows = len(self._lengths) == 1 and self._lengths.total() >= _MANY
        return (
            self._appending
            or longest > limits.LENGTH
            or (alone and self._timed)
            or (unclassed and longest >= RECORDING and not windows)
        )

    def settings(self) -> Settings:
        if not self._new or not self._lengths:
            return self.so_far
        given, lengths = self._given(), sorted(self._lengths)
        median = lengths[
            int(np.searchsorted(np.cumsum([self._lengths[one] for one in lengths]), self._lengths.total() / 2))
        ]
        fitted: dict[str, Any] = {"length": given.get("length") or median}
        fitted["lengths"] = "equal" if lengths == [fitted["length"]] else "resample"
        if given.get("lengths") == "any" or (not given.keys() & {"length", "lengths"} and self._holds_recordings()):
            fitted = {"length": None, "lengths": "any"}
        fitted["missing"] = "interpolate" if self._gaps else "reject"
        given = {field: value for field, value in given.items() if value is not None}
        return _settings(self.so_far.model_dump() | fitted | given)
