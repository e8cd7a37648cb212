"""What one process needs to work on the runs of one Celery app."""

from functools import cached_property
from typing import Any

from orchestrator.engine.library import Library
from orchestrator.engine.routing import Router
from orchestrator.errors import StoreUnavailable
from orchestrator.store.backend import WorkflowBackend
from orchestrator.store.catalog import Catalog
from orchestrator.store.connection import Connection
from orchestrator.store.roster import Roster
from orchestrator.store.transitions import Transitions


class Engine:
    """Its parts are made on first use, because an app's settings may arrive after `install`."""

    def __init__(self, app: Any) -> None:
        self.app = app
        self.worker_id = ""  # set in a worker, before its pool forks

    @cached_property
    def backend(self) -> WorkflowBackend:
        configured = str(self.app.backend_cls or self.app.conf.result_backend or "")
        backend = self.app.backend if configured.startswith("redis") else None
        if not isinstance(backend, WorkflowBackend):
            raise StoreUnavailable(
                f"workflows keep their state in Celery's Redis result backend, and this app's is "
                f"{configured.partition('://')[0] or 'not set'}; set result_backend (CELERY_RESULT_BACKEND in Django) "
                "to a redis:// or rediss:// URL"
            )
        return backend

    def connect(self) -> Connection:
        prefix = self.app.conf.result_backend_transport_options.get("global_keyprefix") or ""
        return Connection(self.backend.connparams, f"{prefix}orchestrator:")

    @cached_property
    def connection(self) -> Connection:
        return self.connect()

    @cached_property
    def store(self) -> Transitions:
        return Transitions(self.connection)

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.store)

    @cached_property
    def library(self) -> Library:
        return Library(Catalog(self.store))

    @cached_property
    def router(self) -> Router:
        return Router(self.app, self.roster)
