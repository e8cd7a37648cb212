"""Telling a reference that found nothing from one that found null. Both are null, but only the first leaves a
task's default in place."""

from typing import Any

NOTHING: Any = object()  # what a lookup gives when it finds nothing; `with_missing_keys` turns it into null


class MissingKey(str):
    """The key of a null that stands for nothing. Marking the key leaves the value a plain None for every reader."""


def with_missing_keys(found: dict[str, Any]) -> dict[str, Any]:
    """The results of some lookups, by key, as a value."""
    return dict((MissingKey(key), None) if value is NOTHING else (key, value) for key, value in found.items())


def find_key(mapping: dict[str, Any], key: Any) -> Any:
    """The value of a key, or NOTHING if it is absent or stands for nothing."""
    value = mapping.get(key, NOTHING)
    is_missing = value is None and any(type(one) is MissingKey and one == key for one in mapping)
    return NOTHING if is_missing else value
