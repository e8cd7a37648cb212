"""Child runs. A child takes over its caller's lane and lives in the root run's keys, so it costs no message of its
own, and it is cancelled, retried and expired with its parent."""

from orchestrator.engine.interpreter import run_limits
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.state import new_run
from orchestrator.plan import Child, Launch
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import ChildFrame, ProgramCounter, StepFrame
from orchestrator.store.format.records import Header
from orchestrator.store.requests import Ready, Waiting


def enter(lane: ActiveLane, node: Child) -> None:
    """Open the step that will start a child run."""
    frame = lane.open(node)
    lane.read_input(node, frame)
    lane.scope.refuse_secret()
    lane.limit_time(frame, is_begun=True)


def resume(lane: ActiveLane, node: Child, frame: StepFrame) -> Ready | Waiting | None:
    """Start the child run, once any delay before a retry has passed."""
    if frame.attempt.wake > lane.now():
        return lane.sleep(node, frame.attempt.wake)
    return start(lane, frame, node.launch(lane.scope, lane.reader.require(fields.INPUT, frame.key)))


def start(lane: ActiveLane, frame: StepFrame, launch: Launch) -> Ready | None:
    """Make the open step the caller of a child run, and go into that."""
    caller, position, depth, now = lane.cursor.pc, frame.position, lane.deeper(), lane.now()
    found = lane.engine.plans.find(launch.workflow, launch.version, caller.run.generation)
    plan, count = found.plan, lane.pending.entry_count
    header = Header(plan.name, plan.version, found.digest, now, lane.id, count, parent=caller.run.position)
    header.polling = new_run.polling_of(launch, lane.scope.polling())
    lane.pending.put_all(new_run.first_writes(found, launch, position, header))
    if plan.name not in lane.pending.request.children:
        lane.pending.request.children.append(plan.name)
    if frame.entry:
        frame.entry.has_child = True
        lane.pending.put_entry(frame.key, frame.entry)
    lane.cursor.turn_into(frame, ChildFrame)
    lane.cursor.frames.append(run_frame := new_run.run_frame(plan, position, now, caller))
    run = new_run.child_of(caller.run, lane.run_plan, position, header)
    lane.cursor.pc = ProgramCounter(run, found.digest, f"{position}_", plan.body.id, depth=depth, data=launch.data)
    return run_limits.join_line(lane, run_frame)
