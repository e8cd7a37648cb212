"""Results, and the types in them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from celery.result import AsyncResult
from celery.worker.request import Request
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


@dataclass
class StepFailed:
    """What a message returns if a step in it failed. To raise would fire `task_failure` for a second time."""

    cause: str

    def __repr__(self) -> str:
        return f"StepFailed({self.cause!r})"


class StepRequest(Request):
    """Shows such a message as failed in Celery's events, and so in Flower."""

    def send_event(self, type: str, **fields: Any) -> None:
        if type == "task-succeeded" and str(fields["result"]).startswith("StepFailed("):
            type, fields = "task-failed", {"exception": fields["result"], "traceback": ""}
        super().send_event(type, **fields)


def registered_decoder(kind: type) -> Callable[[Any], Any] | None:
    """What makes a type that is registered with kombu from its JSON form."""
    marker, _ = kombu_json._encoders.get(kind, (None, None))
    decoder: Callable[[Any], Any] | None = kombu_json._decoders.get(marker)
    return decoder
