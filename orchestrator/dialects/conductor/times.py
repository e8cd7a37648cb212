"""A WAIT's `duration` and `until`."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from orchestrator.values import Json, as_text, to_python

_UNITS = {"d(?:ays?)?": 86400, "h(?:rs?|ours?)?": 3600, "m(?:ins?|inutes?)?": 60, "s(?:ecs?|econds?)?": 1}
_DURATION = re.compile("".join(rf"(?:(\d{{1,9}})\s*{unit}\s*)?" for unit in _UNITS), re.IGNORECASE)
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d(?: \d\d:\d\d)?)(?:\s+(\S+))?")
_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?")
# The abbreviations that the zone database does not have, in hours from UTC.
_ABBREVIATIONS = {"Z": 0, "PST": -8, "PDT": -7, "MDT": -6, "CST": -6, "CDT": -5, "EDT": -4, "BST": 1, "CEST": 2}
_ABBREVIATIONS |= {"EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}


def seconds_in(duration: str) -> int:
    found = _DURATION.fullmatch(duration.strip())
    if not (found and any(found.groups())):
        raise ValueError(
            f"the duration {duration!r} should be whole days, hours, minutes and seconds, such as '1h 30m'"
        )
    return sum(int(count or 0) * seconds for count, seconds in zip(found.groups(), _UNITS.values(), strict=True))


def moment(given: Json) -> float:
    """Epoch seconds. With no zone, it is the worker's own."""
    if isinstance(typed := to_python(given, strict=False), datetime):
        return typed.timestamp()
    until = as_text(given)
    try:
        written, zone = _MOMENT.fullmatch(until.strip()).groups()  # type: ignore[union-attr]
        return datetime.fromisoformat(written).replace(tzinfo=_zone(zone) if zone else None).timestamp()
    except (AttributeError, ValueError, LookupError, OSError):
        raise ValueError(f"until {until!r} should be 'yyyy-MM-dd' or 'yyyy-MM-dd HH:mm', with a zone if any") from None


def _zone(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    return timezone(timedelta(hours=_ABBREVIATIONS[name])) if name in _ABBREVIATIONS else ZoneInfo(name)
