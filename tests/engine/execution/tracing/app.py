"""A team's app, with the libraries in TEST_TRACING. What they would send goes to files. Only workers import this."""

import contextvars
import json
import logging
import os
from contextlib import ExitStack, contextmanager, suppress

import sentry_sdk
from celery import signals
from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter
from sentry_sdk.integrations.logging import LoggingIntegration

import orchestrator
from orchestrator import ready
from tests.support.tasks import count_call, echo, folder, work

LIBRARIES = os.environ["TEST_TRACING"].split(",")

app = ready.create_app(os.environ["REDIS_URL"])
provider = TracerProvider()  # not the global one, which a team need not set


def write(kind, **fields):
    file = os.open(folder() / f"{kind}.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(file, f"{json.dumps(fields)}\n".encode())
    os.close(file)


class Exporter(SpanExporter):
    def export(self, spans):
        for span in spans:
            write(
                "otel",
                trace=f"{span.context.trace_id:032x}",
                id=f"{span.context.span_id:016x}",
                parent=span.parent and f"{span.parent.span_id:016x}",
                name=span.name,
                attributes=dict(span.attributes),
                is_error=not span.status.is_ok,
                whole=span.to_json(),
            )


class Transport(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        for item in envelope.items:
            if item.type == "event":
                write("events", **item.payload.json)
            for span in item.payload.json["items"] if item.type == "span" else ():
                write(
                    "sentry",
                    trace=span["trace_id"],
                    id=span["span_id"],
                    parent=span.get("parent_span_id"),
                    name=span["name"],
                    attributes={key: one["value"] for key, one in span["attributes"].items()},
                    is_error=span["status"] == "error",
                    whole=json.dumps(span),
                )


def instrument(**_):
    CeleryInstrumentor().instrument(tracer_provider=provider)


if "otel" in LIBRARIES:
    provider.add_span_processor(SimpleSpanProcessor(Exporter()))
    # Prefork's way is the one that the library documents, and leaves the main process alone.
    (signals.worker_process_init if os.environ["TEST_POOL"] == "prefork" else signals.worker_init).connect(instrument)
if "sentry" in LIBRARIES:
    sentry_sdk.init(
        "http://key@localhost:1/1",  # requests to the same host would not be traced, so not 127.0.0.1
        transport=Transport,
        traces_sample_rate=1,
        integrations=[LoggingIntegration(event_level=logging.ERROR)],
    )


@contextmanager
def span(name, is_sampled=True):
    with ExitStack() as stack:
        if "otel" in LIBRARIES:
            dropped = trace.NonRecordingSpan(trace.SpanContext(7, 7, is_remote=True))
            parent = None if is_sampled else trace.set_span_in_context(dropped)
            stack.enter_context(provider.get_tracer("team").start_as_current_span(name, parent))
        if "sentry" in LIBRARIES:
            if not is_sampled:
                sentry_sdk.continue_trace({"sentry-trace": f"{7:032x}-{7:016x}-0"})
            stack.enter_context(sentry_sdk.start_span(name=name))
        yield


@app.task(name="start")
def start(definitions, within=None, is_sampled=True):
    """Start runs as a program would, outside this task's own span. Returns the ids of those that were not refused."""

    def program():
        started = []
        with span(within, is_sampled) if within else ExitStack():
            for definition in definitions:
                with suppress(orchestrator.Refused):
                    started.append(orchestrator.start_workflow.apply_async(**definition).id)
        return started

    return contextvars.Context().run(program)


@app.task(name="busy")
def busy():
    with span("own work"):
        pass
    echo.delay()


@app.task(name="ask_again", bind=True)
def ask_again(self, key):
    if count_call(key) == 1:
        raise self.retry(countdown=0.01)


@app.task(name="decline")
def decline(card, key=None):
    reason = "over the limit"
    logging.getLogger("team").warning("Charging with %s", key)
    if key:
        sentry_sdk.capture_message(f"Declining {key}")
    raise ValueError(f"{key} is {reason}")


@app.task(name="recurse")
def recurse():
    def deeper():
        deeper()

    deeper()


@app.task(name="headers", bind=True)
def headers(self):
    return self.request.headers


@app.task(name="same")
def same(*given):
    return 1


@app.task(name="split", bind=True)
def split(self, *given):
    return self.replace(same.s() | work.si("replacement"))
