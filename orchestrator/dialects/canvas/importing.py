"""Finding a canvas by `module:attribute`."""

import re
from typing import Any

from celery.utils.imports import import_from_cwd, symbol_by_name

from orchestrator.dialects.refusals import refusal

_PLACE = re.compile(r"(?P<module>[\w./-]+?)(\.py)?:(?P<attribute>\w+(\.\w+)*)")


def module_of(place: str) -> str | None:
    """None unless the text is `module:attribute`. The module may be written as its file."""
    found = _PLACE.fullmatch(place)
    return found and found["module"].strip("./").replace("/", ".")


def imported(place: str) -> Any:
    try:
        return symbol_by_name(f"{module_of(place)}:{place.partition(':')[2]}", imp=import_from_cwd)
    except Exception as error:  # whatever the module raises as it runs
        raise refusal(f"it cannot be imported: {type(error).__name__}: {error}") from error
