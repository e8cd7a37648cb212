"""An update from outside ends an open step: a poller's result, or somebody's word on a step of any other kind."""

from orchestrator.engine.interpreter import failures
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.plan import NO_RULES, Call, Failure, Step, StepStatus
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import CallFrame, StepFrame
from orchestrator.store.format.ids import EntryKey, Millis
from orchestrator.store.format.records import Update
from orchestrator.store.requests import Ended


def open_frame(lane: ActiveLane, key: EntryKey) -> StepFrame | None:
    return next((one for one in reversed(lane.cursor.frames) if isinstance(one, StepFrame) and one.key == key), None)


def overrun(frame: StepFrame | None, update: Update) -> Failure | None:
    """The timeout of a step whose mock says that it is still at work after its time."""
    if not (frame and frame.entry and update.status.is_open and (seconds := update.took / 1000)):
        return None
    if 0 < (timeout := (frame.rules or NO_RULES).timeout) <= seconds and not frame.only_alerts:
        return failures.timed_out(frame, f"timed out after {timeout:g} s")
    polled = frame.entry.polled
    return silence(polled.response_timeout) if polled and polled.response_timeout <= seconds else None


def silence(seconds: float) -> Failure:
    """It fails the attempt alone, whatever the step's rules do at its other timeouts."""
    return Failure(f"its poller was silent for {seconds:g} s", "timeout", StepStatus.TIMED_OUT)


def take_stored(lane: ActiveLane, key: EntryKey) -> Ended | None:
    """Apply an update that came as an event."""
    lane.pending.drop(fields.UPDATE, key)
    return apply(lane, key, lane.reader.require(fields.UPDATE, key))


def apply(lane: ActiveLane, key: EntryKey, update: Update) -> Ended | None:
    """End the step of an entry as an update says, if it is still open."""
    frame = open_frame(lane, key)
    if not (frame and frame.entry):
        return None
    entry, depth = frame.entry, lane.cursor.frames.index(frame)
    entry.started, entry.worker = entry.started or lane.now(), update.worker or entry.worker
    if update.waited or update.took:
        entry.started = Millis(lane.now() - update.took)
        entry.scheduled = Millis(entry.started - update.waited)
    if timeout := overrun(frame, update):
        return failures.fail(lane, timeout, depth=depth)
    if update.log:
        lane.pending.put(fields.LAST_LOG, key, update.log)
    if update.status is not StepStatus.COMPLETED:
        kind = "cancelled" if update.status is StepStatus.CANCELED else "error"
        message = update.reason or f"it was reported as {update.status}"
        return failures.fail(lane, Failure(message, kind, update.status, update.output), depth=depth)
    failures.abandon_above(lane, depth, Failure(f"{entry.name} was reported as {update.status}"))
    node = lane.plan.node(frame.node, Step)
    shape = node.output if isinstance(node, Call) and isinstance(frame, CallFrame) else None
    lane.complete(node, shape(update.output) if shape else update.output)
    return None
