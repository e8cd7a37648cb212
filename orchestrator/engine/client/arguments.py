"""Checks on what callers pass, made before anything is stored."""

import re
from datetime import date, datetime, time, timedelta
from typing import Any
from uuid import UUID

from celery.result import AsyncResult

from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound, Refused
from orchestrator.store.format.ids import SEPARATOR
from orchestrator.store.listing import Filters
from orchestrator.values import Json, NotJson, from_python, serialize

_LONGEST_ID = 200
_LONGEST_TEXT = 10_000
_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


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


def moment(given: Any, what: str, now: int) -> int | None:
    """A time, or an age before `now`, in epoch milliseconds. One with no zone is in this machine's."""
    if given is None:
        return None
    try:
        if isinstance(given, str) and (age := _AGE.fullmatch(given.strip())):
            return now - int(float(age[1]) * _SECONDS_IN[age[2]] * 1000)
        if isinstance(given, timedelta) and given >= timedelta():
            return now - int(given.total_seconds() * 1000)
        found = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        if isinstance(found, date):
            return round((found if isinstance(found, datetime) else datetime.combine(found, time())).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        pass
    raise Refused(f"{what} should be a time, such as 2027-01-31T09:00, or an age, such as 90m, 1h or 2d")


def filters(engine: Engine, workflow: Any, status: Any, correlation_id: Any, since: Any, until: Any) -> Filters:
    engine.catalog.generation()  # sets the clock, since an age is counted on Redis's
    now = engine.connection.now()
    return Filters(
        optional_text(workflow, "workflow"),
        optional_text(status, "status"),
        optional_text(correlation_id, "correlation_id"),
        moment(since, "since", now),
        moment(until, "until", now),
    )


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
