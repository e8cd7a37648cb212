"""Checks on what callers pass, made before anything is stored."""

from typing import Any
from uuid import UUID

from celery.result import AsyncResult

from orchestrator.errors import NotFound, Refused
from orchestrator.store.format.ids import SEPARATOR
from orchestrator.values import Json, NotJson, from_python, serialize

_LONGEST_ID = 200
_LONGEST_TEXT = 10_000


def text(given: Any, what: str) -> str:
    """A whole number or a UUID stands for its text, as ids often are one."""
    is_number = type(given) is int and abs(given) < 10**100
    if not (isinstance(given, str | UUID) or is_number):
        raise Refused(f"{what} should be text, and is of type {type(given).__name__}")
    written = str.__str__(given) if isinstance(given, str) else str(given)
    if len(written) > _LONGEST_TEXT:
        raise Refused(f"{what} is longer than {_LONGEST_TEXT:,} characters")
    try:
        written.encode()
    except UnicodeEncodeError:
        raise Refused(f"{what} is not valid Unicode: {written[:100]!a}") from None
    return written


def optional_text(given: Any, what: str) -> str | None:
    return None if given is None else text(given, what)


def run_id(given: Any) -> str:
    """The id of a run or a child run, or a run's handle."""
    if written := text(given.id if isinstance(given, AsyncResult) else given, "a run's id"):
        return written
    raise NotFound("there is no run ''")


def new_run_id(given: Any) -> str:
    written = text(given, "a run's id")
    if not (written.isprintable() and 0 < len(written) <= _LONGEST_ID) or SEPARATOR in written:
        raise Refused(f"a run's id has 1 to {_LONGEST_ID} printable characters, and no {SEPARATOR!r}: {written!r}")
    return written


def whole_number(given: Any, what: str, most: int = 2**31) -> int:
    if isinstance(given, bool) or not isinstance(given, int) or not 0 <= given <= most:
        raise Refused(f"{what} should be a whole number from 0 to {most:,}")
    return int(given)


def flag(given: Any, what: str) -> bool:
    if not isinstance(given, bool):
        raise Refused(f"{what} should be True or False")
    return given


def value(given: Any, what: str) -> Json:
    try:
        found = from_python(given, what)
        serialize(found)
    except NotJson as error:
        raise Refused(str(error)) from None
    return found
