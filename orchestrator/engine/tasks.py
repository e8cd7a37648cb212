"""The four Celery tasks that the engine adds to an app."""

import logging
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from celery import Task, states
from celery.utils.time import maybe_make_aware

from orchestrator.celery_internals import ROUTING_OPTIONS, publish_signature
from orchestrator.engine import starting
from orchestrator.engine.core import Engine
from orchestrator.engine.driver import dispatch
from orchestrator.engine.routing import JOIN_TASK, PROBE_TASK, START_TASK, STEP_TASK, options_of
from orchestrator.engine.visit import Visit
from orchestrator.errors import OrchestratorError, Refused
from orchestrator.settings import settings
from orchestrator.store import fields

logger = logging.getLogger(__name__)

_CANVAS_OPTIONS = ("link", "link_error", "chain", "chord")


class StepFailed(Exception):
    """Shows a step as failed in Flower. The error itself is in the run's record, since it may hold users' data."""


def _visit(engine: Engine, request: Any, run: str, at: str) -> None:
    with engine.holders.visit(request.id) as holder:
        visit = Visit(engine, run, request, holder)
        visit.drive(at)
    if visit.failed_step:
        raise StepFailed(f"{visit.failed_step!r} failed; see `orchestrator show {run}`")


class _Link(Task):
    """A link of a chain, or a member or the body of a chord."""

    def apply_async(self, args: Any = None, kwargs: Any = None, **options: Any) -> None:
        publish_signature(self, tuple(args), options)


class _Start:
    """Records the run in the caller, so that a bad request raises there and a lost message loses nothing."""

    app: Any

    def apply_async(
        self, args: Any = None, kwargs: Any = None, task_id: str | None = None, **options: Any
    ) -> starting.RunResult:
        engine: Engine = self.app.orchestrator
        if any(options.get(option) for option in _CANVAS_OPTIONS):
            raise Refused("start_workflow cannot be linked or chained; put what follows in the workflow itself")
        if self.app.conf.task_always_eager:
            raise Refused("workflows do not run with task_always_eager; test them with orchestrator.testing")
        launch, run_id = starting.launch_of(*args or (), **kwargs or {}), str(task_id or uuid4())
        routing = {option: options[option] for option in ROUTING_OPTIONS if options.get(option) is not None}
        route = engine.router.configured(START_TASK, **routing) if routing else engine.router.route()
        eta = options.get("eta")
        delay = (maybe_make_aware(eta) - datetime.now(UTC)).total_seconds() if eta else options.get("countdown") or 0
        name = starting.record(engine, run_id, launch, route, delay)
        if delay <= 0:
            try:
                sent = {"task_id": run_id, "argsrepr": repr((name, run_id)), "kwargs": {"is_recorded": True}}
                publish_signature(self, (name,), sent | options_of(route))
            except Exception as error:
                logger.warning("Run %s is recorded, and the sweep will send its first message: %s", run_id, error)
        return starting.RunResult(run_id, backend=engine.backend, app=self.app)

    def AsyncResult(self, task_id: str, **_: Any) -> starting.RunResult:
        return starting.RunResult(task_id, app=self.app)


def add_to(app: Any, engine: Engine) -> Any:
    """Register the tasks, and return `start_workflow`."""
    ours = {"bind": True, "shared": False, "ignore_result": True, "trail": False, "throws": (StepFailed,)}
    # A team's default rate limit or retry settings must not slow or repeat the engine's own messages.
    ours |= {"typing": False, "track_started": False, "store_errors_even_if_ignored": False, "rate_limit": 0}

    def step(self: Any, run: str, at: str) -> None:
        _visit(engine, self.request, run, at)

    def join(self: Any, run: str, at: str) -> None:
        _visit(engine, self.request, run, at)

    def probe(self: Any, route: str, sent: int) -> None:
        has_more = True
        while has_more:
            reply = engine.store.resend(route, sent, int(settings().resend_seconds * 1000))
            dispatch(engine, reply.sends)
            has_more = reply.more

    def start_workflow(self: Any, *args: Any, is_recorded: bool = False, **kwargs: Any) -> Any:
        """Start a workflow, given by name or as a definition, with an input."""
        request = self.request
        if request.called_directly:
            return self.apply_async(args, kwargs)
        if not is_recorded:  # sent by name, from a process without our code
            try:
                starting.record(engine, request.id, starting.launch_of(*args, **kwargs))
            except (OrchestratorError, TypeError) as error:
                if not engine.store.inspect(request.id, fields.MAIN_LANE):
                    self.backend.store_result(request.id, error, states.FAILURE)
                raise
        return _visit(engine, request, request.id, fields.MAIN_LANE)

    app.task(step, name=STEP_TASK, base=_Link, **ours)
    app.task(join, name=JOIN_TASK, base=_Link, **ours)
    app.task(probe, name=PROBE_TASK, base=Task, send_events=False, **ours)
    # The app's own task class brings Django's `delay_on_commit`.
    return app.task(start_workflow, name=START_TASK, base=type("StartWorkflow", (_Start, app.Task), {}), **ours)
