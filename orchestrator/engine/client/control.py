"""What operators do to runs from outside: cancel, retry, pause, resume, delete, and Celery's revoke."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import Literal

from orchestrator.engine.client import repairs
from orchestrator.engine.execution.driver import dispatch
from orchestrator.engine.records.stored import StoredRun, no_such_run, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import with_priority
from orchestrator.errors import NotFound, Refused
from orchestrator.record import RunStatus
from orchestrator.store import migration
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import MAIN_LANE, EntryKey
from orchestrator.store.format.records import Repair
from orchestrator.store.format.states import Event
from orchestrator.store.reader import MissingState, RunReader
from orchestrator.store.transitions import Repairs
from orchestrator.values import Json

_FindRepairs = Callable[[], Mapping[EntryKey, Repair]]

_NONE: Mapping[str, Json] = MappingProxyType({})
_REVOKED = "revoked through Celery"


class WrongState(Refused):
    """The request is sound, and does not fit its run as that stands."""


class AlreadyHandled(WrongState):
    """A retry that needs `force`."""


def cancel(engine: Engine, run_id: str, reason: str) -> bool:
    """Returns whether the run was under way."""
    run = open_run(engine, run_id)
    seen = run.reader.require_encoded(fields.HEADER, run.position)
    if not run.is_live:
        return False
    # If a child run ends in between, its parent's next step must be spared. The root has no such neighbour.
    expected = {fields.HEADER.name(run.position): seen} if run.position else {}
    event = Event(kind="cancel", position=run.position, reason=reason)
    sends = engine.store.interrupt(run.reader.root, run.header.lane, event, expected).sends
    dispatch(engine, sends)
    return bool(sends)


def retry(
    engine: Engine,
    run_id: str,
    force: bool = False,
    *,
    skip: Iterable[str] = (),
    outputs: Mapping[str, Json] = _NONE,
    inputs: Mapping[str, Json] = _NONE,
    is_dry_run: bool = False,
) -> None:
    """Put a run that did not complete under way again; interpreter/manual_retry.py takes it from there."""
    asked, run = repairs.asked_for(skip, outputs, inputs), open_run(engine, run_id)
    if run.position:
        raise Refused(f"{run_id} is a child run; retry {run.reader.root}, which goes on inside its children")
    retry_with(run, partial(repairs.resolve, run, asked, force) if asked else None, force, is_dry_run=is_dry_run)


def retry_with(run: StoredRun, find_repairs: _FindRepairs | None, force: bool, *, is_dry_run: bool = False) -> None:
    """Retry a root run."""
    engine, run_id, root = run.engine, run.id, run.reader.root
    if not run.lane or run.lane.state != "failed":
        hint = "; resume it" if run.header.status is RunStatus.PAUSED else ""
        raise WrongState(f"run {run_id} is {run.header.status}; only one that has ended otherwise can be retried{hint}")
    migration.mark_handled_failure(engine.connection, root)
    cursor = run.reader.get(fields.CURSOR, MAIN_LANE)
    route = with_priority(engine.router.route(), cursor.pc.run.priority if cursor else None)
    # A retry of undos goes no further, so it needs no force. Its repairs tie it to the end at which they had failed.
    is_of_undos = bool(cursor and cursor.runs_undos)
    resolved = _resolved(run, run.lane.turn, find_repairs or dict) if find_repairs or is_of_undos else None
    force |= is_of_undos
    if is_dry_run:
        return refuse_if_handled(run_id, None if force else run.reader.get(fields.HANDLED))
    reply = engine.store.retry(root, route, run.header.name, force, resolved)
    refuse_if_handled(run_id, reply.result)
    if not reply.result:
        raise overtaken(run_id)
    return dispatch(engine, reply.sends)


def refuse_if_handled(run_id: str, handler: object, verb: str = "retry") -> None:
    if handler == fields.BY_UNDO:
        raise AlreadyHandled(
            f"run {run_id} has undone steps, which a {verb} would not repeat; start it anew, or force the {verb}"
        )
    if isinstance(handler, str):
        raise AlreadyHandled(
            f"the failure workflow {handler!r} has started for run {run_id}, and may have undone "
            f"steps that a {verb} would not repeat; to {verb} all the same, force it, and if the run then fails again, "
            "that workflow starts again"
        )


def _resolved(run: StoredRun, turn: int, find_repairs: _FindRepairs) -> Repairs:
    run.engine.store.finish_cancelling(run.id)  # so that every step that is named is where a retry finds it
    try:
        return Repairs(turn, find_repairs())
    except (NotFound, Refused, MissingState):
        main = run.reader.get(fields.LANE, MAIN_LANE)
        if main is None or main.turn != turn:
            raise overtaken(run.id) from None
        raise


def overtaken(run_id: str) -> WrongState:
    return WrongState(f"run {run_id} has just been retried, restarted or deleted by somebody else")


def pause(engine: Engine, run_id: str) -> bool:
    """Let nothing new start in a run. Returns whether it was running."""
    return _switch(engine, _root_id(engine, run_id, "pause"), "PAUSED")


def resume(engine: Engine, run_id: str) -> bool:
    """Returns whether the run was paused."""
    return _switch(engine, _root_id(engine, run_id, "resume"), "RUNNING")


def _switch(engine: Engine, root: str, status: Literal["PAUSED", "RUNNING"]) -> bool:
    reply = engine.store.switch(root, status)
    dispatch(engine, reply.sends)
    if not (reply.result or engine.store.inspect(root, MAIN_LANE)):
        raise no_such_run(engine, root)
    return bool(reply.result)


def delete(engine: Engine, run_id: str) -> bool:
    """Erase a run that has ended. Returns False if it had been already."""
    found = engine.store.delete(_root_id(engine, run_id, "delete"))
    if found == "live":
        raise Refused(f"run {run_id} is under way; cancel it before deleting it")
    if found == "nothing":
        raise no_such_run(engine, run_id)
    return found == "ended"


def _root_id(engine: Engine, run_id: str, verb: str) -> str:
    root, position = ids.split_id(run_id)
    if position:
        open_run(engine, run_id)
        raise Refused(f"{run_id} is a child run; {verb} {root}, and its children go with it")
    return run_id


def revoke(engine: Engine, task_id: str) -> None:
    """Cancel what a Celery task id stands for: a run, a step, or a message that is queued or running here."""
    (root, position), is_message = ids.split_id(task_id), ids.is_message(task_id)
    if not is_message:
        with suppress(NotFound):
            cancel(engine, task_id, _REVOKED)
            return
    if not position:
        return
    reader, lane_id = RunReader(engine.store, root), ids.lane_of(position)
    if is_message:  # a member of a wide fork has most likely moved on from the branch that it names
        claims = engine.workers.claims(engine.claims.worker_id)
        taken = (lane for claim, (run, lane) in claims.items() if claim.message == task_id and run == root)
        lane_id = next(taken, lane_id)
    seen = reader.encoded(fields.LANE, lane_id)
    if not seen or (lane := reader.decode(fields.LANE, seen)).is_over:
        return
    if is_message:
        is_meant = lane.claim.endswith(task_id) or (lane.state in ("ready", "throttled") and lane.target == position)
    else:
        is_meant = ids.step_id(root, ids.Position(lane.target)) == task_id or (
            lane.target == lane_id and not lane.count
        )
    if is_meant:
        event = Event(kind="cancel", position=lane_id, reason=_REVOKED)
        dispatch(engine, engine.store.interrupt(root, lane_id, event, {fields.LANE.name(lane_id): seen}).sends)
