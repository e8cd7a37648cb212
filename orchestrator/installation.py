"""Adds the engine to a Celery app."""

from typing import Any

from celery import Celery

from orchestrator import celery_internals
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.worker import lifecycle, tasks
from orchestrator.errors import Refused

installed: list[Any] = []  # the public functions work on the last of these apps


def install(app: Any) -> Any:
    """Add the workflow engine to a Celery app whose result backend is Redis, and return the app.

    It opens no connection, and it may come before or after the app is configured.
    """
    if not isinstance(app, Celery):
        raise Refused(f"install takes a Celery app, not {type(app).__name__}")
    if not hasattr(app, "orchestrator"):
        app.orchestrator = Engine(app)
        celery_internals.use_result_backend(app, "orchestrator.store.backend:WorkflowBackend")
        celery_internals.call_in_spawned_children(app, f"{__name__}:install")
        tasks.add_to(app)
        lifecycle.connect_signals()
    installed.append(app)
    return app
