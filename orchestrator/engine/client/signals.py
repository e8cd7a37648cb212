"""Signals from outside. One completes the step that is waiting now, or is kept for a step that has never been
reached. Any other is refused, since it would land on a step that its sender did not mean."""

import re
from itertools import pairwise
from typing import NamedTuple

from orchestrator.engine.execution.driver import dispatch
from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state.scope import StoredStep
from orchestrator.errors import NotFound, Refused, did_you_mean
from orchestrator.plan import Call, Fork, Loop, Node, Step, Wait, Workflow
from orchestrator.plan.traversal import ancestors
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import PauseFrame, StepFrame
from orchestrator.store.format.ids import NEVER, LaneId
from orchestrator.values import Json, serialize


class _Target(NamedTuple):
    lane: LaneId | None  # of a step that is open
    ids: list[str]  # where an earlier signal to the same step would be; this one is left in the last


def send(engine: Engine, run_id: str, name: str, output: Json) -> None:
    """Complete a waiting step with an output, or leave that for it. Raises Refused if it could be misdirected."""
    while True:  # again only when the step has moved on since it was read
        run = open_run(engine, run_id)
        reader, scope = run.reader, run.scope
        if not run.is_live:
            raise Refused(f"run {run_id} is {run.header.status}, so nothing in it is waiting")
        key = reader.get(fields.NEWEST, scope.in_run(name))
        seen = {fields.NEWEST.name(scope.in_run(name)): (key or "").encode()}
        if key:
            seen[fields.ENTRY.name(key)] = reader.require_encoded(fields.ENTRY, key)
        reached = scope.step_at(key)
        target = _open_step(run, name, reached) if reached else _future_step(run, name)
        if target is None:
            continue
        if any(reader.many_encoded((fields.SIGNAL, id) for id in target.ids)):
            raise Refused(f"the step {name!r} has a signal that it has not taken yet")
        names = list(map(fields.SIGNAL.name, target.ids))
        reply = engine.store.signal(
            reader.root, target.lane, names[-1], serialize(output), seen | dict.fromkeys(names, b"")
        )
        if reply.result:
            dispatch(engine, reply.sends)
            return
        if not ((status := reader.get(fields.STATUS)) and status.is_live):
            raise Refused(f"run {run_id} has just ended, so nothing in it is waiting")


def _open_step(run: StoredRun, name: str, step: StoredStep) -> _Target | None:
    reader, entry = run.reader, step.stored
    lane_id = ids.lane_of(entry.position)
    lane = run.engine.store.inspect(reader.root, lane_id)
    is_open = entry.status.is_open and lane is not None and not lane.is_over
    if not is_open and (entry.status.is_successful or not _is_being_retried(run, lane_id)):
        if run.scope.step(name) != step and not entry.status.is_successful:
            return None
        status = entry.status if not entry.status.is_open else "CANCELED"
        later = f"; its next pass can be signalled once it is waiting, and the last was {entry.name!r}"
        raise Refused(f"the step {name!r} is already {status}{later if entry.name != name else ''}")
    cursor = reader.get(fields.CURSOR, lane_id)
    if cursor and isinstance(top := cursor.top, StepFrame) and top.key == step.key:
        if isinstance(top, PauseFrame) and is_open and NEVER < top.wake <= run.engine.connection.now():
            raise Refused(f"the time of the step {name!r} has run out")  # though a pause or a backlog keeps it open
        node = run.scope.plan_of(cursor.pc.plan).nodes[top.node]
        if isinstance(top, PauseFrame) or (_takes_signal(node) and not entry.polled):  # which its poller completes
            where = ids.signal_ids(run.position, entry.name.removesuffix(cursor.pc.suffix), entry.name, entry.position)
            return _Target(lane_id if is_open else None, where)
    elif run.scope.step(name) != step:
        return None
    raise Refused(f"the step {name!r} does not wait for a signal")


def _is_being_retried(run: StoredRun, lane_id: LaneId) -> bool:
    """Whether a retry that is under way has yet to reach this lane, whose last step it will open again."""
    position = ids.fork_of(lane_id)
    # Outermost first, as a retry travels, so that it cannot slip by between two reads.
    is_above = bool(position) and _is_being_retried(run, ids.lane_of(position))
    fork = run.reader.get(fields.FORK, position) if position else None
    lane = run.engine.store.inspect(run.reader.root, lane_id)
    if lane is None or lane.state == "done" or (fork and fork.is_won):
        return False
    if not lane.is_over:
        return any(event.kind == "retry" for event in lane.events)
    return is_above or (
        lane.state == "cancelled" and fork is not None and fork.retried_up_to is not None and not fork.is_over
    )


def _future_step(run: StoredRun, name: str) -> _Target:
    scope, plan = run.scope, run.scope.plan_of(run.header.plan)
    node = _named(plan, name)
    if node is None:
        waits = [known + ".0" * len(_numbering(one)) for known, one in plan.named.items() if _takes_signal(one)]
        numbered = next((one for one in waits if one.startswith(f"{name}.")), None)
        hint = f"; each member has its own, such as {numbered!r}" if numbered else did_you_mean(name, waits)
        raise NotFound(f"run {run.id} has no step {name!r}{hint}")
    if not _takes_signal(node):
        raise Refused(f"the step {name!r} does not wait for a signal")
    if passed := _ended_around(run, node):
        raise Refused(f"the step {name!r} will not be reached, since {passed!r} has ended")
    return _Target(None, [scope.in_run(name)])


def _numbering(node: Node) -> list[Node]:
    """The forks around a node that add a member's number to its name."""
    around = [*ancestors(node), node]
    return [fork for fork, inner in pairwise(around) if isinstance(fork, Fork) and inner in (fork.numbered or ())]


def _named(plan: Workflow, name: str) -> Step | None:
    """The step that has this name, once its forks have added their numbers and perhaps its loops their suffixes."""
    if (node := plan.named.get(name)) and not _numbering(node):
        return node
    for plain, node in plan.named.items():
        if name.startswith(plain):
            numbers = r"\.(0|[1-9]\d*)" * len(_numbering(node))
            suffixes = "".join(re.escape(outer.suffix) for outer in ancestors(node) if isinstance(outer, Loop))
            if re.fullmatch(numbers + suffixes.replace(re.escape("{}"), r"[1-9]\d*"), name.removeprefix(plain)):
                return node
    return None


def _ended_around(run: StoredRun, node: Node) -> str | None:
    """The name of the outermost fork or loop around a node, if it has completed with nothing left running in it."""
    outer = next((one for one in ancestors(node) if isinstance(one, Fork | Loop)), None)
    step = run.scope.step(outer.name) if outer and outer.name else None
    if step is None or not step.stored.status.is_successful:
        return None
    fork = run.reader.get(fields.FORK, step.stored.position)
    return None if fork and not fork.is_over else step.stored.name


def _takes_signal(node: Node) -> bool:
    return isinstance(node, Wait) or (isinstance(node, Call) and node.awaits_signal)
