"""Giving a JSON form the type that a task's parameter is annotated with, if that is a type that JSON lacks."""

import datetime
import inspect
import sys
import typing
from base64 import b64decode
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from orchestrator import celery_internals

Convert = Callable[[Any], Any]  # raises for a value that cannot be of the type; returns one of another shape as it is

_JSON_FORMS = (str, int, float, dict, list)
_UNIONS = (typing.Union, UnionType)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
_COLLECTIONS: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    frozenset: frozenset,
    tuple: tuple,
}


def converter_for(annotation: Any, function: Callable[..., Any]) -> Convert | None:
    """Annotations are evaluated one by one, since another parameter's type may be imported for type checkers alone."""
    module = sys.modules.get(getattr(inspect.unwrap(function), "__module__", ""))
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    try:
        evaluated = typing.get_type_hints(holder, dict(vars(module)) if module else {}, {})["it"]
    except Exception:
        return None
    return _converter(evaluated)


def _converter(annotation: Any) -> Convert | None:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in _UNIONS:
        return _of_union(members)
    if origin is tuple and members and members[-1] is not ...:
        return _of_fixed_tuple(members)
    if origin in _COLLECTIONS and members and (each := _converter(members[0])):
        return lambda value: _COLLECTIONS[origin](map(each, value)) if isinstance(value, list) else value
    if origin in _MAPPINGS and members and (of_item := _converter(members[-1])):
        return lambda value: {key: of_item(item) for key, item in value.items()} if isinstance(value, dict) else value
    if supertype := getattr(annotation, "__supertype__", None):  # a NewType
        return _converter(supertype)
    parse = _parser(annotation) if isinstance(annotation, type) else None
    return parse and (lambda value: parse(value) if type(value) in _JSON_FORMS else value)


def _of_fixed_tuple(members: tuple[Any, ...]) -> Convert | None:
    converters = [_converter(member) for member in members]

    def convert(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return tuple(each(item) if each else item for each, item in zip(converters, value, strict=True))

    return convert if any(converters) else None


def _of_union(members: tuple[Any, ...]) -> Convert | None:
    """A value that is of one member already stays as it is. Otherwise the first member that it can be wins."""
    by_member = [(member, _converter(member)) for member in members]
    converters = [each for _, each in by_member if each]
    others = [member for member, each in by_member if not each]
    # Such as a model or an enum, which the task may make from the value itself.
    has_own_class = any(isinstance(one, type) and one not in (*_JSON_FORMS, bool, NoneType) for one in others)

    def convert(value: Any) -> Any:
        if any(_is_of(member, value) for member in others):
            return value
        refusals = len(converters)
        for each in converters:
            with suppress(Exception):  # a registered type's decoder may raise anything
                if (converted := each(value)) is not value:
                    return converted
                refusals -= 1
        if refusals and not has_own_class:
            raise ValueError("it is of no member of the union")
        return value

    return convert if converters else None


def _is_of(annotation: Any, value: Any) -> bool:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in _UNIONS:
        return any(_is_of(member, value) for member in members)
    if origin is typing.Literal:
        return value in members
    if origin in _MAPPINGS:
        return isinstance(value, dict) and (not members or all(_is_of(members[-1], one) for one in value.values()))
    if origin in _COLLECTIONS:
        return isinstance(value, list) and (not members or all(any(_is_of(m, one) for m in members) for one in value))
    return annotation in (Any, object) or type(value) is annotation


def _parser(kind: type) -> Convert | None:
    if kind in (Decimal, datetime.datetime, datetime.date, datetime.time, UUID):
        return TypeAdapter(kind).validate_python
    if kind is bytes:
        return lambda text: b64decode(text, validate=True)
    return celery_internals.registered_decoder(kind)
