"""What operators do to runs from outside: cancel, retry, and Celery's revoke."""

from contextlib import suppress

from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import decode_cursor
from orchestrator.engine.driver import dispatch
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.records.stored import open_run
from orchestrator.engine.routing import with_priority
from orchestrator.errors import NotFound, Refused
from orchestrator.plan import RunStatus
from orchestrator.store import fields, migration, records
from orchestrator.store.shapes import Event

_REVOKED = "revoked through Celery"


class AlreadyHandled(Refused):
    """A retry that needs `force`."""


def cancel(engine: Engine, run_id: str, reason: str) -> bool:
    run = open_run(engine, run_id)
    root, guard = run.ledger.root, fields.HEADER + run.position
    seen = run.ledger.read(guard)
    # The guard spares the parent's next step if a child run ends in between. The root has no such neighbour.
    if run.header.status is not RunStatus.RUNNING:
        return False
    event = Event(kind="cancel", place=run.position, reason=reason)
    sends = engine.store.interrupt(root, run.header.lane, event, *((guard, seen) if run.position else ("", None))).sends
    dispatch(engine, sends)
    return bool(sends)


def retry(engine: Engine, run_id: str, force: bool = False) -> None:
    run = open_run(engine, run_id)
    root = run.ledger.root
    if run.position:
        raise Refused(f"{run_id} is a child run; retry {root}, which goes on inside its children")
    migration.mark_handled_failure(engine.connection, root)
    stored = run.ledger.read(fields.CURSOR + fields.MAIN_LANE)
    route = with_priority(engine.router.route(), decode_cursor(stored).spot.run.priority if stored else None)
    while (reply := engine.store.retry(root, route, run.header.name, force)).reaping:
        pass
    if reply.payloads:
        raise AlreadyHandled(
            f"the failure workflow {reply.payloads[0].decode()!r} has started for run {run_id}, and may have undone "
            "steps that a retry would not repeat; to retry all the same, force it"
        )
    if not reply.is_done:
        raise Refused(f"run {run_id} is {run.header.status}; only one that has ended otherwise can be retried")
    dispatch(engine, reply.sends)


def revoke(engine: Engine, task_id: str) -> None:
    """Cancel what a Celery task id stands for: a run, a step, or a message that is queued or running here."""
    root, place = fields.split_id(task_id)
    is_message = task_id.count(fields.SEPARATOR) == 2
    if not is_message:
        with suppress(NotFound):
            cancel(engine, task_id, _REVOKED)
            return
    if not place:
        return
    ledger, lane_id = Ledger(engine.store, root), fields.lane_of(place)
    if is_message:  # a member of a wide fork has most likely moved on from the branch that it names
        held = [
            claim
            for holder, claim in engine.roster.claims(engine.holders.worker_id).items()
            if holder.endswith(task_id)
        ]
        lane_id = fields.split_id(held[0])[1] if held else lane_id
    seen = ledger.read(fields.LANE + lane_id)
    lane = records.decode_lane(seen) if seen else None
    if lane is None or lane.is_over:
        return
    if is_message:
        is_meant = lane.holder.endswith(task_id) or (lane.state in ("ready", "held") and lane.at == place)
    else:
        is_meant = fields.step_id(root, lane.at) == task_id or (lane.at == lane_id and not lane.count)
    if is_meant:
        event = Event(kind="cancel", place=lane_id, reason=_REVOKED)
        dispatch(engine, engine.store.interrupt(root, lane_id, event, fields.LANE + lane_id, seen).sends)
