"""The one seam for `orchestrator.testing`: replacements for the actions that reach outside a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Standins:
    app: Any = None  # wins over any other, even one that is installed later
    tasks: dict[str, Any] = field(default_factory=dict)  # Celery tasks that win over the app's own
    http: Callable[[Any], Any] | None = None
    worker: Callable[[str], None] | None = None  # takes a run to its end, for whoever is about to wait for it


standins = Standins()
