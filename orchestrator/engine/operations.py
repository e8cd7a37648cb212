"""What operators do to runs from outside: list, cancel, retry, signal, and Celery's revoke."""

from contextlib import suppress
from itertools import islice

from orchestrator.engine.core import Engine
from orchestrator.engine.driver import dispatch
from orchestrator.engine.history import History, open_history
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.scope import RunScope
from orchestrator.errors import NotFound, Refused, did_you_mean
from orchestrator.plan import Call, RunStatus, Step, Wait
from orchestrator.store import fields, listing, records
from orchestrator.store.shapes import Event
from orchestrator.values import Json, NotJson, from_python, serialize

_REVOKED = "revoked through Celery"


def list_runs(
    engine: Engine, workflow: str | None, status: str | None, limit: int, offset: int
) -> list[dict[str, Json]]:
    if status and status.upper() not in RunStatus.__members__:
        raise Refused(f"{status!r} is not a status; use one of {', '.join(RunStatus)}")
    engine.library.catalog.generation()  # refuses a newer format
    summaries = []
    for run_id in islice(listing.run_ids(engine.connection, workflow, status and status.upper(), offset), limit):
        with suppress(NotFound):  # it has just expired
            summaries.append(History(engine, Ledger(engine.store, run_id), "").summary())
    return summaries


def cancel(engine: Engine, run_id: str, reason: str) -> bool:
    history = open_history(engine, run_id)
    root, guard = history.ledger.root, fields.HEADER + history.place
    seen = history.ledger.read(guard)
    # The guard spares the parent's next step if a child run ends in between. The root has no such neighbour.
    if history.header.status is not RunStatus.RUNNING:
        return False
    event = Event(kind="cancel", place=history.place, reason=reason)
    sends = engine.store.interrupt(
        root, history.header.lane, event, *((guard, seen) if history.place else ("", None))
    ).sends
    dispatch(engine, sends)
    return bool(sends)


def retry(engine: Engine, run_id: str) -> None:
    history = open_history(engine, run_id)
    root = history.ledger.root
    if history.place:
        raise Refused(f"{run_id} is a child run; retry {root}, which goes on inside its children")
    while (reply := engine.store.retry(root, engine.router.route(), history.header.name)).reaping:
        pass
    if not reply.is_done:
        raise Refused(f"run {run_id} is {history.header.status}; only one that has ended otherwise can be retried")
    dispatch(engine, reply.sends)


def signal(engine: Engine, run_id: str, step: str, output: Json) -> None:
    history = open_history(engine, run_id)
    if history.header.status is not RunStatus.RUNNING:
        raise Refused(f"run {run_id} is {history.header.status}, so nothing in it is waiting")
    scope = history.scope
    planned, reached = scope.plan_of(history.header.plan).named, scope.step(step)
    names_pass = reached is not None and reached.stored.name == step  # as the record shows it, with any loop's suffix
    name = _plain_name(scope, step, reached.key) if reached and reached.stored.iteration else step
    if name in planned and not _takes_signal(planned[name]):
        raise Refused(f"the step {step!r} does not wait for a signal")
    if name not in planned and not reached:
        waits = [known for known, node in planned.items() if _takes_signal(node)]
        raise NotFound(f"run {run_id} has no step {step!r}{did_you_mean(step, waits)}")
    if reached and reached.status.is_successful and names_pass:
        raise Refused(f"the step {step!r} is already {reached.status}")
    try:
        encoded = serialize(from_python(output, "the signal's output"))
    except NotJson as error:
        raise Refused(str(error)) from None
    reply = engine.store.signal(
        history.ledger.root, scope.field(fields.NAME, name), scope.field(fields.SIGNAL, name), encoded
    )
    if not reply.is_done:
        raise Refused(f"the step {step!r} has a signal that it has not taken yet, or its run has just ended")
    dispatch(engine, reply.sends)


def _plain_name(scope: RunScope, step: str, key: str) -> str:
    """The name without a loop's suffix, which is the shortest that leads to the same entry."""
    names = [step[:end] for end in range(1, len(step) + 1)]
    keys = scope.ledger.read_many([scope.field(fields.NAME, name) for name in names])
    return next((name for name, found in zip(names, keys, strict=True) if found == key.encode()), step)


def _takes_signal(step: Step) -> bool:
    return isinstance(step, Wait) or (isinstance(step, Call) and step.awaits_signal)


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
