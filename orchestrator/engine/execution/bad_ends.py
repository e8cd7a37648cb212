"""What follows the end of a run that did not complete, or of a race, in whichever process has ended it."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from celery import states
from celery.backends.redis import RedisBackend
from celery.exceptions import TaskRevokedError

from orchestrator.celery_internals import keeps_results
from orchestrator.engine.execution import tracing
from orchestrator.engine.records import UNREADABLE, run_masker
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state.result import error_of
from orchestrator.errors import OrchestratorError, StoreUnavailable
from orchestrator.masking import Masker
from orchestrator.store import pipeline
from orchestrator.store.backend import WorkflowBackend
from orchestrator.store.format.records import Header
from orchestrator.store.transitions import chunks

logger = logging.getLogger(__name__)

_EXPIRED = "its start expired before a worker took it"  # as lua/lib/events.lua has it


def masker_before_end(engine: Engine, run_id: str) -> Masker | None:
    """The long search for credentials comes before the end, so that the log follows it closely and little is read."""
    with suppress(OrchestratorError, *UNREADABLE):
        return run_masker(engine, run_id)
    return None


def log_bad_end(engine: Engine, run_id: str, header: Header, earlier: Masker | None) -> None:
    """It is an error, unless somebody asked for it, who needs no alarm."""
    was_asked_for = header.failure_kind == "cancelled" and not header.reason.endswith(_EXPIRED)
    reason = "its record has the reason"
    with suppress(OrchestratorError, *UNREADABLE):
        if earlier:  # the last commit has added only to the run's own lane
            reason = earlier.text(run_masker(engine, run_id, branches=0).text(header.reason))
    name, reason = (text if text.isprintable() else ascii(text) for text in (header.name, reason))
    level = logging.INFO if was_asked_for else logging.ERROR
    with tracing.bad_end(engine, run_id, header.name, private="" if header.failure_kind == "timeout" else reason):
        logger.log(level, "Run %s of %s ended %s: %s", run_id, name, header.status.value, reason)


def fail_results(engine: Engine, run_id: str, header: Header, task_ids: list[str]) -> None:
    """Give the run's failure to those of some Celery results that have none, or their handles would wait for ever."""
    error = error_of(run_id, header)
    _settle(engine, task_ids, error.__cause__ or error, states.FAILURE)


def revoke_results(engine: Engine, task_ids: list[str]) -> None:
    """The same for the losers of a race. As after Celery's own revoke, a task that finishes anyway stores its own."""
    _settle(engine, task_ids, TaskRevokedError("it lost a race"), states.REVOKED)


def _settle(engine: Engine, task_ids: list[str], error: BaseException, state: str) -> None:
    """An outage of the engine's own Redis is waited out. No run waits for another backend, or fails because of it."""

    def store(backend: Any) -> None:
        for task_id in _unsettled(backend, task_ids):
            backend.store_result(task_id, error, state)

    try:
        if isinstance(backend := engine.app.backend, WorkflowBackend):
            pipeline.patiently(engine.connection, store, backend)
        elif keeps_results(backend):
            store(backend)
    except StoreUnavailable:
        raise
    except Exception as raised:
        logger.warning("Could not mark the results of tasks that will not run as %s: %r", state, raised)


def _unsettled(backend: Any, task_ids: list[str]) -> Iterator[str]:
    for chunk in chunks(task_ids):
        if isinstance(backend, RedisBackend):
            stored = backend.mget(list(map(backend.get_key_for_task, chunk)))
            found = [backend.decode(one)["status"] if one else states.PENDING for one in stored]
        else:
            found = list(map(backend.get_state, chunk))
        yield from (task_id for task_id, state in zip(chunk, found, strict=True) if state not in states.READY_STATES)
