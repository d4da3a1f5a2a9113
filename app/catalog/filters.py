"""Filters on labels and metadata. A filter becomes a mask of rows, which a search applies before it ranks."""

import functools
import math
import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from app import limits
from app.catalog.table import Columns
from app.errors import Invalid, quoted
from app.kernels.jit import Array
from app.kernels.memory import Growing

Filter = dict[str, Any]

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ["$eq", "$ne", "$in", "$nin", "$exists", *_ORDERS]
_MISSING = ("missing", None)


def _typed(value: Any) -> tuple[str, Any]:
    """A value with its kind, so that 1 and 1.0 are equal, but not 1 and true."""
    if isinstance(value, list | dict):
        return "structure", orjson.dumps(value)
    return {bool: "boolean", int: "number", float: "number", str: "text"}.get(type(value), "null"), value


@dataclass(frozen=True)
class Field:
    codes: Array  # each row's index into `values`
    values: list[tuple[str, Any]]  # the distinct ones; the first is `_MISSING`


class Fields:
    """The metadata keys that have been asked about. Each document is parsed once for each of them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: dict[str, tuple[Growing, dict[tuple[str, Any], int]]] = {}

    def of(self, columns: Columns, key: str) -> Field:
        with self._lock:
            codes, known = self._keys.setdefault(key, (Growing(np.int32), {_MISSING: 0}))
            if len(self._keys) > 64:
                del self._keys[next(iter(self._keys))]
            documents = (
                orjson.loads(columns.documents.at(index))
                for index in range(len(codes), len(columns.documents.offsets) - 1)
            )
            values = (_typed(document[key]) if key in document else _MISSING for document in documents)
            codes.extend(np.fromiter((known.setdefault(value, len(known)) for value in values), np.int32))
            return Field(codes.array[columns.metadata], list(known))


def _bad(cause: str) -> Invalid:
    return Invalid("bad_filter", f"filter: {cause}.")


def _operand(key: str, name: str, value: Any) -> tuple[str, Any]:
    if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
        raise _bad(f"{name} on {quoted(key)} takes a text, a finite number, true, false or null")
    return _typed(value)


def _check_kinds(key: str, field: Field, alive: Array, kinds: set[str], *, strictly: bool) -> None:
    """Equality is let off where the key holds both kinds, or nothing could be asked of it."""
    for kind, other in (("number", "text"), ("text", "number")):
        if kind in kinds and any(held == other for held, _ in field.values):
            held = {field.values[code][0] for code in np.flatnonzero(np.bincount(field.codes[alive]))}
            if other in held and (strictly or kind not in held):
                raise _bad(f"{quoted(key)} holds {other}, which cannot be compared with {kind}")


def _condition(key: str, field: Field, alive: Array, name: str, value: Any) -> Array:
    test: Callable[[tuple[str, Any]], bool]
    if name == "$exists":
        if not isinstance(value, bool):
            raise _bad(f"$exists on {quoted(key)} takes true or false")
        return (field.codes > 0) == value  # type: ignore[no-any-return]
    if name in _ORDERS:
        kind, bound = _operand(key, name, value)
        if kind not in ("number", "text"):
            raise _bad(f"{name} on {quoted(key)} takes a number or a text")
        _check_kinds(key, field, alive, {kind}, strictly=True)
        test = lambda held: held[0] == kind and _ORDERS[name](held[1], bound)  # noqa: E731
    elif name in _OPERATORS:
        if name in ("$in", "$nin") and not isinstance(value, list):
            raise _bad(f"{name} on {quoted(key)} takes a list")
        wanted = {_operand(key, name, one) for one in (value if name in ("$in", "$nin") else [value])}
        _check_kinds(key, field, alive, {kind for kind, _ in wanted}, strictly=False)
        test = lambda held: held != _MISSING and (held in wanted) == (name in ("$eq", "$in"))  # noqa: E731
    else:
        raise _bad(f"{quoted(name)} is no operator. Use {', '.join(_OPERATORS)}")
    return np.fromiter(map(test, field.values), np.bool_, len(field.values))[field.codes]


def matching(columns: Columns, fields: Fields, spec: Any, depth: int = 0) -> Array:
    """The live rows that pass."""
    if not isinstance(spec, dict):
        raise _bad('a filter is an object, such as {"site": "a"}')
    if depth > limits.FILTER_DEPTH:
        raise _bad(f"it is nested more than {limits.FILTER_DEPTH} deep")
    mask = columns.alive
    for key, value in spec.items():
        if key in ("$and", "$or"):
            if not isinstance(value, list) or not value:
                raise _bad(f"{key} takes a list of filters")
            branches = (matching(columns, fields, branch, depth + 1) for branch in value)
            mask = mask & functools.reduce(operator.and_ if key == "$and" else operator.or_, branches)
            continue
        if key.startswith("$") or value == {}:
            raise _bad(f"{quoted(key)} is not $and, $or, or a key with a condition")
        if key == "label":
            field = Field(columns.labels, [_MISSING, *map(_typed, columns.label_names[1:])])
        else:
            field = fields.of(columns, key)
        for name, operand in (value if isinstance(value, dict) else {"$eq": value}).items():
            mask = mask & _condition(key, field, columns.alive, name, operand)
    return mask
