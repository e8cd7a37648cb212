"""OpenTelemetry. Its Celery instrumentation has no way to leave a task out, so we stand between it and its tracer."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from opentelemetry import context, propagate, trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor, utils
from opentelemetry.instrumentation.utils import suppress_instrumentation

from orchestrator.engine.execution.tracing.library import ERROR, Attributes, Headers, Step, running_secrets
from orchestrator.engine.runtime.routing import JOIN_TASK, PROBE_TASK, START_TASK, STEP_TASK
from orchestrator.masking import without_secrets

_ENGINES_SPANS = {
    f"run/{START_TASK}",
    *(f"{action}/{task}" for action in ("apply_async", "run") for task in (STEP_TASK, JOIN_TASK, PROBE_TASK)),
}
# Valid, so that a span under it, such as that of a command to the broker, is dropped too and begins no trace.
_UNSAMPLED = trace.NonRecordingSpan(trace.SpanContext(trace_id=1, span_id=1, is_remote=False))

_instrumentor: Any = CeleryInstrumentor()  # type: ignore[no-untyped-call]  # there is only one
# The running step's span, under the name of the span that the instrumentation will ask for, until it has.
_offered: ContextVar[dict[str, Any]] = ContextVar("step's span")


class _Tracer:
    """Gives the engine's messages no span, and a step's task that of its step."""

    def __init__(self, stock: trace.Tracer) -> None:
        self.stock = stock

    def start_span(self, name: str, *args: Any, **options: Any) -> Any:
        if name in _ENGINES_SPANS:
            return _UNSAMPLED
        return _offered.get({}).pop(name, None) or self.stock.start_span(name, *args, **options)


@trace.Span.register
class _LentSpan:
    """A step's span as its task has it. It outlasts the task, and takes in none of the step's secrets."""

    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def __getattr__(self, name: str) -> Any:
        return getattr(self._span, name)

    def end(self, end_time: int | None = None) -> None:
        pass

    def set_attribute(self, key: str, value: Any) -> None:
        self._span.set_attribute(key, without_secrets(value, running_secrets()))

    def record_exception(self, exception: BaseException, attributes: Any = None, *args: Any, **options: Any) -> None:
        if secrets := running_secrets():
            stack = "".join(traceback.format_exception(exception))
            shown = {"exception.message": str(exception), "exception.stacktrace": stack, **(attributes or {})}
            attributes = {key: without_secrets(value, secrets) for key, value in shown.items()}
        self._span.record_exception(exception, attributes, *args, **options)


def attach() -> bool:
    if not _instrumentor.is_instrumented_by_opentelemetry:
        return False
    if not isinstance(tracer := _instrumentor._tracer, _Tracer):
        _instrumentor._tracer = _Tracer(tracer)
    return True


def has_trace(headers: Headers) -> bool:
    return trace.get_current_span(propagate.extract(headers, context.Context())).get_span_context().is_valid


def begin(name: str, attributes: Attributes) -> Headers:
    root = _instrumentor._tracer.start_span(name, context.Context(), trace.SpanKind.PRODUCER, attributes)
    root.end()
    headers: Headers = {}
    propagate.inject(headers, trace.set_span_in_context(root, context.Context()))
    return headers


def untraced() -> Any:
    return _within(trace.set_span_in_context(_UNSAMPLED, context.Context()))


@contextmanager
def publishing(task: str, message_id: str) -> Iterator[None]:
    """If a message is not sent, as when a start is refused, its span would stay the parent of all that follows."""
    try:
        yield
    except BaseException:
        if utils.retrieve_context(utils.retrieve_task_from_sender({"sender": task}), message_id, is_publish=True):
            _instrumentor._trace_after_publish(sender=task, headers={"id": message_id})
        raise


def bad_end(headers: Headers, attributes: Attributes, private: str) -> Any:
    return _within(propagate.extract(headers, context.Context()))


@contextmanager
def step(headers: Headers, about: Step) -> Iterator[None]:
    parent = propagate.extract(headers, context.Context())
    span = _instrumentor._tracer.stock.start_span(about.label, parent, trace.SpanKind.CONSUMER, about.attributes)
    token = _offered.set({f"run/{about.task}": _LentSpan(span)})
    # An instrumented HTTP client records the URL.
    quiet = suppress_instrumentation() if about.has_secrets and not about.task else nullcontext()
    try:
        with _within(trace.set_span_in_context(span, parent)), quiet:
            yield
    finally:
        _offered.reset(token)
        if about.error:
            span.set_attribute(ERROR, about.error)
            span.set_status(trace.StatusCode.ERROR, about.error)
        span.end()


@contextmanager
def _within(current: context.Context) -> Iterator[None]:
    token = context.attach(current)
    try:
        yield
    finally:
        context.detach(token)
