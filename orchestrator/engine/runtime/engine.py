"""What one process needs to work on the runs of one Celery app."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from orchestrator.celery_internals import SILENCE_SECONDS
from orchestrator.engine.runtime.claims import LocalClaims
from orchestrator.engine.runtime.plans import PlanCache
from orchestrator.engine.runtime.routing import Router
from orchestrator.errors import StoreUnavailable
from orchestrator.settings import settings
from orchestrator.store import backend as backends
from orchestrator.store.catalog import Catalog
from orchestrator.store.connection import Connection
from orchestrator.store.offers import Offers
from orchestrator.store.transitions import Transitions
from orchestrator.store.workers import WorkerRegistry


@contextmanager
def refusing_bad_url() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        is_about_tls = "ssl" in str(error).lower()  # any other message may quote a piece of the password
        cause = " ".join(str(error).split()) if is_about_tls else "percent-encode any / # ? or @ in its password"
        raise StoreUnavailable(f"the Redis URL is not valid, as redis://:password@host:6379/0 is; {cause}") from None


class Engine:
    """Its parts are made on first use, because an app's settings may arrive after `install`."""

    claims: LocalClaims  # in a worker alone
    is_disposable = False  # its Redis goes when one run has ended, so nobody is told to make that durable

    def __init__(self, app: Any, store_url: str | None = None) -> None:
        self.app = app
        self.store_url = store_url

    @cached_property
    def backend(self) -> backends.WorkflowBackend:
        """That of the engine's own tasks, in whose Redis the runs are."""
        configured = backends.configured_url(self.app)
        with refusing_bad_url():
            if self.store_url:
                return backends.apart(self.app, self.store_url)
            backend = self.app.backend if configured.startswith(tuple(backends.BY_SCHEME)) else None
        if not isinstance(backend, backends.WorkflowBackend):
            raise StoreUnavailable(
                f"workflows keep their state in Celery's Redis result backend, and this app's is "
                f"{configured.partition('://')[0] or 'not set'}; set result_backend (CELERY_RESULT_BACKEND in Django) "
                "to a redis:// URL, or keep it and give one to `install(app, store=URL)`"
            )
        return backend

    def connect(self) -> Connection:
        prefix = self.app.conf.result_backend_transport_options.get("global_keyprefix") or ""
        replicas = settings().replica_wait_seconds, settings().max_replicas
        connection = Connection(self.backend.parameters, f"{prefix}orchestrator:", SILENCE_SECONDS, *replicas)
        connection.on_cut = backends.drop_celerys_idle_links
        return connection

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
    def offers(self) -> Offers:
        return Offers(self.store)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.store)

    @cached_property
    def plans(self) -> PlanCache:
        return PlanCache(self.catalog)

    @cached_property
    def router(self) -> Router:
        return Router(self.app, self.workers)
