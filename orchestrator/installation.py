"""Adds the engine to a Celery app."""

from functools import partial
from typing import Any

from celery import Celery

from orchestrator import celery_internals
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.worker import lifecycle, tasks
from orchestrator.errors import Refused
from orchestrator.store import backend, sentinels

installed: list[Any] = []  # the public functions work on the last of these apps


def install(app: Any, store: str | None = None) -> Any:
    """Add the workflow engine to a Celery app, and return the app.

    Runs are kept in the app's Redis result backend. With `store`, they are kept in the Redis at that URL, and the
    app's own backend may be of any kind. It opens no connection, and it may come before or after the app is configured.
    """
    if not isinstance(app, Celery):
        raise Refused(f"install takes a Celery app, not {type(app).__name__}")
    if store is not None and not (isinstance(store, str) and store.startswith(backend.SCHEMES)):
        raise Refused("store should be a URL that begins with redis://, rediss:// or sentinel://")
    if not hasattr(app, "orchestrator"):
        app.orchestrator = Engine(app, store)
        if store is None:
            celery_internals.use_result_backends(app, backend.BY_SCHEME)
        celery_internals.bound_broker_waits(app)
        celery_internals.on_broker_sentinel(sentinels.allow_no_name)
        celery_internals.call_in_spawned_children(app, partial(install, store=store))
        tasks.add_to(app)
        lifecycle.connect_signals()
    elif store not in (None, app.orchestrator.store_url):
        raise Refused("this app has the engine already, with another store")
    installed.append(app)
    return app
