"""A value that somebody has edited, having seen it with some parts hidden and with no types."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from orchestrator.values.json_form import Json, NotJson, dumps
from orchestrator.values.python import to_python
from orchestrator.values.typed import DECIMAL, Typed, TypedText, typed

_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def edited(real: Json, shown: Json, given: Json) -> Json:
    """What is given, with the real part wherever that is still as it was shown. A Decimal or a date stays one."""
    if isinstance(given, dict) and isinstance(shown, dict) and isinstance(real, dict):
        return dict(_edited_fields(real, shown, given))
    if isinstance(given, list) and isinstance(shown, list) and isinstance(real, list):
        return list(_edited_items(real, shown, given))
    if isinstance(given, Typed) and not isinstance(real, Typed):
        return given
    if _are_alike(given, shown):
        return real
    return _of_same_type(real, given) if isinstance(real, Typed) and not isinstance(given, Typed) else given


def _edited_fields(real: dict[str, Json], shown: dict[str, Json], given: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """An object that has moved to another key, as when two are swapped, takes nothing hidden from that key."""
    own_keys = {key: key for key in real}  # which may be marked as standing for nothing
    objects = {_likeness(item) for item in shown.values() if isinstance(item, dict | list)}
    for key, item in given.items():
        if key not in real or key not in shown:
            yield key, item
        elif item == shown[key]:
            yield own_keys[key], edited(real[key], shown[key], item)
        else:
            has_moved = isinstance(item, dict | list) and _likeness(item) in objects - {_likeness(shown[key])}
            yield key, edited(real[key], (real if has_moved else shown)[key], item)


def _edited_items(real: list[Json], shown: list[Json], given: list[Json]) -> Iterator[Json]:
    """What is hidden in an item follows it when it moves. One that has changed as well is not told from a new one."""
    before, after = list(map(_likeness, shown[: len(real)])), list(map(_likeness, given))
    places = {likeness: place for place, likeness in enumerate(before)}
    unclear = {likeness for place, likeness in enumerate(before) if real[place] != real[places[likeness]]}
    has_moved = len(after) < len(before) or any(
        new != old and new in places for old, new in zip(before, after, strict=False)
    )
    for place, (item, likeness) in enumerate(zip(given, after, strict=True)):
        if place < len(before) and not has_moved:
            yield edited(real[place], shown[place], item)
        elif likeness in places and likeness not in unclear:
            yield edited(real[places[likeness]], shown[places[likeness]], item)
        else:  # it takes only the types of what was in its place
            example = real[min(place, len(real) - 1)] if real else None
            yield edited(example, example, item)


def _likeness(value: Json) -> str:
    """The same for values that are equal as plain JSON."""
    return json.dumps(json.loads(dumps(value), parse_int=float), sort_keys=True)


def _are_alike(given: Json, shown: Json) -> bool:
    if isinstance(given, Typed | bool) or isinstance(shown, bool):
        return dumps(given) == dumps(shown)
    return bool(given == shown)


def _of_same_type(real: Typed, given: Json) -> Json:
    if real.kind == DECIMAL and isinstance(given, int | float) and not isinstance(given, bool):
        return typed(DECIMAL, repr(given))
    if real.kind == DECIMAL and isinstance(given, str) and _NUMERAL.fullmatch(given):
        return typed(DECIMAL, given)
    if isinstance(real, TypedText) and isinstance(given, str) and real.kind not in (DECIMAL, "bytes"):
        with suppress(ValueError, NotJson):
            to_python(changed := typed(real.kind, given))
            return changed
    return given
