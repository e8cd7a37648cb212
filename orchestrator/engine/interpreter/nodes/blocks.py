"""The nodes that only steer a lane: sequences, computations, choices, stops, tries and jumps."""

from orchestrator.engine.interpreter import failures
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.interpreter.nodes import loops
from orchestrator.plan import Choice, Compute, Ending, Failure, Jump, Loop, Sequence, Step, StepStatus, Stop, Try
from orchestrator.plan.traversal import ancestors
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import LoopFrame, Phase, StepFrame, TryFrame
from orchestrator.store.format.ids import NEVER, Millis
from orchestrator.store.requests import Ended, Waiting


def enter_sequence(lane: ActiveLane, node: Sequence) -> None:
    lane.go(node.steps[0] if node.steps else node, Phase.ENTER if node.steps else Phase.LEAVE)


def enter_compute(lane: ActiveLane, node: Compute) -> None:
    lane.complete(node, node.output(lane.scope, lane.read_input(node, lane.open(node))))


def enter_choice(lane: ActiveLane, node: Choice) -> None:
    case, output = node.choose(lane.scope, lane.read_input(node, lane.open(node)))
    lane.complete(node, output)
    if case is not None:
        lane.go(node.cases[case])


def enter_stop(lane: ActiveLane, node: Stop) -> Ended | None:
    return stop(lane, node, node.ending(lane.scope, lane.read_input(node, lane.open(node))))


def stop(lane: ActiveLane, node: Step, ending: Ending) -> Ended | None:
    """Complete the open step, and end its run. The ending travels outwards as a failure that nothing may handle."""
    retry_point = fields.CURSOR.encode(lane.cursor)
    lane.complete(node, ending.output)
    trail = (lane.name_of(node),) if node.name else ()
    failure = Failure(ending.reason, trail=trail, ends_run=ending.status, ending=ending)
    return failures.fail(lane, failure, retry_point=retry_point)


def enter_try(lane: ActiveLane, node: Try) -> None:
    opened = lane.open(node)
    lane.read_input(node, opened)
    opened.span = int(node.timeout(lane.scope) * 1000) if node.timeout else 0
    frame = lane.cursor.turn_into(opened, TryFrame)
    frame.first, frame.loop_count = lane.now(), lane.cursor.pc.loop_count


def resume_try(lane: ActiveLane, node: Try, frame: TryFrame) -> Waiting | None:
    """Begin the body, once any delay before a retry of it has passed."""
    if frame.wake > lane.now():
        return lane.sleep(node, frame.wake)
    frame.deadline = Millis(lane.now() + frame.span) if frame.span else NEVER
    lane.go(node.body)
    return None


def leave_try(lane: ActiveLane, node: Try, frame: TryFrame) -> Ended | None:
    if frame.passing:
        return failures.fail(lane, frame.passing.failure)
    frame.is_handling = True  # it does not catch a failure of its own output
    lane.complete(node, node.output(lane.scope))
    return None


def enter_jump(lane: ActiveLane, node: Jump) -> Ended | None:
    """Close the open steps that are not around the target, and go there."""
    target = lane.plan.labelled[node.to]
    around = {outer.id for outer in ancestors(target)}
    while isinstance(frame := lane.cursor.top, StepFrame) and frame.node not in around:
        if node.past and frame.node == target.id:
            if isinstance(target, Loop) and isinstance(frame, LoopFrame):
                loops.finish(lane, target, frame, is_broken=True)
                return None
            if isinstance(target, Try) and isinstance(frame, TryFrame):
                return leave_try(lane, target, frame)
        lane.close(StepStatus.COMPLETED)
    if not node.past and target.order <= node.order:
        lane.count_step()
        lane.cursor.pc.loop_count += 1
    lane.go(target, Phase.LEAVE if node.past else Phase.ENTER)
    return None
