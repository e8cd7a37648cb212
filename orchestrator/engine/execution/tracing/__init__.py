"""A run as one trace, in each tracing library that the team's code has switched on.

A run's trace context is among its stored headers, and each step's span is made from that. So it does not matter which
message, thread or process brings a step, and the engine's own messages need no spans.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

from orchestrator.celery_internals import has_opentelemetry, has_sentry
from orchestrator.engine.execution.tracing.library import RUN_ID, WORKFLOW, Headers, Library, Step
from orchestrator.values import Json

__all__ = ["Step", "first_headers", "for_every_step", "in_run", "libraries", "publishing", "step", "untraced"]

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


def in_run(run_id: str, workflow: str, stored: Callable[[], Mapping[str, Json]]) -> AbstractContextManager[object]:
    """For logging about a run, outside any step. Its headers are read only if a library is in use."""
    if not (found := libraries()):
        return _NOTHING
    headers = _texts(stored())
    return _all_of([library.in_run(headers, {RUN_ID: run_id, WORKFLOW: workflow}) for library in found])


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
