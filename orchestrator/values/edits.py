"""A value that somebody has edited, having seen it with some parts hidden and with no types."""

from contextlib import suppress

from orchestrator.values.json_form import Json, NotJson, dumps
from orchestrator.values.python import to_python
from orchestrator.values.typed import DECIMAL, Typed, TypedText, typed


def edited(real: Json, shown: Json, given: Json) -> Json:
    """What is given, with the real part wherever that is still as it was shown. A Decimal or a date stays one."""
    if isinstance(given, dict) and isinstance(shown, dict) and isinstance(real, dict):
        own_keys = {key: key for key in real}  # which may be marked as standing for nothing
        return dict(
            (own_keys[key] if item == shown[key] else key, edited(real[key], shown[key], item))
            if key in real and key in shown
            else (key, item)
            for key, item in given.items()
        )
    if isinstance(given, list) and isinstance(shown, list) and isinstance(real, list):
        return [*map(edited, real, shown, given), *given[min(len(real), len(shown)) :]]
    if isinstance(given, Typed) and not isinstance(real, Typed):
        return given
    if _are_alike(given, shown):
        return real
    return _of_same_type(real, given) if isinstance(real, Typed) and not isinstance(given, Typed) else given


def _are_alike(given: Json, shown: Json) -> bool:
    if isinstance(given, Typed | bool) or isinstance(shown, bool):
        return dumps(given) == dumps(shown)
    return bool(given == shown)


def _of_same_type(real: Typed, given: Json) -> Json:
    if real.kind == DECIMAL and isinstance(given, int | float) and not isinstance(given, bool):
        return typed(DECIMAL, repr(given))
    if isinstance(real, TypedText) and isinstance(given, str) and real.kind not in (DECIMAL, "bytes"):
        with suppress(ValueError, NotJson):
            to_python(changed := typed(real.kind, given))
            return changed
    return given
