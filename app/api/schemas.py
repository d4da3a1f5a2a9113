"""Bodies of requests. Those of jobs and searches build on the catalog's own."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from app import limits
from app.catalog.explanations import Explaining
from app.catalog.filters import Filter
from app.catalog.search import Search
from app.catalog.settings import NAME_PATTERN, Strict, Text
from app.catalog.subsequences import SubsequenceSearch
from app.formats.batch import Values, values_of_lists
from app.storage.keys import Role

_FILLED: dict[str, Any] = {"minItems": 1}  # said here, but checked later, where the message can name the series
Points = Annotated[list[float | None], Field(fail_fast=True, json_schema_extra=_FILLED)]
SeriesValues = Annotated[
    Points | Annotated[list[Points], Field(fail_fast=True, json_schema_extra=_FILLED)],
    Field(union_mode="left_to_right", description="A list of numbers, or one such list for each channel."),
]


Time = Annotated[
    Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | Annotated[str, Field(max_length=64)],
    Field(union_mode="left_to_right"),
]
Timestamps = Annotated[
    list[Time], Field(fail_fast=True, description="One for each point, rising: numbers, or ISO 8601 text.")
]


def _for_example(**body: Any) -> ConfigDict:
    """Else /docs would make up a body that has every field, also those that exclude each other."""
    return ConfigDict(json_schema_extra={"examples": [body]})


class NewSeries(Strict):
    id: Text | None = Field(None, description="Without one, the series gets a new one.")
    values: SeriesValues
    label: Text | None = None
    metadata: dict[str, Any] | None = None
    timestamps: Timestamps | None = None
    start: Time | None = Field(None, description="In place of timestamps: a number, or an ISO 8601 date.")
    interval: Time | None = Field(None, description="A number, of seconds after a date; or a duration such as PT15M.")

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if (self.start is None) != (self.interval is None) or (self.start is not None and self.timestamps is not None):
            raise ValueError("give either timestamps, or both start and interval")
        return self


class Append(Strict):
    model_config = _for_example(id="a", at=4, values=[1, 2])

    id: Text
    at: int = Field(ge=0, le=limits.RECORDING, description="The recording's present length.")
    values: SeriesValues
    timestamps: Timestamps | None = None


class Upsert(Strict):
    model_config = _for_example(series=[{"id": "a", "values": [0, 5, 0, 0], "label": "early"}])

    series: list[NewSeries] = Field(min_length=1, fail_fast=True)


class Relabelling(Strict):
    """A field that is left out stays as it is, and null clears it."""

    id: Text
    label: Text | None = None
    metadata: dict[str, Any] | None = None


class Patch(Strict):
    model_config = _for_example(series=[{"id": "a", "label": "late"}])

    series: list[Relabelling] = Field(min_length=1, fail_fast=True)


class Deletion(Strict):
    model_config = _for_example(ids=["a"], dry_run=True)

    ids: list[Text] | None = Field(None, fail_fast=True)
    filter: Filter | None = Field(None, min_length=1)
    dry_run: bool = False

    @model_validator(mode="after")
    def _one_of(self) -> Self:
        if (self.ids is None) == (self.filter is None):
            raise ValueError("give either ids or filter")
        return self


def the_query(_: int) -> str:
    """How a message refers to a request's only query."""
    return "The query"


class _OneQuery(Strict):
    id: Text | None = Field(None, description="In place of values: a stored series, which is left out of the answer.")
    values: SeriesValues | None = None

    @model_validator(mode="after")
    def _sent_or_stored(self) -> Self:
        if (self.id is None) == (self.values is None):
            raise ValueError("give the query as either values or id")
        return self

    def sent(self) -> Values | None:
        """The query, unless it is a stored series."""
        return None if self.values is None else values_of_lists([self.values], the_query)


class Query(Search, _OneQuery):
    model_config = _for_example(values=[0, 0, 4, 5], k=3)


class Explain(Explaining, _OneQuery):
    model_config = _for_example(values=[0, 0, 4, 5], neighbor="a", measure="dtw")


class Subsequences(SubsequenceSearch, _OneQuery):
    model_config = _for_example(values=[0, 4, 5], k=3)

    @model_validator(mode="after")
    def _slice_of_a_stored_series(self) -> Self:
        if self.id is None and (self.start, self.stop) != (None, None):
            raise ValueError("start and stop go with id, so leave them out with values")
        return self


class QueryBatch(Search):
    model_config = _for_example(queries=[[0, 0, 4, 5], [1, 5, 0, 0]], k=3)

    queries: list[SeriesValues] = Field(min_length=1, max_length=limits.BATCH, fail_fast=True)


class NewKey(Strict):
    name: str | None = Field(None, min_length=1, max_length=128, pattern=r"^[^\x00-\x1f\x7f]*$")
    role: Role
    collections: list[Annotated[str, Field(pattern=NAME_PATTERN)]] | None = Field(
        None, min_length=1, max_length=limits.KEY_COLLECTIONS, description="By default, all. They need not exist yet."
    )
