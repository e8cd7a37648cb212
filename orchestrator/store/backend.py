"""Celery's Redis result backend, taught to gather the branches of our forks. Other tasks see the stock one."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from celery.backends.redis import RedisBackend, SentinelBackend

from orchestrator.actions import cancellation
from orchestrator.celery_internals import SILENCE_SECONDS, CheckedResultConsumer, drop_idle_broker_links
from orchestrator.errors import StoreUnavailable
from orchestrator.store import pipeline, sentinels
from orchestrator.store.format.ids import SEPARATOR, is_message

TASK_PREFIX = "orchestrator."
GROUP_SUFFIX = f"{SEPARATOR}fork"
SCHEMES = ("redis://", "rediss://", "redis+socket://", sentinels.SCHEME)

_NO_SETTINGS = {"host": "localhost", "port": 6379, "db": 0, "password": None}
_TIMEOUTS = {"socket_timeout": SILENCE_SECONDS, "socket_connect_timeout": SILENCE_SECONDS, "retry_on_timeout": True}

_backends: WeakValueDictionary[int, "WorkflowBackend"] = WeakValueDictionary()  # an app may have one for each thread


def drop_celerys_idle_links() -> None:
    """After a failover they may be silent, or lead to a replica, which would refuse their writes for ever."""
    drop_idle_broker_links()
    for reference in _backends.valuerefs():
        if (backend := reference()) and (client := vars(backend).get("client")):
            client.connection_pool.disconnect(inuse_connections=False)


def configured_url(app: Any) -> str:
    return str(app.backend_cls or app.conf.result_backend or "")


def _is_ours(request: Any) -> bool:
    return str(getattr(request, "task", "")).startswith(TASK_PREFIX)


def defer_join(request: Any, publish: Callable[[], None]) -> None:
    """Have the backend publish the JOIN that this chord member's commit has made due."""
    request.publish_join = publish


class WorkflowBackend(RedisBackend):
    """A fork's size and count are part of the transitions that open it and end its branches, so the stock chord
    bookkeeping is skipped for it, and a run's result is written by the transition that ends the run."""

    ResultConsumer = CheckedResultConsumer

    def __init__(self, *args: Any, is_apart: bool = False, **options: Any) -> None:
        """One that `is_apart` serves the engine alone, beside the app's own backend."""
        self._is_apart = is_apart
        super().__init__(*args, **options)
        _backends[id(self)] = self

    def _params_from_url(self, url: str, defaults: dict[str, Any]) -> Any:
        if self._is_apart:  # the app's `redis_*` settings are not ours if it has a Redis backend to mean them for
            defaults = (_NO_SETTINGS if configured_url(self.app).startswith(SCHEMES) else defaults) | _TIMEOUTS
        return super()._params_from_url(url, defaults)

    @property
    def parameters(self) -> dict[str, Any]:
        """For the engine's own connections."""
        return dict(self.connparams)

    def peek(self, keys: list[bytes]) -> list[bytes | None]:
        """Results, or none while Redis is away. A team's own client would wait two minutes on a silent connection."""
        try:
            return list(self.app.orchestrator.connection.command("MGET", *keys))
        except StoreUnavailable:
            return []

    def get(self, key: bytes) -> Any:
        return self._patiently_in_step(partial(super().get, key))

    def set(self, *args: Any, **options: Any) -> Any:
        return self._patiently_in_step(partial(super().set, *args, **options))

    def _patiently_in_step(self, call: Callable[[], Any]) -> Any:
        """A step's task may have a result of its own. An error in storing it would fail a step whose work is done."""
        return pipeline.patiently(self.app.orchestrator.connection, call) if cancellation.current.get() else call()

    def on_chord_part_return(self, request: Any, state: str, result: Any, **options: Any) -> None:
        """Celery calls this as a chord's member returns. Of ours it counts none, and sends the JOIN if that is due."""
        if not _is_ours(request):
            super().on_chord_part_return(request, state, result, **options)
        elif publish := getattr(request, "publish_join", None):
            publish()

    def set_chord_size(self, group_id: str, chord_size: int) -> None:
        if not group_id.endswith(GROUP_SUFFIX):
            super().set_chord_size(group_id, chord_size)

    def add_pending_result(self, result: Any, *args: Any, **options: Any) -> Any:
        # No result is ever stored for a step's message, so none is subscribed to.
        return result if is_message(result.id) else super().add_pending_result(result, *args, **options)

    def forget(self, task_id: str) -> None:
        """A run that has ended is erased with its result. One that is under way has no result, and is left whole."""
        engine = self.app.orchestrator
        if self.client.exists(f"{engine.connection.prefix}run:{task_id}"):
            engine.store.delete(str(task_id))
        super().forget(task_id)

    def store_result(self, task_id: str, result: Any, *args: Any, **options: Any) -> Any:
        return result if _is_ours(options.get("request")) else super().store_result(task_id, result, *args, **options)


class SentinelWorkflowBackend(WorkflowBackend, SentinelBackend):
    def _params_from_url(self, url: str, defaults: dict[str, Any]) -> Any:
        url, self._transport_options, tls = sentinels.read_url(url, self.app.conf.result_backend_transport_options)
        parameters = super()._params_from_url(url, defaults)
        return parameters | {"connection_class": self.connection_class_ssl, **tls} if tls else parameters

    def _get_sentinel_instance(self, **parameters: Any) -> Any:
        return sentinels.allow_no_name(super()._get_sentinel_instance(**parameters))

    def as_uri(self, include_password: bool = False) -> str:
        shown: str = super().as_uri(include_password)
        return shown if include_password else re.sub(r"\?[^;]*", "", shown)  # the options may have one too

    @property
    def parameters(self) -> dict[str, Any]:
        hosts = [(one["host"], one["port"]) for one in self.connparams["hosts"]]
        return super().parameters | {"hosts": hosts, "sentinel": self._transport_options}


BY_SCHEME = {"redis": WorkflowBackend, "rediss": WorkflowBackend, "sentinel": SentinelWorkflowBackend}


def apart(app: Any, url: str) -> WorkflowBackend:
    return BY_SCHEME[re.split("[+:]", url)[0]](app=app, url=url.removeprefix("redis+"), is_apart=True)
