"""What one process needs to work on the runs of one Celery app."""

from functools import cached_property
from typing import Any

from orchestrator.engine.runtime.claims import LocalClaims
from orchestrator.engine.runtime.plans import PlanCache
from orchestrator.engine.runtime.routing import Router
from orchestrator.errors import StoreUnavailable
from orchestrator.store.backend import WorkflowBackend
from orchestrator.store.catalog import Catalog
from orchestrator.store.connection import Connection
from orchestrator.store.transitions import Transitions
from orchestrator.store.workers import WorkerRegistry


class Engine:
    """Its parts are made on first use, because an app's settings may arrive after `install`."""

    claims: LocalClaims  # in a worker alone

    def __init__(self, app: Any) -> None:
        self.app = app

    @cached_property
    def backend(self) -> WorkflowBackend:
        configured = str(self.app.backend_cls or self.app.conf.result_backend or "")
        try:
            backend = self.app.backend if configured.startswith("redis") else None
        except ValueError as error:
            is_about_tls = "ssl" in str(error).lower()  # any other message may quote a piece of the password
            cause = " ".join(str(error).split()) if is_about_tls else "percent-encode any / # ? or @ in its password"
            raise StoreUnavailable(
                f"the Redis URL is not valid, as redis://:password@host:6379/0 is; {cause}"
            ) from None
        if not isinstance(backend, WorkflowBackend):
            raise StoreUnavailable(
                f"workflows keep their state in Celery's Redis result backend, and this app's is "
                f"{configured.partition('://')[0] or 'not set'}; set result_backend (CELERY_RESULT_BACKEND in Django) "
                "to a redis:// or rediss:// URL"
            )
        return backend

    def connect(self, timeout: float = 5) -> Connection:
        prefix = self.app.conf.result_backend_transport_options.get("global_keyprefix") or ""
        return Connection(self.backend.connparams, f"{prefix}orchestrator:", timeout)

    @cached_property
    def connection(self) -> Connection:
        return self.connect()

    @cached_property
    def store(self) -> Transitions:
        return Transitions(self.connection)

    @cached_property
    def workers(self) -> WorkerRegistry:
        return WorkerRegistry(self.store)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.store)

    @cached_property
    def plans(self) -> PlanCache:
        return PlanCache(self.catalog)

    @cached_property
    def router(self) -> Router:
        return Router(self.app, self.workers)
