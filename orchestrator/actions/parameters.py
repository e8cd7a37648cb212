"""Fitting a step's input to a task's parameters."""

import datetime
import inspect
import sys
import typing
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from types import UnionType
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from orchestrator import celery_internals
from orchestrator.plan import Fault, StepStatus, Task
from orchestrator.spelling import misspelling
from orchestrator.values import NOTHING, MissingKey, to_python

Convert = Callable[[Any], Any]

_JSON_SCALARS = (str, int, float)


class Parameters:
    def __init__(self, task_name: str, function: Callable[..., Any]) -> None:
        self._task_name = task_name
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        self._takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
        self._positional = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        self._names = frozenset(one.name for one in named)
        self._optional = frozenset(one.name for one in named if one.default is not one.empty)
        self._required = self._names - self._optional
        converters = {one.name: _converter(_evaluated(one.annotation, function)) for one in parameters}
        self._converters = {name: convert for name, convert in converters.items() if convert}

    def arguments(self, call: Task) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """What to call the task with. Raises Fault if that would not be the call that the workflow means."""
        kwargs, others = {}, []
        for key, value in call.kwargs.items():
            if key not in self._names:
                others.append(key)
                if self._takes_any:
                    kwargs[key] = value
            elif not (value is None and type(key) is MissingKey and key in self._optional):
                kwargs[key] = value
        if others and (at_default := self._optional.difference(kwargs, self._positional[: len(call.args)])):
            self._refuse_misspelling(others, at_default)
        if call.args or not self._required <= kwargs.keys():
            try:
                self._signature.bind(*call.args, **kwargs)
            except TypeError as error:
                given = ", ".join(call.kwargs) or f"{len(call.args)} positional arguments"
                raise self._misfit(f"{error} (given: {given})") from None
        args, kwargs = self._positionals(call.args) if call.args else [], to_python(kwargs)
        if self._converters:
            args[: len(self._positional)] = map(self._converted, self._positional, args)
            kwargs = {name: self._converted(name, value) for name, value in kwargs.items()}
        return tuple(args), kwargs

    def _positionals(self, given: tuple[Any, ...]) -> list[Any]:
        defaults = [self._signature.parameters[name].default for name in self._positional] + [None] * len(given)
        filled = (None if default is inspect.Parameter.empty else default for default in defaults)
        return [default if one is NOTHING else to_python(one) for one, default in zip(given, filled, strict=False)]

    def _refuse_misspelling(self, others: list[str], at_default: frozenset[str]) -> None:
        if slip := misspelling(others, sorted(at_default)):
            raise self._misfit(f"it has {slip.written!r}, which would leave {slip.meant!r} at its default")

    def _converted(self, name: str, value: Any) -> Any:
        try:
            return self._converters[name](value) if name in self._converters else value
        except Exception:  # a registered type's decoder may raise anything
            wanted = inspect.formatannotation(self._signature.parameters[name].annotation)
            raise self._misfit(f"{name!r} should be {wanted}, and is {value!r:.100}") from None

    def _misfit(self, cause: str) -> Fault:
        message = f"the input does not fit the task {self._task_name!r}: {cause}"
        return Fault(message, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)


def _evaluated(annotation: Any, function: Callable[..., Any]) -> Any:
    """One by one, since another parameter's type may be imported for type checkers alone."""
    module = sys.modules.get(getattr(inspect.unwrap(function), "__module__", ""))
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    with suppress(Exception):
        return typing.get_type_hints(holder, dict(vars(module)) if module else {}, {})["it"]
    return None


def _converter(annotation: Any) -> Convert | None:
    """What gives a JSON form the type that a parameter is annotated with, if that is a type that JSON lacks."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, UnionType):
        convert = next(filter(None, map(_converter, members)), None)
        as_they_are = tuple(member for member in members if member in _JSON_SCALARS)
        return convert and (lambda value: value if isinstance(value, as_they_are) else convert(value))
    if origin in (list, Sequence, dict, Mapping) and members:
        each = _converter(members[-1])
        return each and partial(_convert_each, each)
    if supertype := getattr(annotation, "__supertype__", None):  # a NewType
        return _converter(supertype)
    parse = _parser(annotation) if isinstance(annotation, type) else None
    return parse and (lambda value: parse(value) if type(value) in (*_JSON_SCALARS, dict, list) else value)


def _convert_each(convert: Convert, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    return list(map(convert, value)) if isinstance(value, list) else value


def _parser(kind: type) -> Convert | None:
    if kind in (Decimal, datetime.datetime, datetime.date, datetime.time, UUID):
        return TypeAdapter(kind).validate_python
    if kind is bytes:
        return lambda text: b64decode(text, validate=True)
    return celery_internals.registered_decoder(kind)
