"""What a task raised, in a form that can be stored, and what an errback is told of it."""

import traceback
from itertools import dropwhile
from pathlib import Path
from typing import Any

import celery
from celery import states
from celery.exceptions import ChordError
from pydantic import ValidationError

from orchestrator import celery_internals
from orchestrator.errors import in_one_line, shortened
from orchestrator.values import Json, NotJson, from_python, serialize, to_python

_LONGEST_ARGUMENT = 2000
_LONGEST_TRACEBACK = 8000
_CALLERS = (str(Path(__file__).parents[1]), str(Path(celery.__file__).parent))


def describe(error: BaseException) -> str:
    cause = in_one_line(error.errors()) if isinstance(error, ValidationError) else str(error)
    text = f"{type(error).__name__}: {cause}".removesuffix(": ")
    return text.encode(errors="replace").decode()


def stored_form(error: BaseException) -> Json:
    """As Celery's JSON backend has it, but that its arguments keep their types."""
    kind = type(error)
    arguments = list(map(_argument, error.args[:20]))
    return {"exc_type": kind.__qualname__, "exc_module": kind.__module__, "exc_message": arguments}


def _argument(given: object) -> Json:
    try:
        if len(serialize(value := from_python(given, "an argument"))) <= _LONGEST_ARGUMENT:
            return value
    except NotJson:
        pass
    return shortened(given if isinstance(given, str) else repr(given), _LONGEST_ARGUMENT)


def traceback_of(error: BaseException) -> str:
    """From the task's own frame on. A long one keeps its end."""
    found = traceback.TracebackException.from_exception(error)
    found.stack[:] = list(dropwhile(lambda frame: frame.filename.startswith(_CALLERS), found.stack)) or found.stack
    text = "".join(found.format()).encode(errors="replace").decode()
    return text if len(text) <= _LONGEST_TRACEBACK else f"…{text[-_LONGEST_TRACEBACK:]}"


def errback_arguments(errback: Any, failed: Json, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """What goes in front of an errback's own arguments, by the form that it is written in."""
    if celery_internals.takes_request(errback, args, kwargs):
        return [celery_internals.request_of(to_python(failed["request"], strict=False)), *_raised(failed)]
    # It is given an id alone, and looks the failure up in the result backend.
    error, text = _raised(failed)
    if celery_internals.keeps_results(errback.backend):
        errback.backend.store_result(failed["request"]["id"], error, states.FAILURE, traceback=text)
    return [failed["request"]["id"]]


def _raised(failed: Json) -> tuple[BaseException, str | None]:
    error = celery_internals.exception_from(to_python(failed["exception"], strict=False))
    if member := failed.get("member"):
        cause, error = error, ChordError(f"Dependency {member} raised {error!r}")
        error.__cause__ = cause
    return error, failed["traceback"] or None
