"""What an operator's retry has decided for a step: to skip it, to settle it by hand, or to correct its input."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.state import entries
from orchestrator.plan import Call, Child, ChildEnd, Fault, RunStatus, Step, StepStatus
from orchestrator.record import Remedy
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Cursor, Frame, RunFrame, StepFrame
from orchestrator.store.format.records import Repair
from orchestrator.values import Json, serialize


class Due(NamedTuple):
    frame: StepFrame
    id: str
    repair: Repair


def due(lane: ActiveLane, frames: Sequence[Frame]) -> Due | None:
    """The outermost of some open steps that has a repair. One that a retry did not get to is due in the next."""
    retries = lane.reader.get(fields.REPAIRING_RETRIES) or []
    for frame in frames if retries else ():
        if isinstance(frame, StepFrame) and frame.key:
            wanted = [ids.repair_id(retry, frame.key) for retry in retries]
            stored = zip(wanted, lane.reader.get_many(fields.REPAIR, wanted), strict=True)
            newest = next((Due(frame, id, repair) for id, repair in stored if repair), None)
            if newest and (newest.repair.remedy or newest.repair.starts_anew):
                return newest
    return None


def leave_child_runs(lane: ActiveLane, point: Cursor, step: StepFrame) -> None:
    """Give up what is open inside a step, which stays as it ended."""
    cursor = lane.cursor
    while (frame := cursor.top) is not step:
        cursor.frames.pop()
        if isinstance(frame, RunFrame):
            _leave_run(lane, frame)
            for holder in (cursor, point):
                holder.unfinished_forks = [one for one in holder.unfinished_forks if one.run != frame.position]
                holder.deferred_failures = [one for one in holder.deferred_failures if one.run != frame.position]
        elif isinstance(frame, StepFrame) and frame.key and (stored := lane.reader.entry(frame.key)):
            lane.pending.put_entry(frame.key, entries.as_it_stands(stored, lane.claimed))


def _leave_run(lane: ActiveLane, frame: RunFrame) -> None:
    header = lane.reader.require(fields.HEADER, frame.position)
    if not header.ended:  # its lane was cancelled, which only the lane has shown so far
        header.status, header.ended, header.reason = RunStatus.TERMINATED, lane.claimed.ended, "its parent stopped it"
        header.end_entry = lane.pending.entry_count
        lane.pending.put(fields.HEADER, frame.position, header)
    lane.cursor.pc = frame.caller or lane.cursor.pc


def conclude(lane: ActiveLane, failed: StepFrame, repair: Repair) -> None:
    """Skip or settle the step that the lane is about to enter again. That is one more attempt in the record."""
    node = lane.plan.node(failed.node, Step)
    frame = lane.open(node)
    if frame.entry and failed.entry:
        frame.entry.kind, frame.entry.repair = failed.entry.kind, repair.remedy
    if given := lane.reader.encoded(fields.INPUT, failed.key):
        lane.pending.put_encoded(fields.INPUT, frame.key, given)
    if repair.remedy is Remedy.SKIPPED:
        skip(lane, node)
    elif isinstance(node, Child):
        lane.complete(node, node.output(ChildEnd(ids.public_id(lane.reader.root, failed.position), repair.value)))
    else:
        lane.complete(node, node.output(repair.value) if isinstance(node, Call) and node.output else repair.value)


def skip(lane: ActiveLane, node: Step, output: Json = None) -> None:
    """Close the open step as skipped, and go past it."""
    if node.after and (output is not None or not lane.run_plan.skips_keep_data):
        with suppress(Fault):
            node.after(lane.scope, output)
    lane.go_past(node, lane.close(StepStatus.SKIPPED, None if output is None else serialize(output)))
