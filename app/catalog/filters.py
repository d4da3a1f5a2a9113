"""Filters on labels and metadata. A filter becomes a mask of rows, which a search applies before it ranks."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from app import limits
from app.catalog.fields import MISSING, Field, Fields, Typed, typed
from app.catalog.table import Columns
from app.errors import Invalid, quoted
from app.kernels.jit import Array, entry, f32

Filter = dict[str, Any]
Mixed = frozenset[tuple[str, str]]  # keys, each with a kind of value that it is known to hold in another shard

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ["$eq", "$ne", "$in", "$nin", "$exists", *_ORDERS]
_FEW = 8  # values that are faster to compare with one by one than to look up
_STRETCH = 1024  # rows
_LIGHT_VALUES, _LIGHT_CELLS = 512, 3 << 20  # distinct values of a key, and rows times conditions


class Mismatch(Invalid):
    sought: tuple[str, str] | None = None  # the key and kind, if any value of that kind would have let it off


def _bad(cause: str) -> Invalid:
    return Invalid("bad_filter", f"filter: {cause}.")


def _operand(key: str, name: str, value: Any) -> Typed:
    if isinstance(value, list | dict) or (isinstance(value, int | float) and not abs(value) < 1e308):
        raise _bad(f"{name} on {quoted(key)} takes a text, a finite number, true, false or null")
    return typed(value)


def _any_of(masks: Iterator[Array], count: int) -> Array:
    first = next(masks, None)
    return np.zeros(count, np.bool_) if first is None else functools.reduce(operator.ior, masks, first)


def _with_codes(field: Field, codes: list[int]) -> Iterator[Array]:
    """Masks whose union is the rows that have one of the codes."""
    if field.codes is not None and len(codes) <= _FEW:
        yield from (field.codes == code for code in codes)
    elif field.codes is not None:
        wanted = np.zeros(len(field.known) + 1, np.bool_)
        wanted[codes] = True
        yield wanted[field.codes]


@entry
def _compare(rounded: Array, numbers: Array, bound: float, verdicts: tuple[bool, bool, bool], mask: Array) -> None:
    """The verdicts are on a number below the bound, at it and above it. Rounding can only make a tie of an order."""
    (below, at, above), near = verdicts, f32(bound)
    for first in range(0, len(mask), _STRETCH):
        some, own, tied = rounded[first : first + _STRETCH], mask[first : first + _STRETCH], False
        for row in range(len(own)):
            own[row] = (some[row] < near) & below | (some[row] > near) & above
            tied |= some[row] == near
        exact = numbers[first : first + _STRETCH]
        for row in range(len(own) if tied else 0):
            own[row] = (exact[row] < bound) & below | (exact[row] == bound) & at | (exact[row] > bound) & above


def _compared(field: Field, compare: Any, bound: float) -> Array:
    """Exact, also with an integer that lies between two floats."""
    assert field.numbers is not None and field.rounded is not None
    verdicts = compare(-math.inf, 0), compare(float(bound), bound), compare(math.inf, 0)
    _compare(field.rounded, field.numbers, float(bound), verdicts, mask := np.empty(len(field.numbers), np.bool_))
    return mask


def _equal(field: Field, wanted: set[Typed]) -> Iterator[Array]:
    yield from _with_codes(field, [field.known[value] for value in wanted if value in field.known])
    numbers = [value for kind, value in wanted if kind == "number" and float(value) == value]
    if field.numbers is not None and len(numbers) <= _FEW:
        yield from (_compared(field, operator.eq, number) for number in numbers)
    elif field.numbers is not None:
        yield np.isin(field.numbers, np.array(numbers, np.float64))


def _ordered(field: Field, compare: Any, kind: str, bound: Any) -> Iterator[Array]:
    if kind in field.kinds:
        entries = list(field.known.items())
        yield from _with_codes(
            field, [code for (held, value), code in entries if held == kind and compare(value, bound)]
        )
    if kind == "number" and field.numbers is not None:
        yield _compared(field, compare, bound)


def _present(field: Field) -> Iterator[Array]:
    if field.codes is not None:
        yield field.codes > 0
    if field.numbers is not None:
        yield ~np.isnan(field.numbers)


def _holds(field: Field, alive: Array, kind: str) -> bool:
    least = -math.inf if kind == "number" else ""
    return any((mask & alive).any() for mask in _ordered(field, operator.ge, kind, least))


def _check_kinds(key: str, field: Field, alive: Array, kinds: set[str], *, strictly: bool) -> None:
    """Equality is let off where the key holds both kinds, or nothing could be asked of it."""
    for kind, other in (("number", "text"), ("text", "number")):
        if kind in kinds and _holds(field, alive, other) and (strictly or not _holds(field, alive, kind)):
            message = f"filter: {quoted(key)} holds {other} values, which cannot be compared with a {kind}."
            error = Mismatch("bad_filter", message)
            error.sought = None if strictly else (key, kind)
            raise error


def _condition(key: str, field: Field, alive: Array, name: str, value: Any, mixed: Mixed) -> Array:
    count = len(alive)
    if name == "$exists":
        if not isinstance(value, bool):
            raise _bad(f"$exists on {quoted(key)} takes true or false")
        return _any_of(_present(field), count) == value  # type: ignore[no-any-return]
    if name in _ORDERS:
        kind, bound = _operand(key, name, value)
        if kind not in ("number", "text"):
            raise _bad(f"{name} on {quoted(key)} takes a number or a text")
        _check_kinds(key, field, alive, {kind}, strictly=True)
        return _any_of(_ordered(field, _ORDERS[name], kind, bound), count)
    if name not in _OPERATORS:
        raise _bad(f"{quoted(name)} is no operator. Use {', '.join(_OPERATORS)}")
    if name in ("$in", "$nin") and not isinstance(value, list):
        raise _bad(f"{name} on {quoted(key)} takes a list")
    wanted = {_operand(key, name, one) for one in (value if name in ("$in", "$nin") else [value])}
    _check_kinds(key, field, alive, {kind for kind, _ in wanted if (key, kind) not in mixed}, strictly=False)
    equal = _any_of(_equal(field, wanted), count)
    return equal if name in ("$eq", "$in") else _any_of(_present(field), count) & ~equal


def _field(columns: Columns, fields: Fields, key: str) -> Field:
    if key != "label":
        return fields.of(columns, key)
    known = {MISSING if name is None else typed(name): code for code, name in enumerate(list(columns.label_names))}
    return Field(None, None, columns.labels, known, frozenset(["text"]))


def holds(columns: Columns, fields: Fields, key: str, kind: str) -> bool:
    return _holds(_field(columns, fields, key), columns.alive, kind)


def _conditions(spec: Any, depth: int) -> int:
    """Check a filter's structure, and count its conditions."""
    if not isinstance(spec, dict):
        raise _bad('a filter is an object, such as {"site": "a"}')
    if depth > limits.FILTER_DEPTH:
        raise _bad(f"it is nested more than {limits.FILTER_DEPTH} deep")
    count = 0
    for key, value in spec.items():
        if key in ("$and", "$or"):
            if not isinstance(value, list) or not value or {} in value:
                raise _bad(f"{key} takes a list of filters, none of them empty")
            count += sum(_conditions(branch, depth + 1) for branch in value)
        elif key.startswith("$") or value == {}:
            raise _bad(f"{quoted(key)} is not $and, $or, or a key with a condition")
        else:
            count += len(value) if isinstance(value, dict) else 1
    return count


def _masks(columns: Columns, fields: Fields, spec: Filter, mixed: Mixed) -> Iterator[Array]:
    """New arrays, which a row must pass all of."""
    for key, value in spec.items():
        if key in ("$and", "$or"):
            branches = (functools.reduce(operator.iand, _masks(columns, fields, branch, mixed)) for branch in value)
            yield functools.reduce(operator.iand if key == "$and" else operator.ior, branches)
        else:
            field = _field(columns, fields, key)
            for name, operand in (value if isinstance(value, dict) else {"$eq": value}).items():
                yield _condition(key, field, columns.alive, name, operand, mixed)


def is_light(columns: Columns, fields: Fields, spec: Filter) -> bool:
    """Whether the filter is sure to take no more than a few quick passes over columns that are ready."""
    passes = 0
    for key, value in spec.items():
        operands = value.values() if isinstance(value, dict) else [value]
        field, passes = fields.at_hand(columns, key), passes + len(operands)
        known = columns.label_names if key == "label" else field and field.known
        if not known or len(known) > _LIGHT_VALUES or any(isinstance(operand, list) for operand in operands):
            return False
    return passes <= _FEW and passes * len(columns.alive) <= _LIGHT_CELLS


def matching(columns: Columns, fields: Fields, spec: Any, mixed: Mixed = frozenset()) -> Array:
    """The live rows that pass a filter that is not empty."""
    if _conditions(spec, 0) > limits.FILTER_CONDITIONS:
        raise _bad(f"it has more than {limits.FILTER_CONDITIONS} conditions. Use $in for a list of values")
    mask = functools.reduce(operator.iand, _masks(columns, fields, spec, mixed))
    return mask if columns.count == len(mask) else np.logical_and(mask, columns.alive, out=mask)


def warm_up() -> None:
    for numbers in (np.zeros(1, np.float32), np.zeros(1)):
        _compared(Field(numbers, numbers.astype(np.float32), None, {}, frozenset()), operator.eq, 0)
