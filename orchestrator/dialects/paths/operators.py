"""The operators of a filter. Values compare as their JSON forms, and NOTHING equals nothing, not even itself."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from typing import Any

from jsonpath import UNDEFINED

from orchestrator.values import NOTHING, Json, TypedObject, as_text

_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,9})?", re.ASCII)


def plain(value: Json) -> Json:
    return value.content if isinstance(value, TypedObject) else value


def is_number(value: Json) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def exact(number: Json) -> Decimal:
    """The number as it is written, so that the float 0.1 is the Decimal 0.10."""
    return Decimal(repr(number)) if isinstance(number, float) else Decimal(number)


def _identity(value: Json) -> Any:
    """Equal for values of the same JSON form, and hashable."""
    value = NOTHING if value is UNDEFINED else plain(value)
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    return ("number", exact(value)) if is_number(value) else value


def _likenesses(value: Json) -> list[Any]:
    """The identities that equal a value. A number and its numeral are equal, except inside a list or an object."""
    if is_number(value):
        return [_identity(value), as_text(value)]
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        return [value, _identity(Decimal(value))]
    return [] if value is NOTHING else [_identity(value)]


class Members(list[Json]):
    """A list that is searched in constant time."""

    @cached_property
    def _index(self) -> set[Any]:
        return {likeness for item in self for likeness in _likenesses(item)}

    def has(self, value: Json) -> bool:
        return _identity(value) in self._index


def _members(values: list[Json]) -> Members:
    return values if isinstance(values, Members) else Members(values)


def _equal(left: Json, right: Json) -> bool:
    if left is UNDEFINED or right is UNDEFINED:  # the library's own, which can be written as `undefined`
        return _identity(left) is _identity(right)
    return _identity(left) in _likenesses(right)


def _identical(left: Json, right: Json) -> bool:
    return is_number(left) == is_number(right) and _equal(left, right)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Json, Json], bool]:
    def holds(left: Json, right: Json) -> bool:
        if is_number(left) and is_number(right):
            return compare(exact(left), exact(right))
        return isinstance(left, str) and isinstance(right, str) and compare(left, right)

    return holds


def _matches(left: Json, right: Json) -> bool:
    pattern, value = (left, right) if isinstance(left, re.Pattern) else (right, left)
    return isinstance(pattern, re.Pattern) and any(
        isinstance(one, str | int | float | Decimal) and pattern.fullmatch(as_text(one))
        for one in (value if isinstance(value, list) else [value])
    )


def _is_in(left: Json, right: Json) -> bool:
    return isinstance(right, list) and _members(right).has(left)


def _contains(left: Json, right: Json) -> bool:
    return right in left if isinstance(left, str) and isinstance(right, str) else _is_in(right, left)


def _of_lists(verdict: Callable[[Any], bool]) -> Callable[[Json, Json], bool]:
    def holds(left: Json, right: Json) -> bool:
        return isinstance(left, list) and isinstance(right, list) and verdict(map(_members(right).has, left))

    return holds


OPERATORS: dict[str, Callable[[Json, Json], bool]] = {
    "==": _equal,
    "!=": lambda left, right: not _equal(left, right),
    "<>": lambda left, right: not _equal(left, right),
    "===": _identical,
    "!==": lambda left, right: not _identical(left, right),
    "<": _ordered(operator.lt),
    "<=": _ordered(operator.le),
    ">": _ordered(operator.gt),
    ">=": _ordered(operator.ge),
    "=~": _matches,
    "in": _is_in,
    "nin": lambda left, right: isinstance(right, list | dict) and not _is_in(left, right),
    "contains": _contains,
    "subsetof": _of_lists(all),
    "anyof": _of_lists(any),
    "noneof": _of_lists(lambda found: not any(found)),
    "size": lambda left, right: isinstance(left, str | list) and is_number(right) and len(left) == right,
    "empty": lambda left, right: isinstance(left, str | list | dict) and (not left) is right,
}
