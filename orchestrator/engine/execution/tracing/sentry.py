"""Sentry. The span that it puts around a task is taken off in celery_internals, and a step's own is made here."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import sentry_sdk
from sentry_sdk.scope import add_global_event_processor
from sentry_sdk.serializer import serialize
from sentry_sdk.traces import Span
from sentry_sdk.tracing_utils import PropagationContext, has_tracing_enabled
from sentry_sdk.utils import current_stacktrace

from orchestrator.actions import cancellation
from orchestrator.celery_internals import tracer_for
from orchestrator.engine.execution.tracing.library import (
    ERROR,
    RUN_ID,
    WORKFLOW,
    Attributes,
    Headers,
    Step,
    running_secrets,
)
from orchestrator.engine.runtime.routing import START_TASK
from orchestrator.masking import without_secrets

_WITH_TEXT = ("exception", "message", "logentry", "breadcrumbs", "extra")


def attach() -> bool:
    return sentry_sdk.get_client().get_integration("celery") is not None


def has_trace(headers: Headers) -> bool:
    """A caller with no span sends a trace with no root and no decision on sampling, the same for all its runs."""
    given = PropagationContext.from_incoming_data(headers)
    needs_span = has_tracing_enabled(sentry_sdk.get_client().options)
    return given.parent_sampled is not None if needs_span else given.parent_span_id is not None


def begin(name: str, attributes: Attributes) -> Headers:
    with _in_trace({}, attributes), _segment(name, "queue.publish", START_TASK, attributes):
        return dict(sentry_sdk.get_current_scope().iter_trace_propagation_headers())


def untraced() -> Any:
    return _in_trace({}, {})


def publishing(task: str, message_id: str) -> Any:
    return nullcontext()


@contextmanager
def bad_end(headers: Headers, attributes: Attributes, private: str) -> Iterator[None]:
    def without_reason(event: Any, hint: Any) -> Any:
        entry, instead = event.get("logentry"), f"see `orchestrator show {attributes[RUN_ID]}`"
        if entry and private:
            params = [instead if param == private else param for param in entry["params"]]
            entry.update(params=params, formatted=entry["message"] % tuple(params))
        return event | {"fingerprint": ["{{ default }}", attributes[WORKFLOW]]}  # or all runs would be one issue

    with _in_trace(headers, attributes):
        sentry_sdk.get_isolation_scope().add_event_processor(without_reason)
        yield


@contextmanager
def _in_trace(headers: Headers, attributes: Attributes) -> Iterator[None]:
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        scope.set_tags(attributes)
        sentry_sdk.get_current_scope().span = None
        sentry_sdk.continue_trace(headers)
        yield


@contextmanager
def step(headers: Headers, about: Step) -> Iterator[None]:
    attributes = about.attributes
    # Under an active span, Sentry would make one of an HTTP step's request, and name it after the URL.
    with (
        _in_trace(headers, attributes),
        _segment(about.label, "queue.process", about.task, attributes, is_active=bool(about.task)) as span,
    ):
        sentry_sdk.get_current_scope().get_active_propagation_context().span_id = span.span_id
        try:
            yield
        finally:
            if about.error:
                span.set_attribute(ERROR, about.error)
                span.status = "error"


def _segment(name: str, operation: str, task: str, attributes: Attributes, *, is_active: bool = True) -> Span:
    # A team's `traces_sampler` expects this of every task.
    sentry_sdk.Scope.set_custom_sampling_context({"celery_job": {"task": task or name, "args": [], "kwargs": {}}})
    own = {"sentry.op": operation, "sentry.origin": "auto.queue.celery", "sentry.segment.name.source": "task"}
    return sentry_sdk.start_span(name=name, attributes={**own, **attributes}, parent_span=None, active=is_active)


def _without_values(event: Any, hint: Any) -> Any:
    _attach_stack(event)
    secrets = running_secrets()
    for one in (*event.get("exception", {}).get("values", ()), *event.get("threads", {}).get("values", ())):
        if isinstance(stack := one.get("stacktrace"), dict):  # or it was too deep to keep
            frames = stack.get("frames", [])
            for frame in frames if secrets else _engines_frames(frames):
                frame.pop("vars", None)
    if secrets:
        texts = serialize({key: event[key] for key in _WITH_TEXT if key in event})
        event.update({key: without_secrets(texts[key], secrets) for key in _WITH_TEXT if key in texts})
    return event


def _attach_stack(event: Any) -> None:
    """Sentry would give a message the stack, variables and all, only after its processors have seen it."""
    options = sentry_sdk.get_client().options
    if options["attach_stacktrace"] and not event.keys() & {"exception", "stacktrace", "threads"}:
        stack = current_stacktrace(max_value_length=options["max_value_length"])
        frames = [frame for frame in stack["frames"] if frame["module"] != __name__]
        event["threads"] = {"values": [{"stacktrace": {"frames": frames}, "crashed": False, "current": True}]}


def _engines_frames(frames: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Those of the engine and of all that it calls, but for a task's own. Their variables hold inputs."""
    is_engines = False
    for frame in frames:
        module = str(frame.get("module"))
        if is_ours := module.startswith("orchestrator."):
            is_engines = module != tracer_for.__module__
        if is_ours or is_engines or (module.startswith("celery.") and cancellation.current.get()):
            yield frame


add_global_event_processor(_without_values)
