"""Moves a lane through its plan until it needs a worker, has to wait, or ends. Nothing here publishes or blocks."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.engine import calls, children, endings, failures, forks, loops
from orchestrator.engine.cursor import AmendsFrame, Phase, StepFrame, TryState
from orchestrator.engine.ledger import MissingState
from orchestrator.engine.walk import Walk
from orchestrator.errors import InvalidDefinition, NotFound, StoreUnavailable
from orchestrator.plan import (
    BRANCH_NAME,
    Call,
    Child,
    Choice,
    Compute,
    Ending,
    Failure,
    Fault,
    Fork,
    Jump,
    Launch,
    Loop,
    Node,
    PlanChanged,
    RunStatus,
    Sequence,
    Step,
    StepStatus,
    Stop,
    Try,
    Wait,
)
from orchestrator.values import NotJson

logger = logging.getLogger(__name__)

SLICE_SECONDS = 0.1  # then a lane, or a member of a wide fork, goes to the back of its queue
_WRITES_PER_COMMIT = 1000


def advance(walk: Walk, first: Iterable[Callable[[], None]] = (), *, may_enter: bool = True) -> None:
    """Do what comes `first`, then go on until `walk.move` is set. Without `may_enter`, stop before any new step."""
    walk.move = walk.job = None
    cursor, actions, until = walk.cursor, iter(first), time.monotonic() + SLICE_SECONDS
    while walk.move is None:
        try:
            if action := next(actions, None):
                action()
                continue
            spot = cursor.spot
            node = walk.plan_of(spot.plan).nodes[spot.node]
            if spot.phase is Phase.LEAVE:
                _leave(walk, node)
            elif spot.phase is Phase.RESUME:
                _check_fit(walk, node)
                _RESUME[type(node)](walk, node)
            elif may_enter and len(walk.ledger.writes) < _WRITES_PER_COMMIT and time.monotonic() < until:
                _ENTER[type(node)](walk, node)
            else:
                walk.rest("ready")
        except (StoreUnavailable, PlanChanged, MissingState):
            raise
        except Exception as error:
            failures.fail(walk, failure_of(error))


def failure_of(error: Exception) -> Failure:
    if isinstance(error, Fault):
        return error.failure
    if isinstance(error, NotJson | NotFound | InvalidDefinition):
        kind = "unknown workflow" if isinstance(error, NotFound) else "error"
        return Failure(str(error), kind=kind, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
    logger.error("A step failed in the engine itself", exc_info=error)
    message = f"internal error: {type(error).__name__}: {error}"  # which no workflow may tolerate or catch
    return Failure(message, status=StepStatus.FAILED_WITH_TERMINAL_ERROR, ends_run=RunStatus.FAILED)


def _check_fit(walk: Walk, node: Node) -> None:
    """A definition of format 1 has no layout, so an open step's name is all that shows a node to be another."""
    entry, name = walk.top.entry, node.name if isinstance(node, Step) else None
    if type(node) not in _RESUME or (entry and name != BRANCH_NAME and not (name and entry.name.startswith(name))):
        raise PlanChanged(f"node {node.id} was {entry.name if entry else 'another'!r}")


def _leave(walk: Walk, node: Node) -> None:
    frames, parent = walk.cursor.frames, node.parent
    if frames and isinstance(amends := frames[-1], AmendsFrame) and amends.node == node.id:
        frames.pop()
        walk.cursor.spot = amends.caller
    elif node.following:
        walk.go(node.following)
    elif parent is None or isinstance(parent, Fork):
        endings.settle(walk, parent)
    elif isinstance(parent, Loop):
        loops.end_pass(walk, parent)
    elif isinstance(parent, Try):
        _leave_try(walk, parent)
    else:
        walk.go(parent, Phase.LEAVE)


def _enter_sequence(walk: Walk, node: Sequence) -> None:
    if node.steps:
        walk.go(node.steps[0])
    else:
        walk.go(node, Phase.LEAVE)


def _enter_compute(walk: Walk, node: Compute) -> None:
    walk.complete(node, node.output(walk, walk.read_input(node, walk.open(node))))


def _enter_choice(walk: Walk, node: Choice) -> None:
    case, output = node.choose(walk, walk.read_input(node, walk.open(node)))
    walk.complete(node, output)
    if case is not None:
        walk.go(node.cases[case])


def _enter_stop(walk: Walk, node: Stop) -> None:
    _stop(walk, node, node.ending(walk, walk.read_input(node, walk.open(node))))


def _resume_call(walk: Walk, node: Call) -> None:
    instead = calls.resume(walk, node)
    if isinstance(instead, Launch):
        children.start(walk, instead)
    elif instead:
        _stop(walk, node, instead)


def _stop(walk: Walk, node: Step, ending: Ending) -> None:
    scene = failures.capture(walk)
    walk.complete(node, ending.output)
    failure = Failure(
        ending.reason, trail=(walk.name_of(node),) if node.name else (), ends_run=ending.status, ending=ending
    )
    failures.fail(walk, failure, scene=scene)


def _enter_try(walk: Walk, node: Try) -> None:
    frame = walk.open(node)
    walk.read_input(node, frame)
    frame.span = int(node.timeout(walk) * 1000) if node.timeout else 0
    frame.guard, frame.begun = TryState(walk.clock(), walk.spot.lap), True


def _resume_try(walk: Walk, node: Try) -> None:
    frame = walk.top
    if frame.wake > walk.clock():
        walk.rest("waiting", node, frame.place, wake=frame.wake)
    else:
        frame.deadline = frame.span and walk.clock() + frame.span
        walk.go(node.body)


def _leave_try(walk: Walk, node: Try) -> None:
    guard = walk.top.guard
    assert guard
    guard.is_handling = True  # it does not catch a failure of its own output
    walk.complete(node, node.output(walk))


def _enter_jump(walk: Walk, node: Jump) -> None:
    target = walk.plan.labelled[node.to]
    around: set[int] = set()
    outer = target.parent
    while outer:
        around.add(outer.id)
        outer = outer.parent
    frames = walk.cursor.frames
    while frames and isinstance(frame := frames[-1], StepFrame) and frame.node not in around:
        if node.past and frame.node == target.id and isinstance(target, Loop):
            loops.finish(walk, target, broken=True)
            return
        if node.past and frame.node == target.id and isinstance(target, Try):
            _leave_try(walk, target)
            return
        walk.close(StepStatus.COMPLETED)
    if not node.past and target.order <= node.order:
        walk.count_step()
        walk.spot.lap += 1
    walk.go(target, Phase.LEAVE if node.past else Phase.ENTER)


_ENTER: dict[type[Node], Callable[[Walk, Any], None]] = {
    Sequence: _enter_sequence,
    Compute: _enter_compute,
    Choice: _enter_choice,
    Stop: _enter_stop,
    Try: _enter_try,
    Jump: _enter_jump,
    Call: calls.enter,
    Wait: calls.enter_wait,
    Loop: loops.enter,
    Fork: forks.enter,
    Child: children.enter,
}
_RESUME: dict[type[Node], Callable[[Walk, Any], None]] = {
    Try: _resume_try,
    Call: _resume_call,
    Wait: calls.resume_wait,
    Loop: loops.begin_pass,
    Fork: forks.join,
    Child: children.resume,
}
