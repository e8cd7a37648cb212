"""Where tracing libraries hook into Celery. Neither is imported before the team's own code has imported it."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import Task

_OPENTELEMETRY = "opentelemetry.instrumentation.celery"
_SENTRY = "sentry_sdk.integrations.celery"


def has_opentelemetry() -> bool:
    return _OPENTELEMETRY in sys.modules


def has_sentry() -> bool:
    """Releases before 3 have another interface for spans, and are left to themselves."""
    return _SENTRY in sys.modules and int(sys.modules["sentry_sdk"].VERSION.partition(".")[0]) >= 3


def without_sentrys_span(tracer: Any) -> Any:
    """Sentry wraps each of Celery's tracers in a span, which is named after the task and reports its arguments."""
    is_wrapped = has_sentry() and getattr(tracer, "__globals__", {}).get("__name__") == _SENTRY
    return tracer.__wrapped__ if is_wrapped else tracer


class WrappedTask(Task):
    """A task with a say in all that a worker does for its message, signals included."""

    _tracer: Any = None

    def handle_message(self, handle: Callable[..., Any], *message: Any) -> Any:
        raise NotImplementedError

    @property
    def __trace__(self) -> Any:
        return self._tracer

    @__trace__.setter
    def __trace__(self, tracer: Any) -> None:
        self._tracer = tracer and partial(self.handle_message, without_sentrys_span(tracer))
