"""Starting the dashboard."""

from collections.abc import Sequence

from celery.app.utils import find_app

from orchestrator.dashboard import flower_internals
from orchestrator.errors import Refused


def serve(app_name: str, arguments: Sequence[str]) -> None:
    _check_app(app_name)
    flower_internals.run(app_name, arguments)


def _check_app(name: str) -> None:
    try:
        app = find_app(name)
    except (ImportError, AttributeError) as error:
        raise Refused(f"cannot load the Celery app {name!r}: {error}") from None
    if not hasattr(app, "orchestrator"):
        raise Refused(f"the Celery app {name!r} has no workflows; add `orchestrator.install(app)` where it is made")
    _ = app.orchestrator.backend  # refuses one that is not Redis
