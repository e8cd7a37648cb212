"""Recording a run."""

import inspect
from collections.abc import Mapping
from typing import Any

from orchestrator import dialects
from orchestrator.engine.client import arguments
from orchestrator.engine.client.start_options import StartOptions
from orchestrator.engine.execution.driver import size_routes
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import new_run
from orchestrator.errors import Refused, WrongArguments
from orchestrator.plan import Fault, Launch, Source
from orchestrator.plan.source import decode_source
from orchestrator.store import listing
from orchestrator.store.format import fields
from orchestrator.store.format.ids import NEVER, ROOT, after
from orchestrator.store.reader import RunReader
from orchestrator.store.requests import Send
from orchestrator.values import NOTHING, NotJson


def launch_of(args: Any, kwargs: Any) -> Launch:
    """What a call of `start_workflow` asks for."""
    if not (isinstance(args, list | tuple | None) and isinstance(kwargs, Mapping | None)):
        raise WrongArguments("start_workflow's args should be a tuple, as in (name, input), and its kwargs a dict")
    try:
        _SIGNATURE.bind(*args or (), **kwargs or {})
    except TypeError as error:
        raise WrongArguments(f"start_workflow() {error}") from None
    return _launch(*args or (), **kwargs or {})


def _launch(workflow: Any, input: Any = NOTHING, *, version: Any = None, correlation_id: Any = None) -> Launch:
    source: str | Source
    if isinstance(workflow, str):
        source, values = arguments.text(workflow, "the name"), None
    else:
        source, values = dialects.source_of(workflow, has_input=input is not NOTHING)
    return Launch(
        workflow=source,
        arguments=values,
        version=arguments.optional_text(str(version) if isinstance(version, float) else version, "version"),
        input=input if input is NOTHING else arguments.value(input, "the input"),
        correlation_id=arguments.optional_text(correlation_id, "correlation_id"),
    )


_SIGNATURE = inspect.signature(_launch)


class Start:
    """A run that has been checked, and lacks only the headers that Celery's signals may still add."""

    def __init__(self, engine: Engine, run_id: Any, launch: Launch, options: StartOptions, route: str) -> None:
        self._engine, self._options, self._route = engine, options, route
        self.run_id = arguments.new_run_id(run_id)
        self._generation = engine.catalog.generation()
        self.plan = engine.plans.find(launch.workflow, launch.version, self._generation).plan
        self._launch, self.is_recorded = self.plan.begin(launch), False
        self.is_due = False  # its first message, which a run that waits for a timer or in a backlog does not have
        self.others: list[Send] = []  # that recording it has made due

    def record(self, headers: Mapping[str, Any]) -> None:
        """Record the run, unless its id has this same run already."""
        engine, options, now = self._engine, self._options, self._engine.connection.now()
        origin = new_run.Origin(
            self._generation, arguments.value(headers, "a header"), options.priority, options.polling
        )
        wake = after(now, options.delay) if options.delay > 0 else NEVER
        try:
            new, writes = new_run.prepare(engine, self.run_id, self._launch, origin, self._route, wake)
        except (NotJson, Fault) as error:
            raise Refused(str(error)) from None
        if options.expires_in is not None:
            new.expires = after(now, options.expires_in)
        if key := options.key:
            new.key, new.shares_ended_key = listing.start_key_name(self.plan.name, key.text), key.while_live
            new.names.append(new.key)
        reply = engine.store.create(new, writes)
        existing = reply.result
        if existing and existing != new.fingerprint:
            raise Refused(f"the run {self.run_id!r} exists already, with another workflow or input")
        if existing:
            self._refuse_other_definition()
        self.is_recorded, self.is_due = True, bool(reply.sends or (existing and not wake))
        self.others = size_routes(engine, reply.sends)

    def _refuse_other_definition(self) -> None:
        """A start that names no version repeats the first, whichever version was the highest then."""
        reader, launch = RunReader(self._engine.store, self.run_id), self._launch
        header = reader.get(fields.HEADER, ROOT)
        if header is None or (isinstance(launch.workflow, str) and launch.version is None):
            return
        if header.version != self.plan.version:
            raise Refused(f"the run {self.run_id!r} exists already, with version {header.version} of its workflow")
        stored = self._engine.plans.source(header.plan, reader)
        is_inline = isinstance(launch.workflow, Source) and stored
        if is_inline and decode_source(stored or b"").document != decode_source(launch.workflow.encode()).document:
            raise Refused(f"the run {self.run_id!r} exists already, with another definition of its workflow")
