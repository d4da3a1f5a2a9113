"""Bodies of requests. Those of jobs and searches build on the catalog's own."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from app import limits
from app.catalog.filters import Filter
from app.catalog.search import Search
from app.catalog.settings import Strict, Text

Points = Annotated[list[float | None], Field(fail_fast=True)]
SeriesValues = Annotated[
    Points | Annotated[list[Points], Field(fail_fast=True)],
    Field(union_mode="left_to_right", description="A list of numbers, or one such list for each channel."),
]


class NewSeries(Strict):
    id: Text | None = Field(None, description="Without one, the series gets a new one.")
    values: SeriesValues
    label: Text | None = None
    metadata: dict[str, Any] | None = None


class Upsert(Strict):
    series: list[NewSeries] = Field(min_length=1, fail_fast=True)


class Relabelling(Strict):
    """A field that is left out stays as it is, and null clears it."""

    id: Text
    label: Text | None = None
    metadata: dict[str, Any] | None = None


class Patch(Strict):
    series: list[Relabelling] = Field(min_length=1, fail_fast=True)


class Deletion(Strict):
    ids: list[Text] | None = Field(None, fail_fast=True)
    filter: Filter | None = Field(None, min_length=1)
    dry_run: bool = False

    @model_validator(mode="after")
    def _one_of(self) -> Self:
        if (self.ids is None) == (self.filter is None):
            raise ValueError("give either ids or filter")
        return self


class Query(Search):
    values: SeriesValues | None = None
    id: Text | None = Field(None, description="In place of values: a stored series, which is left out of the answer.")


class QueryBatch(Search):
    queries: list[SeriesValues] = Field(min_length=1, max_length=limits.BATCH, fail_fast=True)
