"""The jq that only walks into a value, such as `$context.lines[0].amount`. It is followed here, without the sandbox,
so it can tell finding nothing from finding null."""

import re
from typing import NamedTuple

from orchestrator.values import NOTHING, Json, find_key

NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
STEP = rf"""(?:\.{NAME}|\."[^"\\]*+"|\.?\[(?:"[^"\\]*+"|-?\d{{1,9}})])\??"""

Steps = tuple[str | int, ...]

_PATH = re.compile(rf"\.|(?:\$(?P<variable>{NAME})|(?=\.))(?P<steps>(?:{STEP})*+)")
_KEY = re.compile(rf'({NAME})|"([^"]*)"|(-?\d+)')


class PlainPath(NamedTuple):
    variable: str | None  # None starts from `.`
    steps: Steps


def parse(program: str) -> PlainPath | None:
    found = _PATH.fullmatch(program)
    return found and PlainPath(found["variable"], steps_in(found["steps"] or ""))


def steps_in(text: str) -> Steps:
    return tuple(int(index) if index else name or quoted for name, quoted, index in _KEY.findall(text))


def follow(value: Json, steps: Steps) -> Json:
    """NOTHING if it is not there. Raises TypeError for a step that does not fit the value."""
    for step in steps:
        if value is None or value is NOTHING:
            return NOTHING
        if isinstance(step, str) and isinstance(value, dict):
            value = find_key(value, step)
        elif isinstance(step, int) and isinstance(value, list):
            value = value[step] if -len(value) <= step < len(value) else NOTHING
        else:
            raise TypeError(step)
    return value
