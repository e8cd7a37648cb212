"""Moves a lane through its plan until it needs a worker, has to wait, or ends."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from orchestrator import plan
from orchestrator.engine.interpreter import endings, failures, skips
from orchestrator.engine.interpreter.lane import ActiveLane, Next
from orchestrator.engine.interpreter.nodes import (
    blocks,
    calls,
    children,
    forks,
    joins,
    loops,
    replacements,
    undos,
    waits,
)
from orchestrator.errors import StoreUnavailable
from orchestrator.plan import BRANCH_NAME, Node, PlanChanged, Step
from orchestrator.plan.undo import UndoFork
from orchestrator.store.format import cursor
from orchestrator.store.format.cursor import (
    LoopFrame,
    Phase,
    ReplacementFrame,
    RerunFrame,
    TryFrame,
    UndoableFrame,
    UndoFrame,
)
from orchestrator.store.reader import MissingState
from orchestrator.store.requests import Ready

# Each of these gives what the lane does next, or None if it can go on by itself.
Action = Callable[[], Next | None]

SLICE_SECONDS = 0.1  # then a lane, or a member of a wide fork, goes to the back of its queue
_WRITES_PER_COMMIT = 1000

_ENTER: dict[type[Node], Callable[[ActiveLane, Any], Next | None]] = {
    plan.Sequence: blocks.enter_sequence,
    plan.Compute: blocks.enter_compute,
    plan.Choice: blocks.enter_choice,
    plan.Stop: blocks.enter_stop,
    plan.Try: blocks.enter_try,
    plan.Jump: blocks.enter_jump,
    plan.Call: calls.enter,
    plan.Wait: waits.enter,
    plan.Loop: loops.enter,
    plan.Fork: forks.enter,
    plan.Child: children.enter,
    plan.Undoable: undos.enter_undoable,
    UndoFork: undos.enter_fork,
}
_RESUME: dict[tuple[type[Node], type], Callable[[ActiveLane, Any, Any], Next | None]] = {
    (plan.Try, cursor.TryFrame): blocks.resume_try,
    (plan.Call, cursor.CallFrame): calls.resume,
    (plan.Call, cursor.PauseFrame): waits.resume,
    (plan.Wait, cursor.PauseFrame): waits.resume,
    (plan.Loop, cursor.LoopFrame): loops.begin_pass,
    (plan.Fork, cursor.ForkFrame): joins.resume,
    (UndoFork, cursor.ForkFrame): joins.resume,
    (plan.Child, cursor.StepFrame): children.resume,
    (plan.Child, cursor.CallFrame): children.resume,  # format 1 does not tell the two apart
}


def advance(lane: ActiveLane, first: Iterable[Action] = (), *, may_enter: bool = True) -> Next:
    """Do what comes `first`, and then follow the plan. Without `may_enter`, stop before any new step."""
    actions, until, coming = iter(first), time.monotonic() + SLICE_SECONDS, None
    while coming is None:
        try:
            if action := next(actions, None):
                coming = action()
                continue
            pc = lane.cursor.pc
            node = lane.plan.nodes[pc.node]
            if pc.phase is Phase.LEAVE:
                coming = _leave(lane, node)
            elif pc.phase is Phase.RESUME:
                coming = _resume(lane, node)
            elif may_enter and lane.pending.size < _WRITES_PER_COMMIT and time.monotonic() < until:
                coming = None if lane.skips and skips.pass_over(lane, node) else _ENTER[type(node)](lane, node)
            else:
                coming = lane.move(Ready)
        except (StoreUnavailable, PlanChanged, MissingState):
            raise
        except Exception as error:
            coming = failures.fail(lane, failures.failure_of(error))
    return coming


def _resume(lane: ActiveLane, node: Node) -> Next | None:
    frame, name = lane.step, node.name if isinstance(node, Step) else None
    resume = _RESUME.get((type(node), type(frame)))
    # A definition of format 1 has no layout, so this is all that shows its node to be another.
    if not resume or (frame.entry and name != BRANCH_NAME and not (name and frame.entry.name.startswith(name))):
        raise PlanChanged(f"node {node.id} was {frame.entry.name if frame.entry else 'another'!r}")
    return resume(lane, node, frame)


def _leave(lane: ActiveLane, node: Node) -> Next | None:
    frame, parent = lane.cursor.top, node.parent
    if isinstance(frame, RerunFrame) and frame.node == node.id:
        lane.cursor.frames.pop()
        lane.cursor.pc = frame.caller
    elif node.following:
        lane.go(node.following)
    elif parent is None and isinstance(frame, ReplacementFrame):
        replacements.leave(lane, frame)
    elif parent is None and isinstance(frame, UndoFrame):
        return failures.fail(lane, frame.passing.failure)
    elif parent is None or isinstance(parent, plan.Fork):
        return endings.reach_end(lane, parent)
    elif isinstance(parent, plan.Undoable):
        if node is parent.undo or not isinstance(frame, UndoableFrame):
            return endings.reach_end(lane, None)
        undos.leave_undoable(lane, parent, frame)
    elif isinstance(parent, plan.Loop) and isinstance(frame, LoopFrame):
        loops.end_pass(lane, parent, frame)
    elif isinstance(parent, plan.Try) and isinstance(frame, TryFrame):
        return blocks.leave_try(lane, parent, frame)
    else:
        lane.go(parent, Phase.LEAVE)
    return None
