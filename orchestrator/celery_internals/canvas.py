"""Signatures, errbacks and exceptions, as Celery's canvas treats them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from celery.app.task import Context
from celery.backends.base import Backend
from celery.utils.functional import arity_greater

ACCUMULATE_TASK = "celery.accumulate"  # every app has it; with `index=0` it returns its first argument


def argument_check(signature: Any) -> Callable[..., Any] | None:
    """What `apply_async` calls with a task's arguments, if the task is known here. It raises TypeError."""
    try:
        task = signature.type
    except KeyError:
        return None
    return getattr(task, "__header__", None) if task.typing else None


def take_arguments_as(standin: Any, real: Any) -> None:
    """So that as an errback it is called in the same form."""
    standin.__header__ = getattr(real, "__header__", None)


def takes_request(errback: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    """Whether Celery calls an errback with the request, the exception and the traceback, or else with an id."""
    header = getattr(errback, "__header__", None)
    if header is None or isinstance(header, partial):  # as a bound task's is
        return False
    try:
        return bool(arity_greater(partial(header, *args, **kwargs), 1))
    except (TypeError, ValueError):
        return bool(arity_greater(header, 1))


def request_of(fields: Mapping[str, Any]) -> Any:
    return Context(fields, called_directly=False)


def exception_from(stored: Mapping[str, Any]) -> BaseException:
    """As `AsyncResult.get` would raise it: of its own class if that has been imported, or else of a stand-in."""
    error: BaseException = Backend.exception_to_python(None, dict(stored))
    return error
