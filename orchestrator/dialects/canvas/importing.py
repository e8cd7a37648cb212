"""Finding a canvas by `module:attribute`."""

import os
import re
import traceback
from pathlib import Path
from typing import Any

from celery.utils.imports import import_from_cwd

from orchestrator.dialects.files import SUFFIXES
from orchestrator.dialects.refusals import refusal
from orchestrator.errors import did_you_mean

_PLACE = re.compile(r"(?P<module>[\w./-]+?)(\.py)?:(?P<attribute>\w+(\.\w+)*)")


def module_of(place: str) -> str | None:
    """None unless the text is `module:attribute`. The module may be written as its file."""
    found = _PLACE.fullmatch(place)
    return found and found["module"].removeprefix("./").replace("/", ".")


def is_python(path: Path) -> bool:
    """Whether it names a module, as a file or with dots, rather than a definition."""
    if path.suffix == ".py":
        return True
    names = path.name.split(".")
    is_dotted = len(names) > 1 and all(map(str.isidentifier, names)) and path.suffix.lower() not in SUFFIXES
    return is_dotted and not os.path.exists(path) and (Path(names[0]).is_dir() or Path(f"{names[0]}.py").exists())  # noqa: PTH110


def imported(place: str) -> Any:
    module = module_of(place) or ""
    if module.startswith("."):
        raise refusal("a module is named from the current folder down; go to its folder, or put that in PYTHONPATH")
    try:
        found = import_from_cwd(module)
    except Exception as error:  # whatever the module raises as it runs
        where = traceback.extract_tb(error.__traceback__)[-1]
        line = "" if where.filename.startswith("<") else f" ({where.filename}, line {where.lineno})"
        raise refusal(f"it cannot be imported: {type(error).__name__}: {error}{line}") from error
    for name in place.partition(":")[2].split("."):
        if not hasattr(found, name):
            raise refusal(f"it has no attribute {name!r}{did_you_mean(name, dir(found))}")
        found = getattr(found, name)
    return found
