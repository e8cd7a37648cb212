"""Keys that a format's models do not know."""

from collections.abc import Collection, Mapping

from orchestrator.dialects.dialect import Problems, within
from orchestrator.errors import did_you_mean
from orchestrator.values import Json

_HINTED_PROBLEMS = 50


def refuse_unknown(
    problems: Problems, location: str, extra: Mapping[str, Json], inert: Collection[str], meant: Collection[str]
) -> None:
    """Any of them might change a result, unless it is empty, is one of `inert`, or is the writer's own `x-` key."""
    for key, value in extra.items():
        if key not in inert and not key.startswith("x-") and value not in (None, "", [], {}):
            close = did_you_mean(key, meant) if len(problems.found) < _HINTED_PROBLEMS else ""
            problems.add_unless_stored(within(location, [key]), f"we do not run this key{close}")
