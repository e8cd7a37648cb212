"""The four Celery tasks that the engine adds to an app."""

import logging
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from celery import states

from orchestrator import celery_internals
from orchestrator.engine.client import arguments, start_options
from orchestrator.engine.client.result import RunResult
from orchestrator.engine.client.start import Start, launch_of
from orchestrator.engine.execution import tracing
from orchestrator.engine.execution.driver import dispatch
from orchestrator.engine.execution.traced_driver import TracedDriver
from orchestrator.engine.execution.worker_driver import WorkerDriver
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import JOIN_TASK, PROBE_TASK, START_TASK, STEP_TASK, options_of
from orchestrator.engine.worker import prefork
from orchestrator.errors import OrchestratorError, Refused
from orchestrator.plan import Launch
from orchestrator.settings import settings
from orchestrator.store.format.ids import MAIN_LANE, LaneId, Millis, Position, split_id

logger = logging.getLogger(__name__)

# A team's defaults and annotations are meant for its own tasks, and must not slow, stop or repeat the engine's.
_OWN_SETTINGS = {
    "ignore_result": True,
    "store_errors_even_if_ignored": False,
    "track_started": False,
    "trail": False,
    "typing": False,
    "rate_limit": 0,
    "time_limit": None,
    "soft_time_limit": None,
    "expires": None,
    "autoretry_for": (),
    "retry_on_worker_lost": False,
    "Request": celery_internals.StepRequest,
    "resultrepr_maxsize": celery_internals.LONGEST_REPR,
}


class _Own(celery_internals.WrappedTask):
    @classmethod
    def annotate(cls) -> None:
        super().annotate()
        for name, value in _OWN_SETTINGS.items():
            setattr(cls, name, value)

    @property
    def backend(self) -> Any:
        """Under `install(app, store=URL)` it is not the app's."""
        engine: Engine = self.app.orchestrator
        return engine.backend if engine.store_url else self.app.backend

    def has_left_its_run(self, message_id: str) -> bool:
        """Whether a message on this worker has gone on to a step of another run than the one that it was sent for."""
        engine, own = self.app.orchestrator, split_id(message_id)[0]
        claims = engine.workers.claims(engine.claims.worker_id)
        return any(claim.message == message_id and run != own for claim, (run, _) in claims.items())

    def handle_message(self, handle: Callable[..., Any], *message: Any) -> Any:
        with tracing.untraced():
            return handle(*message)


class _Link(_Own):
    """A link of a chain, or a member or the body of a chord."""

    def apply_async(self, args: Any = None, kwargs: Any = None, **options: Any) -> None:
        with tracing.publishing(self.name, options["task_id"]):
            celery_internals.publish_signature(self, tuple(args), options)

    def handle_message(self, handle: Callable[..., Any], *message: Any) -> Any:
        """Whoever sent it may have been at work for another run, so a team's handlers must not see what they added."""
        *call, request = message
        return super().handle_message(handle, *call, celery_internals.without_custom_headers(request))


class _Start(_Own):
    """Records the run in the caller, so that a bad request raises there and a lost message loses nothing."""

    def apply_async(self, args: Any = None, kwargs: Any = None, task_id: Any = None, **given: Any) -> RunResult:
        engine: Engine = self.app.orchestrator
        if self.app.conf.task_always_eager:
            raise Refused("workflows do not run with task_always_eager; test them with orchestrator.testing")
        options, launch = start_options.read(given), launch_of(args, kwargs)
        route = engine.router.configured(START_TASK, **options.routing) if options.routing else engine.router.route()
        start = Start(engine, uuid4() if task_id is None else task_id, launch, options, route)

        def record(headers: dict[str, Any]) -> bool:
            start.record(tracing.for_every_step(headers))
            return start.is_due and options.polling is None

        # The message has no input, and goes through Celery's own sending, where signals and apps add their headers.
        shown = {"argsrepr": repr((start.plan.name, start.run_id)), "kwargsrepr": "{}"}
        sent = shown | options.for_message | celery_internals.route_options(options_of(route))
        try:
            with tracing.publishing(self.name, start.run_id), celery_internals.intercepted(self.app, sent, record):
                super().apply_async((start.plan.name,), {"is_recorded": True}, start.run_id, **sent)
        except Exception as error:
            if isinstance(error, TypeError | AttributeError | ValueError) and not start.is_recorded:
                raise Refused(f"Celery cannot use one of the options {', '.join(given)}: {error}") from error
            if not start.is_recorded:
                raise
            logger.warning("Run %s is recorded, and the sweep will send its first message: %s", start.run_id, error)
        dispatch(engine, start.others)
        return self.AsyncResult(start.run_id)

    def AsyncResult(self, task_id: str, **_: Any) -> RunResult:
        return RunResult(arguments.run_id(task_id), backend=self.app.orchestrator.backend, app=self.app)


def step(self: Any, run: str, target: LaneId | Position) -> celery_internals.Unsuccessful | None:
    """Claim the lane that is ready at a target, and run it. This is the JOIN task too."""
    engine: Engine = self.app.orchestrator
    with engine.claims.new(self.request.id) as claim, prefork.following_main_process(self.app, engine.claims.file):
        driver = (TracedDriver if tracing.libraries() else WorkerDriver)(engine, run, self.request, claim)
        driver.run(target)
    return celery_internals.Unsuccessful([*driver.unsuccessful.values()]) if driver.unsuccessful else None


def probe(self: Any, route: str, sent: Millis) -> None:
    """Send again the steps of a route that were sent before this message, and that nobody has claimed."""
    engine: Engine = self.app.orchestrator
    has_more = True
    while has_more:
        reply = engine.store.resend(route, sent, int(settings().resend_seconds * 1000))
        dispatch(engine, reply.sends)
        has_more = reply.has_more


def start_workflow(self: Any, *args: Any, is_recorded: bool = False, **kwargs: Any) -> Any:
    """Start a workflow, given by name or as a definition, with an input."""
    request = self.request
    if request.called_directly:
        return self.apply_async(args, kwargs)
    if not is_recorded:  # sent by name, from a process without our code
        try:
            if not _record_message(self.app.orchestrator, request, launch_of(args, kwargs)):
                return None
        except OrchestratorError as error:
            if not self.app.orchestrator.store.inspect(request.id, MAIN_LANE):
                self.backend.store_result(request.id, error, states.FAILURE)
            raise
    return step(self, request.id, MAIN_LANE)


def _record_message(engine: Engine, request: Any, launch: Launch) -> bool:
    """Returns False if the run is to wait its turn in a backlog."""
    canvas = {"link": request.callbacks, "chain": request.chain, "chord": request.chord, "link_error": request.errbacks}
    limits = {"time_limit": request.time_limit, "soft_time_limit": request.soft_time_limit}
    start_options.refuse_unsupported(canvas | limits)
    options = start_options.StartOptions(priority=(request.delivery_info or {}).get("priority") or None)
    start = Start(engine, request.id, launch, options, engine.router.route())
    start.record(tracing.for_every_step(celery_internals.custom_headers(vars(request))))
    dispatch(engine, start.others)
    return start.is_due


def add_to(app: Any) -> None:
    """Register the tasks with an app."""
    ours = {"bind": True, "shared": False, **_OWN_SETTINGS}
    app.task(step, name=STEP_TASK, base=_Link, **ours)
    app.task(step, name=JOIN_TASK, base=_Link, **ours)
    app.task(probe, name=PROBE_TASK, base=_Link, send_events=False, **ours)
    # The app's own task class brings Django's `delay_on_commit`, and whatever a team adds to `apply_async`.
    app.task(start_workflow, name=START_TASK, base=type("StartWorkflow", (app.Task, _Start), {}), **ours)
