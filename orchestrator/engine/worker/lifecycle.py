"""Joins the engine to a Celery worker's life: its start, its end, and the commands that it hears."""

import json
import logging
import os
import secrets
from functools import cache
from typing import Any, NamedTuple

from celery import bootsteps, current_app, signals

from orchestrator import celery_internals, dialects
from orchestrator.engine.client import control
from orchestrator.engine.execution.driver import dispatch
from orchestrator.engine.runtime.claims import LocalClaims
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import JOIN_TASK, START_TASK, STEP_TASK, bindings_of, is_workers_own
from orchestrator.engine.runtime.shared_file import SharedFile
from orchestrator.engine.worker import logs, prefork
from orchestrator.engine.worker.heartbeat import Heartbeat
from orchestrator.engine.worker.lookout import Lookout
from orchestrator.engine.worker.sweep import Sweep
from orchestrator.errors import StoreUnavailable
from orchestrator.store.connection import Denied
from orchestrator.store.format.ids import MAIN_LANE
from orchestrator.store.workers import Profile

logger = logging.getLogger(__name__)

_WORKER = "_ORCHESTRATOR_WORKER"  # how a spawned child learns whose it is
_NO_LIMIT_SECONDS = 10 * 365 * 24 * 3600


class _Background(NamedTuple):
    heartbeat: Heartbeat
    sweep: Sweep
    lookout: Lookout


_running: dict[Any, _Background] = {}


def _engine_of(app: Any) -> Engine | None:
    engine: Engine | None = getattr(app, "orchestrator", None)
    return engine


@cache
def connect_signals() -> None:
    """Have Celery call this module, once in a process."""
    signals.worker_init.connect(_on_init)
    signals.celeryd_after_setup.connect(_after_setup)
    signals.worker_process_init.connect(_on_child_init)
    signals.worker_ready.connect(_on_ready)
    signals.worker_shutting_down.connect(_on_shutting_down)
    signals.worker_shutdown.connect(_on_shutdown)
    signals.task_revoked.connect(_on_discarded)
    celery_internals.on_revoke(_on_revoke)
    celery_internals.on_new_limits(_on_new_limits)


def _on_init(sender: Any, **_: Any) -> None:
    engine = _engine_of(sender.app)
    if engine is None:
        return
    # Celery logs an exception from a signal and goes on, which would leave a worker that is "ready" with no engine.
    try:
        _check_store(engine)
        _prepare(engine, sender)
    except StoreUnavailable as error:
        raise SystemExit(f"orchestrator: {error}") from None
    except Exception as error:
        logger.exception("The workflow engine could not start")
        raise SystemExit(f"orchestrator: {error!r}") from None


def _check_store(engine: Engine) -> None:
    try:
        engine.catalog.generation()
    except StoreUnavailable as error:
        if error.__cause__ is None or isinstance(error, Denied):  # not an outage, so waiting would not mend it
            raise


def _prepare(engine: Engine, worker: Any) -> None:
    app, file = engine.app, SharedFile.create()
    worker_id = f"{''.join(worker.hostname.split())}/{secrets.token_hex(4)}"
    os.environ[_WORKER] = json.dumps([worker_id, os.getpid(), file.path])
    _become_worker(engine, LocalClaims(worker_id, os.getpid(), file))
    intake = celery_internals.Intake(worker)

    def profile() -> Profile:
        queues = app.amqp.queues.consume_from
        tasks = sorted(name for name in list(app.tasks) if not is_workers_own(name))
        slots = getattr(worker, "max_concurrency", 0) or worker.concurrency
        bindings = sorted(bindings_of(list(queues.values())))
        condition = engine.claims.is_stopping, intake.is_cut_off(), intake.is_starved(slots)
        reserve = celery_internals.reserve_of(worker, app.tasks[STEP_TASK], slots)
        return Profile(worker.hostname, sorted(queues), slots, tasks, bindings, *condition, reserve)

    _running[worker] = _Background(Heartbeat(engine, profile), Sweep(engine), Lookout(engine))
    app.steps["worker"].add(_Tidying)
    _mend_kombu()
    dialects.import_all()  # before the pool forks, so that no child spends its first step on it
    # Otherwise a Redis that is full or read-only for a moment ends the worker, with results that it has yet to record.
    app.conf.broker_channel_error_retry = True
    if worker.time_limit or worker.soft_time_limit:
        # The worker's limits are meant for the task inside a step, and are applied to it there.
        app.conf.task_time_limit, app.conf.task_soft_time_limit = worker.time_limit, worker.soft_time_limit
        for name in (START_TASK, STEP_TASK, JOIN_TASK):
            app.tasks[name].time_limit = app.tasks[name].soft_time_limit = _NO_LIMIT_SECONDS


class _Tidying(bootsteps.StartStopStep):
    """Starts once the pool has forked, and before the consumer connects, for which Celery has no signal."""

    requires = ("celery.worker.components:Pool",)

    def start(self, parent: Any) -> None:
        _running[parent].sweep.start_tidying()


def _after_setup(instance: Any, **_: Any) -> None:
    if instance in _running:
        celery_internals.pace_reconnects(instance.consumer)
        _running[instance].lookout.report()  # logging works from here on


def _on_child_init(**_: Any) -> None:
    engine = _engine_of(current_app)
    if engine and not hasattr(engine, "claims"):  # it was spawned rather than forked
        worker_id, main_process, path = json.loads(os.environ[_WORKER])
        _become_worker(engine, LocalClaims(worker_id, main_process, SharedFile(path)))


def _become_worker(engine: Engine, claims: LocalClaims) -> None:
    engine.claims = claims
    engine.connection.is_patient = True
    logs.label_logs()


_mend_kombu = cache(celery_internals.survive_reconnects)


def _on_ready(sender: Any, **_: Any) -> None:
    for part in _running.get(sender.controller, ()):
        part.start()


def _on_shutting_down(sender: str, sig: str, how: str, **_: Any) -> None:
    for worker in _running:
        if worker.hostname == sender:
            claims = worker.app.orchestrator.claims
            claims.is_stopping = True
            if (sig, how) == ("SIGTERM", "Warm"):
                prefork.announce_drain(claims.file)


def _on_shutdown(sender: Any, **_: Any) -> None:
    if sender in _running:
        sender.app.orchestrator.claims.is_stopping = True
        for part in reversed(_running.pop(sender)):
            part.stop()


def _on_new_limits(app: Any, name: str) -> None:
    if engine := _engine_of(app):
        prefork.share_limits(engine.claims.file, app.tasks[name])
        before, has_more = engine.connection.now(), True
        while has_more:
            reply = engine.store.requeue(name, before)
            dispatch(engine, reply.sends)
            has_more = reply.has_more


def _on_revoke(app: Any, task_ids: list[str]) -> None:
    if engine := _engine_of(app):
        for task_id in task_ids:
            try:
                control.revoke(engine, str(task_id))
            except Exception:
                logger.exception("Could not cancel the workflow step %s", task_id)


def _on_discarded(sender: Any, request: Any, terminated: bool = False, **_: Any) -> None:
    """A message that has expired, or was revoked before this worker started, is only seen as it is discarded."""
    if sender.name in (START_TASK, STEP_TASK, JOIN_TASK) and not terminated:
        _on_revoke(sender.app, [request.id])
    if sender.name == START_TASK and not sender.app.orchestrator.store.inspect(request.id, MAIN_LANE):
        sender.backend.mark_as_revoked(request.id, "it was revoked or had expired before a worker took it")
