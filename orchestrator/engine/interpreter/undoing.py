"""How a run that has failed turns to its undos, and back to its failure. nodes/undos.py does what lies between."""

from msgspec.structs import replace

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.errors import shortened
from orchestrator.plan import Failure, StepStatus
from orchestrator.plan.undo import UNDO, UNDO_PLAN
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Passing, ProgramCounter, UndoableFrame, UndoFrame


def count_listed(lane: ActiveLane) -> int:
    return lane.reader.get(fields.UNDOS_LISTED) or 0


def is_due(lane: ActiveLane, listed: int) -> bool:
    """Whether there are undoable steps that no earlier failure has dealt with."""
    return bool(lane.pending.request.undos or (listed and listed > (lane.reader.get(fields.UNDOS_TAKEN) or 0)))


def has_run(lane: ActiveLane, frame: UndoableFrame) -> bool:
    """Of a step that a retry finds open. If only its callbacks were left, the failure before has undone it."""
    undo = lane.reader.get(fields.UNDO, frame.position) if lane.reader.get(fields.HANDLED) else None
    entry = undo and not undo.has_more and lane.reader.entry(undo.entry)
    return bool(entry and entry.status is StepStatus.COMPLETED)


def begin(lane: ActiveLane, failure: Failure, retry_point: bytes) -> None:
    cursor = lane.cursor
    lane.pending.request.resumes = True  # or a paused run could be neither cancelled nor timed out
    cursor.frames.append(UndoFrame(cursor.pc, Passing(failure, fields.CURSOR.decode(retry_point))))
    prefix = f"{ids.UNDO_PREFIX}{cursor.manual_retries}_"
    if resets := lane.reader.get(fields.RESETS):  # or a refund would have the idempotency key of an earlier one
        prefix = ids.prefix_after_reset(prefix, resets)
    cursor.pc = ProgramCounter(cursor.pc.run, UNDO, prefix, UNDO_PLAN.body.id)


def end(lane: ActiveLane, frame: UndoFrame, last: Failure) -> Failure:
    """The run ends for the reason that it had, and that of any undo that failed. If none did, `last` is the run's own
    failure again, as `failures.fail` has cut it."""
    lane.pending.put(fields.UNDOS_TAKEN, "", count_listed(lane))
    first = frame.passing.failure
    if (last.trail, last.message) == (first.trail, shortened(first.message)):
        return first
    return replace(first, message=f"{first.message}; an undo failed too: {last.reason}")
