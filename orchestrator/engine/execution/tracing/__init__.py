"""A run as one trace, in each tracing library that the team's code has switched on.

A run's trace context is among its stored headers, and each step's span is made from that. So it does not matter which
message, thread or process brings a step, and the engine's own messages need no spans.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import Any

from orchestrator.celery_internals import has_opentelemetry, has_sentry
from orchestrator.engine.execution.tracing.library import RUN_ID, WORKFLOW, Headers, Library, Step
from orchestrator.engine.records import UNREADABLE
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import OrchestratorError
from orchestrator.store.format import fields
from orchestrator.store.reader import RunReader
from orchestrator.values import Json

__all__ = ["Step", "bad_end", "first_headers", "for_every_step", "libraries", "publishing", "step", "untraced"]

_NOTHING = nullcontext()
_OF_ONE_MESSAGE = ("sentry-task-enqueued-time", "sentry-monitor-")


def libraries() -> list[Library]:
    """Those in use now. A team may switch one on at any time, as in each child of a prefork worker."""
    found = []
    if has_opentelemetry() and (library := _library("otel")).attach():
        found.append(library)
    if has_sentry() and (library := _library("sentry")).attach():
        found.append(library)
    return found


@cache
def _library(name: str) -> Library:
    return import_module(f"{__name__}.{name}")


def untraced() -> AbstractContextManager[object]:
    """For the engine's own work, which may be for many runs."""
    found = libraries()
    return _all_of([library.untraced() for library in found]) if found else _NOTHING


def publishing(task: str, message_id: str) -> AbstractContextManager[object]:
    """For sending a message of the engine's."""
    found = libraries()
    return _all_of([library.publishing(task, message_id) for library in found]) if found else _NOTHING


def for_every_step(headers: Mapping[str, Any]) -> dict[str, Any]:
    """A start's headers, less those by which Sentry would time each step from it, or check it in as a cron job."""
    return {name: value for name, value in headers.items() if not name.startswith(_OF_ONE_MESSAGE)}


def first_headers(stored: Mapping[str, Json], run_id: str, workflow: str) -> Headers:
    """Begin a trace in each library where a run's caller gave it none. Returns the headers to add."""
    given, added = _texts(stored), dict[str, str]()
    for library in libraries():
        if library.has_trace(given):
            continue
        begun = library.begin(workflow, {RUN_ID: run_id, WORKFLOW: workflow})
        if library.has_trace(begun):
            earlier = (given | added).get("baggage")  # the two libraries share this header
            if earlier and "baggage" in begun:
                kept = [item for item in earlier.split(",") if not item.strip().startswith("sentry-")]
                begun["baggage"] = ",".join([*kept, begun["baggage"]])
            added |= begun
    return added


def bad_end(engine: Engine, run_id: str, workflow: str, private: str = "") -> AbstractContextManager[object]:
    """For logging how a run ended. `private` is an argument of the log call that may quote an input or an answer."""
    if not (found := libraries()):
        return _NOTHING
    headers: Headers = {}
    with suppress(OrchestratorError, *UNREADABLE):  # the log matters more than its trace
        headers = _texts(RunReader(engine.store, run_id).get(fields.HEADERS) or {})
    return _all_of([library.bad_end(headers, {RUN_ID: run_id, WORKFLOW: workflow}, private) for library in found])


def step(stored: Mapping[str, Json], about: Step) -> AbstractContextManager[object]:
    """The span of one attempt."""
    headers = _texts(stored)
    return _all_of([library.step(headers, about) for library in libraries()])


def _texts(stored: Mapping[str, Json]) -> Headers:
    return {name: value for name, value in stored.items() if isinstance(value, str)}


@contextmanager
def _all_of(contexts: list[AbstractContextManager[None]]) -> Iterator[None]:
    with ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context)
        yield
