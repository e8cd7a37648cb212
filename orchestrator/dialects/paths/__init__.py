"""Paths into JSON, as Jayway JsonPath reads them: a plain path gives one value, and any other a list."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.dialects.paths.text import BadPath, unescape
from orchestrator.values import NOTHING, Json, TypedObject, find_key

if TYPE_CHECKING:
    from orchestrator.dialects.paths.queries import Query

__all__ = ["BadPath", "Path", "parse"]

_PLAIN_STEP = re.compile(r"""\.([^.\[\]()*]+)(?![^.\[])|\.?\[\s*(?:(-?\d{1,99})|'([^']*)'|"([^"]*)")\s*]""")


class Path(NamedTuple):
    text: str
    steps: tuple[str | int, ...]  # its plain beginning
    query: "Query | None" = None  # the rest
    inner: tuple["Path", ...] = ()  # every `$...` in its filters and arguments
    is_inner: bool = False
    read_root: Callable[[str], Json] = lambda text: NOTHING  # gives the value of one of those

    @property
    def objection(self) -> str:
        """What is wrong with a path that parses but cannot find what its writer meant."""
        if self.query and self.query.has_bare_key:
            return f"{self.text!r} has a key in brackets without quotes; write ['key'], or [${{...}}] to compute one"
        return ""

    @property
    def reads_value(self) -> bool:
        """False for `$.sum($.a, $.b)`, which needs only its arguments."""
        return bool(self.steps) or not (self.query and self.query.starts_with_arguments)

    def step(self, position: int) -> str | int | None:
        return self.steps[position] if position < len(self.steps) else None

    def resolve(self, lookup: Callable[["Path"], Json]) -> Json:
        """What `lookup` finds for this path. It is also asked for each inner path, once, when that is needed."""
        if not self.inner:
            return lookup(self)
        return lookup(self._replace(read_root=cache(lambda text: _parse_inner(text).resolve(lookup))))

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
        if self.query is None:
            return value
        return self.query.run(value if self.reads_value else None, self.read_root)


@lru_cache(maxsize=4096)
def parse(text: str) -> Path:
    rest = text.strip().removeprefix("$")
    rest = rest if rest.startswith((".", "[")) or not rest else f".{rest}"
    steps: list[str | int] = []
    position = 0
    while plain := _PLAIN_STEP.match(rest, position):
        key, index, single, double = plain.groups()
        steps.append(int(index) if index else key or unescape(single or double or ""))
        position = plain.end()
    if position == len(rest):
        return Path(text, tuple(steps))

    from orchestrator.dialects.paths.grammar import compile_query  # most programs never need the library

    query = compile_query(text, rest[position:])
    inner = tuple(path for root in map(_parse_inner, query.roots) for path in (root, *root.inner))
    return Path(text, tuple(steps), query, inner)


def _parse_inner(text: str) -> Path:
    return parse(text)._replace(is_inner=True)
