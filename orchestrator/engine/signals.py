"""Signals from outside. One completes the step that is waiting now, or is kept for a step that has never been
reached. Any other is refused, since it would land on a step that its sender did not mean."""

import re
from typing import NamedTuple

from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import StepFrame, decode_cursor
from orchestrator.engine.driver import dispatch
from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.scope import StoredStep
from orchestrator.errors import NotFound, Refused, did_you_mean
from orchestrator.plan import Call, Fork, Loop, Node, RunStatus, Step, Wait, Workflow
from orchestrator.store import fields
from orchestrator.values import Json, serialize


class _Target(NamedTuple):
    lane: str | None  # of a step that is open
    field: str  # to leave the signal in
    taken: list[str]  # where an earlier signal to the same step would be


def send(engine: Engine, run_id: str, name: str, output: Json) -> None:
    while True:  # again only when the step has moved on since it was read
        run = open_run(engine, run_id)
        ledger, scope = run.ledger, run.scope
        if run.header.status is not RunStatus.RUNNING:
            raise Refused(f"run {run_id} is {run.header.status}, so nothing in it is waiting")
        key = ledger.read(scope.field(fields.NAME, name))
        seen = {scope.field(fields.NAME, name): key or b""}
        if key:
            seen[fields.ENTRY + key.decode()] = ledger.require(fields.ENTRY + key.decode())
        reached = scope.step_at(key.decode()) if key else None
        target = _open_step(run, name, reached) if reached else _future_step(run, name)
        if target is None:
            continue
        if any(ledger.read_many(target.taken)):
            raise Refused(f"the step {name!r} has a signal that it has not taken yet")
        seen |= dict.fromkeys(target.taken, b"")
        reply = engine.store.signal(ledger.root, target.lane, target.field, serialize(output), seen)
        if reply.is_done:
            dispatch(engine, reply.sends)
            return
        if ledger.read(fields.STATUS) != RunStatus.RUNNING.encode():
            raise Refused(f"run {run_id} has just ended, so nothing in it is waiting")


def _open_step(run: StoredRun, name: str, step: StoredStep) -> _Target | None:
    ledger, entry = run.ledger, step.stored
    lane_id = fields.parent_of(entry.place)
    lane = run.engine.store.inspect(ledger.root, lane_id)
    is_open = entry.status.is_open and lane is not None and not lane.is_over
    if not is_open and (entry.status.is_successful or not _is_being_retried(run, lane_id)):
        if run.scope.step(name) != step and not entry.status.is_successful:
            return None
        status = entry.status if not entry.status.is_open else "CANCELED"
        later = f"; its next pass can be signalled once it is waiting, and the last was {entry.name!r}"
        raise Refused(f"the step {name!r} is already {status}{later if entry.name != name else ''}")
    stored = ledger.read(fields.CURSOR + lane_id)
    cursor = decode_cursor(stored) if stored else None
    top = cursor.frames[-1] if cursor and cursor.frames else None
    if cursor and isinstance(top, StepFrame) and top.key == step.key:
        node = run.scope.plan_of(cursor.spot.plan).nodes[top.node]
        if top.awaits_signal or _takes_signal(node):
            where = run.scope.signal_fields(entry.name.removesuffix(cursor.spot.suffix), entry.name, entry.place)
            return _Target(lane_id if is_open else None, where[-1], where)
    elif run.scope.step(name) != step:
        return None
    raise Refused(f"the step {name!r} does not wait for a signal")


def _is_being_retried(run: StoredRun, lane_id: str) -> bool:
    """Whether a retry that is under way has yet to reach this lane, whose last step it will open again."""
    place = fields.parent_of(lane_id)
    # Outermost first, as a retry travels, so that it cannot slip by between two reads.
    is_above = bool(place) and _is_being_retried(run, fields.parent_of(place))
    fork = run.ledger.fork(place) if place else None
    lane = run.engine.store.inspect(run.ledger.root, lane_id)
    if lane is None or lane.state == "done" or (fork and fork.compete and fork.closed and fork.done):
        return False
    if not lane.is_over:
        return any(event.kind == "retry" for event in lane.events)
    return is_above or (lane.state == "cancelled" and fork is not None and fork.redo is not None and not fork.closed)


def _future_step(run: StoredRun, name: str) -> _Target:
    scope, plan = run.scope, run.scope.plan_of(run.header.plan)
    node = plan.named.get(name) or _by_pass(plan, name)
    if node is None:
        waits = [known for known, one in plan.named.items() if _takes_signal(one)]
        raise NotFound(f"run {run.id} has no step {name!r}{did_you_mean(name, waits)}")
    if not _takes_signal(node):
        raise Refused(f"the step {name!r} does not wait for a signal")
    if passed := _ended_around(run, node):
        raise Refused(f"the step {name!r} will not be reached, since {passed!r} has ended")
    field = scope.field(fields.SIGNAL, name)
    return _Target(None, field, [field])


def _around(node: Node) -> list[Node]:
    """Outermost first."""
    return [*_around(node.parent), node.parent] if node.parent else []


def _by_pass(plan: Workflow, name: str) -> Step | None:
    """The step that has this name once its loops have added their suffixes."""
    for plain, node in plan.named.items():
        if name.startswith(plain):
            suffixes = "".join(re.escape(outer.suffix) for outer in _around(node) if isinstance(outer, Loop))
            if re.fullmatch(suffixes.replace(re.escape("{}"), r"[1-9]\d*"), name.removeprefix(plain)):
                return node
    return None


def _ended_around(run: StoredRun, node: Node) -> str | None:
    """The name of the outermost fork or loop around a node, if it has completed with nothing left running in it."""
    outer = next((one for one in _around(node) if isinstance(one, Fork | Loop)), None)
    step = run.scope.step(outer.name) if outer and outer.name else None
    if step is None or not step.stored.status.is_successful:
        return None
    fork = run.ledger.fork(step.stored.place)
    return None if fork and not fork.closed else step.stored.name


def _takes_signal(node: Node) -> bool:
    return isinstance(node, Wait) or (isinstance(node, Call) and node.awaits_signal)
