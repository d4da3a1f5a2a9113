"""From the name of a measure and some of its parameters to the measure itself."""

from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import ValidationError

from app.catalog.collection import Collection
from app.catalog.derived import CLASSIFIER
from app.catalog.snapshot import Snapshot
from app.errors import Conflict, Invalid, quoted
from app.kernels.rows import Shape
from app.measures.base import Measure
from app.measures.elastic import Dtw, Euclidean
from app.measures.learned import Learned
from app.measures.registry import MEASURES

MeasureName = Literal[(*MEASURES, "auto")]  # type: ignore[valid-type]

M = TypeVar("M", bound=Measure)

_QUICK_CELLS = 1e9  # for a query, up to which `auto` is DTW until it has been tuned


class Chosen(NamedTuple):
    measure: Measure
    tuned: bool
    fixed: bool  # whether tuning can never change it


_EUCLIDEAN = Chosen(Euclidean(), False, True)


def tuned_params(collection: Collection, name: str) -> dict[str, Any]:
    classifier = collection.artifacts.get(CLASSIFIER)
    return classifier.info["measures"].get(name, {}).get("params", {}) if classifier else {}


def _check_fitted(collection: Collection) -> None:
    classifier = collection.artifacts.get(CLASSIFIER)
    if not classifier or Learned.name not in classifier.info["measures"]:
        raise Conflict(
            "not_tuned",
            "The learned measure has not been fitted. It needs labelled series of two classes or more, and the tune "
            "job that then starts by itself. Until it ends, use auto.",
        )


def with_params(kind: type[M], shape: Shape, params: dict[str, Any]) -> M:
    try:
        measure = kind.model_validate(kind.default(shape).model_dump() | params)
    except ValidationError as error:
        fault, takes = error.errors()[0], ", ".join(kind.model_fields) or "none"
        cause = "is not one of them" if fault["type"] == "extra_forbidden" else f"is wrong: {fault['msg']}"
        raise Invalid(
            "bad_params", f"The params of {kind.name} are: {takes}. {quoted(fault['loc'][0])} {cause}."
        ) from None
    for param, value in vars(measure).items():
        if isinstance(value, int) and value >= 2**63:
            raise Invalid("bad_params", f"{quoted(param)} is too large. The series' length already sets no bound.")
    return measure


def choose(collection: Collection, name: str, params: dict[str, Any] | None) -> Chosen:
    """Before the measure is used on a snapshot's rows, it has to be `attached` to that."""
    if name == Euclidean.name and not params:
        return _EUCLIDEAN
    shape, params = collection.shape, params or {}
    if name == "auto":
        if params:
            raise Invalid("bad_params", "auto chooses its own params. To set them, name a measure.")
        if classifier := collection.artifacts.get(CLASSIFIER):
            best = classifier.info["measure"]
            is_lost = best == Learned.name and isinstance(collection, Snapshot) and collection.learned() is None
            if not is_lost:
                return Chosen(choose(collection, best, None).measure, True, False)
        warping = Dtw.default(shape)
        return Chosen(warping if warping.cells(shape) * collection.count < _QUICK_CELLS else Euclidean(), False, False)
    kind, tuned = MEASURES[name], tuned_params(collection, name)
    measure = with_params(kind, shape, tuned | params)
    if kind is Learned:
        _check_fitted(collection)
        return Chosen(measure, True, False)
    fixed = all(param in params for param in kind.tuned_params)
    return Chosen(measure, bool(tuned) and not fixed, fixed)
