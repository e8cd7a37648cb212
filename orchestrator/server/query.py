"""The language of a search: conditions joined by AND, and an order."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from orchestrator.errors import Refused
from orchestrator.values import Json

T = TypeVar("T")
Row = Mapping[str, Json]  # by field. Times are epoch milliseconds, and 0 until they are known

_QUOTED = r"""'[^']*+'|"[^"]*+\""""
_CONDITION = re.compile(
    rf"""\s*+(?P<field>\w++)\s*+(?:IN\s*+\((?P<items>(?:{_QUOTED}|[^()'"])*+)\)"""
    rf"""|(?P<operator>[=<>])\s*+(?P<value>{_QUOTED}|[^\s'"]\S*+(?:\s++(?!(?:AND|OR)\b)[^\s=<>]++)*+))"""
    r"\s*+(?:AND\s++(?=\S)|\Z)"
)
_ITEM = re.compile(rf"{_QUOTED}|[^,\s][^,]*+")
_NUMBER = re.compile(r"-?[0-9]{1,18}")
_MOST_CONDITIONS, _MOST_VALUES = 20, 1000
_FORMS = "join field=value, field>number, field<number and field IN (a,b) with AND"


class Condition(NamedTuple):
    field: str
    operator: str  # one of = < >, or * for values with wildcards
    values: Collection[Json]  # of which one must fit

    def holds(self, row: Row) -> bool:
        found = row[self.field]
        if self.operator == "=":
            return found in self.values
        if self.operator == "*":
            return any(_fits(found, pattern) for pattern in self.values)
        [bound] = self.values
        return bool(found) and bool(found < bound if self.operator == "<" else found > bound)


def _fits(text: str, pattern: str) -> bool:
    first, *parts = pattern.split("*")
    if not (parts and text.startswith(first)):
        return text == pattern
    place = len(first)
    for part in parts[:-1]:
        if (place := text.find(part, place)) < 0:
            return False
        place += len(part)
    return text[place:].endswith(parts[-1])


class Query(NamedTuple):
    conditions: list[Condition]
    order: list[tuple[str, bool]]  # fields, and whether each descends; with none, the newest come first
    ignored: list[str]  # the fields that we do not have

    def arranged(self, items: Iterable[T], row: Callable[[T], Row]) -> list[T]:
        found = list(items)
        for field, descends in reversed(self.order):
            found.sort(key=lambda item: row(item)[field], reverse=descends)
        return found


def parse(text: str, sort: Iterable[str], fields: Collection[str]) -> Query:
    """As upstream, an unknown field is ignored. A misspelt one would widen the search unseen, and is refused."""
    query, place = Query([], [], []), 0

    def is_known(field: str) -> bool:
        if field not in fields:
            if close := get_close_matches(field[:100], fields, n=1, cutoff=0.85):
                raise Refused(f"a search has no field {field!r}; did you mean {close[0]!r}?")
            query.ignored.append(field)
        return field in fields

    while text[place:].strip() not in ("", "*"):
        if not (found := _CONDITION.match(text, place)):
            raise Refused(f"the query cannot be read from {text[place:][:100].strip()!r}; {_FORMS}")
        if len(query.conditions) + len(query.ignored) == _MOST_CONDITIONS:
            raise Refused(f"a query has at most {_MOST_CONDITIONS} conditions")
        if is_known(found["field"]):
            written = [found["value"]] if found["operator"] else _ITEM.findall(found["items"])
            query.conditions.append(_condition(found["field"], found["operator"] or "=", written))
        place = found.end()
    for key in dict.fromkeys(key.strip() for given in sort for key in re.split("[|,]", given) if key.strip()):
        field, _, direction = key.partition(":")
        if direction.upper() not in ("", "ASC", "DESC"):
            raise Refused(f"sort takes field:ASC or field:DESC, not {key!r}")
        if is_known(field):
            query.order.append((field, direction.upper() == "DESC"))
    return query


def _condition(field: str, operator: str, written: list[str]) -> Condition:
    if len(written) > _MOST_VALUES:
        raise Refused(f"IN takes at most {_MOST_VALUES:,} values")
    values = [one[1:-1] if re.fullmatch(_QUOTED, one) else one.strip() for one in written]
    if field.endswith("Time") or field == "version":
        if not all(map(_NUMBER.fullmatch, values)):
            raise Refused(f"{field} takes a whole number{'' if field == 'version' else ' of epoch milliseconds'}")
        return Condition(field, operator, set(map(int, values)))
    if operator != "=":
        raise Refused(f"{field} is text, and takes = or IN")
    values = [one.upper() if field == "status" else one for one in values]
    return Condition(field, "*" if any("*" in one for one in values) else "=", set(values))
