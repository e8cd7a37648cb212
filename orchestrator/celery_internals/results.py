"""Results, and the types in them."""

from collections.abc import Callable
from typing import Any

from celery.result import AsyncResult
from kombu.utils import json as kombu_json


def use_result_backend(app: Any, backend: str) -> None:
    """Swap the class behind redis:// result backends. This outlives a later `config_from_object`."""
    app.loader.override_backends = {**app.loader.override_backends, "redis": backend, "rediss": backend}
    app._backend_cache = None
    app._local.backend = None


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
