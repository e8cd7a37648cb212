"""Joins the engine to a Celery worker's life: its start, its end, and the revokes that it hears."""

import logging
import os
import secrets
from functools import cache
from typing import Any

from celery import current_app, signals

from orchestrator import celery_internals, dialects
from orchestrator.engine import logs, operations
from orchestrator.engine.core import Engine
from orchestrator.engine.holders import Holders
from orchestrator.engine.routing import JOIN_TASK, START_TASK, STEP_TASK, is_workers_own
from orchestrator.engine.sweep import Sweep
from orchestrator.errors import StoreUnavailable
from orchestrator.store.roster import Profile

logger = logging.getLogger(__name__)

_WORKER_ID = "_ORCHESTRATOR_WORKER_ID"
_NO_LIMIT_SECONDS = 10 * 365 * 24 * 3600

_sweeps: dict[Any, Sweep] = {}


def _engine_of(app: Any) -> Engine | None:
    engine: Engine | None = getattr(app, "orchestrator", None)
    return engine


@cache
def connect_signals() -> None:
    signals.worker_init.connect(_on_init)
    signals.worker_process_init.connect(_on_child_init)
    signals.worker_ready.connect(_on_ready)
    signals.worker_shutdown.connect(_on_shutdown)
    signals.task_revoked.connect(_on_discarded)
    celery_internals.on_revoke(_on_revoke)


def _on_init(sender: Any, **_: Any) -> None:
    engine = _engine_of(sender.app)
    if engine is None:
        return
    try:
        engine.library.catalog.generation()
    except StoreUnavailable as error:
        if error.__cause__ is None:  # not an outage, so waiting would not mend it
            raise SystemExit(f"orchestrator: {error}") from None
    os.environ[_WORKER_ID] = f"{''.join(sender.hostname.split())}/{secrets.token_hex(4)}"
    _become_worker(engine)
    _mend_kombu()
    dialects.import_all()  # before the pool forks, so that no child spends its first step on it
    # Otherwise a Redis that is full or read-only for a moment ends the worker, with results that it has yet to record.
    sender.app.conf.broker_channel_error_retry = True
    if sender.time_limit or sender.soft_time_limit:
        # The worker's limits are meant for the task inside a step, and are applied to it there.
        conf = sender.app.conf
        conf.task_time_limit, conf.task_soft_time_limit = sender.time_limit, sender.soft_time_limit
        for name in (START_TASK, STEP_TASK, JOIN_TASK):
            task = sender.app.tasks[name]
            task.time_limit = task.soft_time_limit = _NO_LIMIT_SECONDS


def _on_child_init(**_: Any) -> None:
    engine = _engine_of(current_app)
    if engine and not hasattr(engine, "holders"):  # it was spawned rather than forked
        _become_worker(engine)


def _become_worker(engine: Engine) -> None:
    engine.holders = Holders(os.environ[_WORKER_ID])
    engine.connection.is_patient = True
    logs.label_logs()


_mend_kombu = cache(celery_internals.survive_reconnects)


def _on_ready(sender: Any, **_: Any) -> None:
    engine, worker = _engine_of(sender.app), sender.controller
    if engine is None or worker in _sweeps:
        return

    def profile() -> Profile:
        queues = sorted(engine.app.amqp.queues.consume_from)
        tasks = sorted(name for name in list(engine.app.tasks) if not is_workers_own(name))
        return Profile(worker.hostname, queues, getattr(worker, "max_concurrency", 0) or worker.concurrency, tasks)

    _sweeps[worker] = Sweep(engine, profile)
    _sweeps[worker].start()


def _on_shutdown(sender: Any, **_: Any) -> None:
    if sweep := _sweeps.pop(sender, None):
        sweep.stop()


def _on_revoke(app: Any, task_ids: list[str]) -> None:
    if engine := _engine_of(app):
        for task_id in task_ids:
            try:
                operations.revoke(engine, str(task_id))
            except Exception:
                logger.exception("Could not cancel the workflow step %s", task_id)


def _on_discarded(sender: Any, request: Any, terminated: bool = False, **_: Any) -> None:
    """A message that was revoked before this worker started, or by its stamps, is only seen as it is discarded."""
    if sender.name in (START_TASK, STEP_TASK, JOIN_TASK) and not terminated:
        _on_revoke(sender.app, [request.id])
