"""Signatures, errbacks and exceptions, as Celery's canvas treats them."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from celery import canvas
from celery.app.task import Context
from celery.backends.base import Backend
from celery.utils.functional import arity_greater


def keep_options_of_headers(names: Collection[str]) -> None:
    """A chord keeps its header's members and drops the group, options and all. Have it keep a group that has one of
    these options, as its only member. Celery itself runs that as it would the members."""
    stock = canvas._maybe_group

    def members_of(header: Any, app: Any) -> Any:
        is_kept = isinstance(header, canvas.group) and any(name in header.options for name in names)
        return [header] if is_kept else stock(header, app)

    canvas._maybe_group = members_of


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
