"""A query beside one stored series, as the two are compared, and what makes up their distance."""

from typing import Any

import numpy as np
from pydantic import Field

from app import limits
from app.catalog import gathering, parts
from app.catalog.choice import MeasureName, choose
from app.catalog.collection import Collection
from app.catalog.settings import Strict, Text
from app.catalog.validation import check_values
from app.errors import Invalid
from app.formats.batch import Values
from app.kernels.jit import Array
from app.kernels.rows import Shape, prepared, unpadded
from app.measures.base import Measure
from app.measures.dcs import Dcs
from app.measures.elastic import Dtw, Elastic, Euclidean
from app.measures.explanation import paths, phrases


class Explaining(Strict):
    id: Text | None = Field(None, description="In place of values: a stored series.")
    neighbor: Text = Field(description="The id of the stored series to compare the query with.")
    measure: MeasureName = "euclidean"
    params: dict[str, Any] | None = Field(None, description="Those left out are tuned, or else the defaults.")


def _check_cost(measure: Elastic | Dcs, shape: Shape) -> None:
    if (values := shape.channels * shape.length) > limits.EXPLAINED_VALUES:
        message = f"These series have {values} values each, and an explanation holds {limits.EXPLAINED_VALUES}."
        raise Invalid("series_too_long", f"{message} Use /query for their distance.")
    if isinstance(measure, Dcs):
        # Under the mean rule, building a dictionary can compare each phrase with every segment.
        widest = measure if measure.match == "strict" else measure.model_copy(update={"delta": shape.length})
        cells = widest.cells(shape) / 10  # those are in vector lanes, and a path's cells are not
    else:
        cells = values * paths.band_of(shape.length, measure.recurrence(shape))
    if cells > limits.EXPLAINED_CELLS:
        message = f"To explain {measure.name} here takes {cells:.2g} cells, of at most {limits.EXPLAINED_CELLS:.2g}."
        raise Invalid("too_much_work", f"{message} Use dtw with a smaller radius, or strict dcs with a smaller delta.")


def explain_pair(measure: Measure, shape: Shape, places: Array) -> dict[str, Any]:
    """`places` has the query and then the stored series."""
    if not isinstance(measure, Elastic | Dcs):
        message = f"{measure.name} compares features, not points, so it has no alignment. Name another measure."
        raise Invalid("not_explainable", message)
    _check_cost(measure, shape)
    query, stored = np.ascontiguousarray(unpadded(shape, prepared(shape, places)))
    shown: dict[str, Any] = {"query": query, "neighbor": stored, "paths": None, "phrases": None}
    if isinstance(measure, Dcs):
        forth = phrases.spell(shape, measure.rule, measure.delta, places[[1, 0]])
        back = phrases.spell(shape, measure.rule, measure.delta, places) if measure.symmetric else None
        distance, shown["phrases"] = float(sum(map(len, forth + (back or [])))), {"query": forth, "neighbor": back}
    else:
        distance, found = paths.align(measure.recurrence(shape), stored, query)
        shown["paths"] = None if isinstance(measure, Euclidean) else found
    return {"distance": distance, "measure": measure.name, "params": vars(measure), **shown}


def explain(collection: Collection, asked: Explaining, query: Values | None) -> dict[str, Any]:
    """Without a query, it is the stored series that `asked` names."""
    collection.check_comparable()
    snapshot = gathering.holding(collection, ids := [asked.id or asked.neighbor, asked.neighbor])
    places = snapshot.columns.places[snapshot.rows_of(parts.strings(ids))]
    if query is not None:
        check_values(snapshot.settings, query)
        places[0] = query.places()[0]
    return explain_pair(choose(collection, asked.measure, asked.params).measure, collection.shape, places)


def warm_up(shape: Shape, places: Array) -> None:
    for kind in (Dtw, Dcs):
        explain_pair(kind.default(shape), shape, places)
