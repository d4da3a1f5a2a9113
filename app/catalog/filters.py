"""Filters on labels and metadata. A filter becomes a sieve, which a search applies before it ranks."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from app import limits
from app.catalog.fields import MISSING, Field, Fields, Typed, typed
from app.catalog.table import Columns
from app.errors import Invalid, quoted
from app.index.sieve import Clause, Sieve, Within, marked
from app.kernels.jit import Array

Filter = dict[str, Any]
Mixed = frozenset[tuple[str, str]]  # keys, each with a kind of value that it is known to hold in another shard

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ["$eq", "$ne", "$in", "$nin", "$exists", *_ORDERS]
_FEW = 8  # tests that are faster to make one by one than to settle in a mask
_LIGHT_VALUES, _LIGHT_CELLS = 512, 3 << 20  # distinct values of a key, and rows times conditions


class Mismatch(Invalid):
    sought: tuple[str, str] | None = None  # the key and kind, if any value of that kind would have let it off


def _bad(cause: str) -> Invalid:
    return Invalid("bad_filter", f"filter: {cause}.")


def _operand(key: str, name: str, value: Any) -> Typed:
    if isinstance(value, list | dict) or (isinstance(value, int | float) and not abs(value) < 1e308):
        raise _bad(f"{name} on {quoted(key)} takes a text, a finite number, true, false or null")
    return typed(value)


def _settled(alive: Array, clauses: Iterable[Clause]) -> Clause:
    return [marked(Sieve(alive, tuple(clauses)).mask())]


def _with_codes(field: Field, codes: list[int]) -> Clause:
    if field.codes is None:
        return []
    if len(codes) <= _FEW:
        return [Within(field.codes, code, code) for code in codes]
    wanted = np.zeros(len(field.known) + 1, np.bool_)
    wanted[codes] = True
    return [marked(wanted[field.codes])]


def _with_numbers(field: Field, low: float, high: float) -> Clause:
    exact = None if field.numbers is None or field.numbers.dtype == np.float32 else field.numbers
    return [] if field.rounded is None else [Within(field.rounded, low, high, exact)]


def _equal(field: Field, wanted: set[Typed]) -> Clause:
    clause = _with_codes(field, [field.known[value] for value in wanted if value in field.known])
    numbers = [float(value) for kind, value in wanted if kind == "number" and float(value) == value]
    if field.numbers is not None and len(numbers) > _FEW:
        return [*clause, marked(np.isin(field.numbers, np.array(numbers)))]
    return clause + [test for number in numbers for test in _with_numbers(field, number, number)]


def _ordered(field: Field, compare: Any, kind: str, bound: Any) -> Clause:
    """Exact, also with an integer that lies between two floats."""
    entries = list(field.known.items()) if kind in field.kinds else []
    clause = _with_codes(field, [code for (held, value), code in entries if held == kind and compare(value, bound)])
    if kind != "number":
        return clause
    far, near = math.inf if compare(1, 0) else -math.inf, float(bound)
    return clause + _with_numbers(field, *sorted([far, near if compare(near, bound) else math.nextafter(near, far)]))


def _present(field: Field) -> Clause:
    coded = [] if field.codes is None else [Within(field.codes, 1, math.inf)]
    return coded + _with_numbers(field, -math.inf, math.inf)


def _none_of(clause: Clause) -> list[Clause]:
    return [[test._replace(negated=True)] for test in clause]


def _holds(field: Field, alive: Array, kind: str) -> bool:
    clause = _ordered(field, operator.ge, kind, -math.inf if kind == "number" else "")
    return bool(clause and Sieve(alive, (clause,)).mask().any())


def _check_kinds(key: str, field: Field, alive: Array, kinds: set[str], *, strictly: bool) -> None:
    """Equality is let off where the key holds both kinds, or nothing could be asked of it."""
    for kind, other in (("number", "text"), ("text", "number")):
        if kind in kinds and _holds(field, alive, other) and (strictly or not _holds(field, alive, kind)):
            message = f"filter: {quoted(key)} holds {other} values, which cannot be compared with a {kind}."
            error = Mismatch("bad_filter", message)
            error.sought = None if strictly else (key, kind)
            raise error


def _condition(key: str, field: Field, alive: Array, name: str, value: Any, mixed: Mixed) -> list[Clause]:
    if name == "$exists":
        if not isinstance(value, bool):
            raise _bad(f"$exists on {quoted(key)} takes true or false")
        return [_present(field)] if value else _none_of(_present(field))
    if name in _ORDERS:
        kind, bound = _operand(key, name, value)
        if kind not in ("number", "text"):
            raise _bad(f"{name} on {quoted(key)} takes a number or a text")
        _check_kinds(key, field, alive, {kind}, strictly=True)
        return [_ordered(field, _ORDERS[name], kind, bound)]
    if name not in _OPERATORS:
        raise _bad(f"{quoted(name)} is no operator. Use {', '.join(_OPERATORS)}")
    if name in ("$in", "$nin") and not isinstance(value, list):
        raise _bad(f"{name} on {quoted(key)} takes a list")
    wanted = {_operand(key, name, one) for one in (value if name in ("$in", "$nin") else [value])}
    _check_kinds(key, field, alive, {kind for kind, _ in wanted if (key, kind) not in mixed}, strictly=False)
    equal = _equal(field, wanted)
    return [equal] if name in ("$eq", "$in") else [_present(field), *_none_of(equal)]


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


def _all_of(alive: Array, clauses: Iterable[Clause]) -> list[Clause]:
    """Many tests are settled as they come, so that a long filter holds few masks."""
    kept: list[Clause] = []
    for clause in clauses:
        kept.append(clause)
        if sum(map(len, kept)) > _FEW:
            kept = [_settled(alive, kept)]
    return kept


def _any_of(alive: Array, branches: Iterable[list[Clause]]) -> Clause:
    clause: Clause = []
    for branch in branches:
        [clause] = _all_of(alive, [clause + (branch[0] if len(branch) == 1 else _settled(alive, branch))])
    return clause


def _clauses(columns: Columns, fields: Fields, spec: Filter, mixed: Mixed) -> Iterator[Clause]:
    alive = columns.alive
    for key, value in spec.items():
        if key == "$and":
            yield from (clause for branch in value for clause in _clauses(columns, fields, branch, mixed))
        elif key == "$or":
            yield _any_of(alive, (_all_of(alive, _clauses(columns, fields, branch, mixed)) for branch in value))
        else:
            field = _field(columns, fields, key)
            for name, operand in (value if isinstance(value, dict) else {"$eq": value}).items():
                yield from _condition(key, field, alive, name, operand, mixed)


def is_light(columns: Columns, fields: Fields, spec: Filter) -> bool:
    """Whether the filter is sure to take no more than a few quick passes over columns that are ready."""
    passes = 0
    for key, value in spec.items():
        operands = value.values() if isinstance(value, dict) else [value]
        passes += sum(len(operand) if isinstance(operand, list) else 1 for operand in operands)
        field = fields.at_hand(columns, key)
        known = columns.label_names if key == "label" else field and field.known
        if not known or len(known) > _LIGHT_VALUES:
            return False
    return passes <= _FEW and passes * len(columns.alive) <= _LIGHT_CELLS


def clauses_of(columns: Columns, fields: Fields, spec: Any, mixed: Mixed) -> list[Clause]:
    if _conditions(spec, 0) > limits.FILTER_CONDITIONS:
        raise _bad(f"it has more than {limits.FILTER_CONDITIONS} conditions. Use $in for a list of values")
    return _all_of(columns.alive, _clauses(columns, fields, spec, mixed))
