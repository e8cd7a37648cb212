"""The functions that end a path."""

import math
from collections.abc import Callable
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from typing import NamedTuple

from orchestrator.dialects.paths.operators import exact, is_number, plain
from orchestrator.values import NOTHING, Json, Typed, as_text
from orchestrator.values.typed import DECIMAL, typed

_UNROUNDED = Context(prec=min(MAX_PREC, 10_000))


class Function(NamedTuple):
    apply: Callable[[Json, list[Json]], Json]  # to a value and the arguments; NOTHING if they do not suit it
    takes: tuple[type, ...] = (list,)
    summarises: bool = True  # so that it has an answer for no matches at all


def _spread(values: list[Json]) -> list[Json]:
    """The items of those that are lists, and the others themselves."""
    return [item for value in map(plain, values) for item in (value if isinstance(value, list) else [value])]


def _items(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def _of_numbers(summary: Callable[[list[Json]], Json], of_none: Json = NOTHING) -> Function:
    def apply(value: Json, arguments: list[Json]) -> Json:
        if numbers := list(filter(is_number, [*_items(value), *_spread(arguments)])):
            return summary(numbers)
        return of_none if value == [] else NOTHING

    return Function(apply)


def _total(numbers: list[Json], divisor: int | None = None) -> Json:
    """Exact if any of them is, and a Decimal for the next task if any of them was."""
    if not any(isinstance(number, Typed | Decimal) for number in numbers):
        return sum(numbers) / divisor if divisor else sum(numbers)
    total = reduce(_UNROUNDED.add, map(exact, numbers))
    total = total / divisor if divisor else total
    return typed(DECIMAL, str(total)) if any(isinstance(number, Typed) for number in numbers) else total


def _deviation(numbers: list[Json]) -> float:
    """By Jayway's formula, to give the same last digit."""
    floats, count = list(map(float, numbers)), len(numbers)
    return math.sqrt(max(0, sum(one * one for one in floats) / count - sum(floats) ** 2 / count / count))


def _length(value: Json, arguments: list[Json]) -> Json:
    value = plain(arguments[0]) if arguments else value
    return len(value) if isinstance(value, list | dict) else NOTHING


def _item(value: Json, arguments: list[Json]) -> Json:
    items, index = _items(value), arguments[0] if arguments else None
    return (
        items[int(index)] if index is not None and is_number(index) and -len(items) <= index < len(items) else NOTHING
    )


def _concat(value: Json, arguments: list[Json]) -> str:
    own = [one for one in _spread([value]) if isinstance(one, str)]
    return "".join(as_text(one) for one in (*own, *_spread(arguments)) if one is not None and one is not NOTHING)


def _append(value: Json, arguments: list[Json]) -> Json:
    return [*value, *(None if one is NOTHING else one for one in arguments)] if isinstance(value, list) else value


FUNCTIONS = {
    "length": Function(_length, (list, dict), summarises=False),
    "size": Function(_length, (list, dict), summarises=False),
    "keys": Function(lambda value, _: list(map(str, value)) if isinstance(value, dict) else NOTHING, (dict,), False),
    "min": _of_numbers(lambda numbers: min(numbers, key=exact)),
    "max": _of_numbers(lambda numbers: max(numbers, key=exact)),
    "sum": _of_numbers(_total, of_none=0),
    "avg": _of_numbers(lambda numbers: _total(numbers, len(numbers))),
    "stddev": _of_numbers(_deviation),
    "first": Function(lambda value, _: _item(value, [0])),
    "last": Function(lambda value, _: _item(value, [-1])),
    "index": Function(_item),
    "concat": Function(_concat),
    "append": Function(_append),
}
