"""Lengths of time, and moments."""

from datetime import datetime, timedelta
from decimal import Decimal

from pydantic import TypeAdapter, ValidationError

from orchestrator.errors import did_you_mean
from orchestrator.values import Json, as_text

_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 0.001}
_ISO_8601 = TypeAdapter(timedelta)

LONGEST = 10**10
SHORTEST_TIMEOUT = 0.001  # to the plan, 0 is no timeout


def seconds_in(duration: Json) -> float:
    """Raises ValueError."""
    if isinstance(duration, dict) and duration:
        seconds = sum(_part(unit, count) for unit, count in duration.items())
    else:
        try:
            is_iso = isinstance(duration, str) and duration.startswith("P")
            seconds = _ISO_8601.validate_python(duration if is_iso else None).total_seconds()
        except ValidationError:
            raise ValueError(f"{as_text(duration)} is not a duration, such as {{seconds: 30}} or PT30S") from None
    if seconds > LONGEST:
        raise ValueError("the duration is longer than 300 years")
    return seconds


def check_units(duration: Json) -> None:
    for unit in duration if isinstance(duration, dict) else ():
        _part(unit, 0)


def _part(unit: str, count: Json) -> float:
    if unit not in _UNITS:
        raise ValueError(f"{unit!r} is not a unit{did_you_mean(unit, _UNITS) or '; there are ' + ', '.join(_UNITS)}")
    if isinstance(count, bool) or not isinstance(count, int | float | Decimal) or count < 0:
        raise ValueError(f"{unit} should be a number, 0 or more, and is {as_text([count])[1:-1]}")
    return float(min(count, LONGEST * 10_000)) * _UNITS[unit]


def moment(text: Json) -> float:
    """Epoch seconds. Raises ValueError."""
    try:
        parsed = datetime.fromisoformat(text.upper())
    except (AttributeError, ValueError):
        parsed = None
    if parsed is None or parsed.tzinfo is None:
        raise ValueError(f"{as_text(text)} is not a time with a zone, such as 2030-01-31T09:00:00Z")
    return parsed.timestamp()
