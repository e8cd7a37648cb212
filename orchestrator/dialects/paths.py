"""Paths into JSON, as Jayway JsonPath reads them: a plain path gives one value, and any other a list."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from orchestrator.plan import Fault
from orchestrator.values import NOTHING, Json, TypedObject, find_key

_PLAIN_STEP = re.compile(r"""\.([^.\[\]()*]+)(?![^.\[])|\[\s*(-?\d+)\s*]|\.?\[\s*(?:'([^']*)'|"([^"]*)")\s*]""")
_FUNCTION = re.compile(r"\.(\w+)\(\)$")
_FUNCTIONS: dict[str, Callable[[Any], Json]] = {
    "length": len,
    "size": len,
    "keys": lambda value: list(value.keys()),
    "min": min,
    "max": max,
    "sum": sum,
    "avg": lambda values: sum(values) / len(values),
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}


class BadPath(Fault):
    pass


class Path(NamedTuple):
    text: str
    steps: tuple[str | int, ...]  # its plain beginning
    query: Any  # the rest, compiled
    function: Callable[[Any], Json] | None

    def step(self, position: int) -> str | int | None:
        return self.steps[position] if position < len(self.steps) else None

    def follow(self, value: Json, skip: int = 0) -> Json:
        """What the path finds in the value that its first `skip` steps led to. A missing value is None."""
        found = self.find(value, skip)
        return None if found is NOTHING else found

    def find(self, value: Json, skip: int = 0) -> Json:
        """As `follow`, but a missing value is NOTHING."""
        for step in self.steps[skip:]:
            value = value.content if isinstance(value, TypedObject) else value
            if isinstance(value, dict):
                value = find_key(value, step)
            else:
                is_there = isinstance(value, list) and isinstance(step, int) and -len(value) <= step < len(value)
                value = value[step] if is_there else NOTHING
        if self.query is not None:
            value = self.query.findall(value) if isinstance(value, dict | list) else []
        try:
            return self.function(value) if self.function else value
        except (TypeError, ValueError, AttributeError, LookupError, ZeroDivisionError):
            return NOTHING


@lru_cache(maxsize=4096)
def parse(text: str) -> Path:
    rest = text.strip().removeprefix("$")
    rest = rest if rest.startswith((".", "[")) else f".{rest}"
    function = None
    if called := _FUNCTION.search(rest):
        if called[1] not in _FUNCTIONS:
            raise BadPath(f"{called[1]}() in {text!r} is not one of {', '.join(_FUNCTIONS)}")
        function, rest = _FUNCTIONS[called[1]], rest[: called.start()]
    steps: list[str | int] = []
    position = 0
    while plain := _PLAIN_STEP.match(rest, position):
        key, index, single, double = plain.groups()
        steps.append(int(index) if index else key or single or double or "")
        position = plain.end()
    return Path(text, tuple(steps), _compile(text, rest[position:]) if rest[position:] else None, function)


def _compile(text: str, query: str) -> Any:
    import jsonpath

    try:
        return jsonpath.compile(f"${query}")
    except jsonpath.JSONPathError as error:
        raise BadPath(f"{text!r} is not a valid path: {error.args[0]}") from None
