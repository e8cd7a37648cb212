"""Results, and the types in them."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend
from celery.result import AsyncResult
from kombu.exceptions import EncodeError
from kombu.utils import json as kombu_json

logger = logging.getLogger(__name__)


def use_result_backends(app: Any, by_scheme: Mapping[str, type]) -> None:
    """Swap the classes behind some result backends. This outlives a later `config_from_object`."""
    names = {scheme: f"{kind.__module__}:{kind.__name__}" for scheme, kind in by_scheme.items()}
    app.loader.override_backends = {**app.loader.override_backends, **names}
    app._backend_cache = None
    app._local.backend = None


def keeps_results(backend: Any) -> bool:
    """Whether a result can be stored and looked up by its id alone."""
    return not isinstance(backend, DisabledBackend | RPCBackend)


def spare_steps(backend: Any) -> None:
    """Celery fails a task whose state it cannot store. A step's is in its run, and a retry would repeat its work."""
    if "store_result" in vars(backend):
        return
    stock = backend.store_result

    def store_result(task_id: str, *args: Any, **options: Any) -> Any:
        try:
            return stock(task_id, *args, **options)
        except Exception as error:
            if isinstance(error, EncodeError) or not getattr(options.get("request"), "workflow_step", None):
                raise
            logger.warning("Could not store the state of the task %s in the result backend: %r", task_id, error)
            return None

    backend.store_result = store_result


class UncachedResult(AsyncResult):
    """A handle whose state is whatever `read_meta` says now, for a retry can turn a failure into a success."""

    supports_native_join = False  # which would read a group's results from the cache

    def read_meta(self) -> dict[str, Any]:
        raise NotImplementedError

    def _get_task_meta(self) -> dict[str, Any]:
        return self.read_meta()

    def _maybe_set_cache(self, meta: Any) -> Any:
        return meta


def registered_decoder(kind: type) -> Callable[[Any], Any] | None:
    """What makes a type that is registered with kombu from its JSON form."""
    marker, _ = kombu_json._encoders.get(kind, (None, None))
    decoder: Callable[[Any], Any] | None = kombu_json._decoders.get(marker)
    return decoder
