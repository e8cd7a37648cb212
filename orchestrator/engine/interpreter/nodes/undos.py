"""Undo. Each undoable step is listed in its run. If the run fails, a fork runs their undos one at a time."""

from collections.abc import Sequence
from operator import itemgetter

from msgspec.structs import replace

from orchestrator.engine.interpreter.lane import ActiveLane, Next
from orchestrator.engine.interpreter.nodes import forks, late_results
from orchestrator.engine.state import entries
from orchestrator.plan import Fanout, Fault, ForkPolicy, Member, PlanChanged, StepStatus, Undoable
from orchestrator.plan.undo import UndoFork
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Phase, UndoableFrame, UndoFrame
from orchestrator.store.format.ids import Position
from orchestrator.store.format.records import Entry, Late, Undo
from orchestrator.store.requests import Ready, Waiting
from orchestrator.values import Json

_POLL_SECONDS = (0.1, 0.2, 0.4, 0.8, 1.5, 3, 5)
_ONE_AT_A_TIME = ForkPolicy(limit=1, on_failure="finish")


def enter_undoable(lane: ActiveLane, node: Undoable) -> None:
    pc = lane.cursor.pc
    if pc.run.position:
        cause = "undoable() needs a run of its own, and cannot be used in a sub-workflow"
        raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
    undo = Undo(pc.plan, node.undo.id, pc.number + pc.suffix, node.arguments(lane.scope))
    frame = lane.cursor.turn_into(lane.open(node), UndoableFrame)
    frame.undo = undo
    lane.go(node.body)


def leave_undoable(lane: ActiveLane, node: Undoable, frame: UndoableFrame) -> None:
    if frame.undo:  # again, since undos go by the order in which their steps ended
        lane.pending.list_undo(frame.position)
    lane.complete(node, None)


def enter_fork(lane: ActiveLane, node: UndoFork) -> Next | None:
    """Wait for the undoable steps whose tasks are still running. Then undo all that have succeeded, newest first."""
    frame = lane.cursor.top
    if not isinstance(frame, UndoFrame):
        raise PlanChanged("the run is not undoing")
    if lane.pending.request.undos or lane.pending.request.cancels:  # the list is whole once these are committed
        return lane.move(Ready)
    frame.awaited = _running(lane, _listed(lane) if frame.awaited is None else frame.awaited)
    if frame.awaited:
        move = lane.move(Waiting)
        move.wake = ids.after(lane.now(), _POLL_SECONDS[frame.looks])
        frame.looks = min(frame.looks + 1, len(_POLL_SECONDS) - 1)
        return move
    members, unknown = _members(lane, frame, _listed(lane))
    if unknown:
        failure, more = frame.passing.failure, f" and {len(unknown) - 3:,} more" if unknown[3:] else ""
        warning = f"stopped partway, and so not undone: {', '.join(unknown[:3])}{more}"
        frame.passing.failure = replace(failure, message=f"{failure.message}; {warning}")
    if not members:
        lane.go(node, Phase.LEAVE)
        return None
    lane.pending.put(fields.HANDLED, "", fields.BY_UNDO)
    return forks.begin(lane, node, lane.open(node), Fanout(_ONE_AT_A_TIME, members=members))


def _listed(lane: ActiveLane) -> list[Position]:
    """The undoable steps that no earlier failure has dealt with, newest first."""
    reader = lane.reader
    numbers = range(reader.require(fields.UNDOS_LISTED), reader.get(fields.UNDOS_TAKEN) or 0, -1)
    positions = list(dict.fromkeys(reader.require_many(fields.LISTED_UNDO, list(map(str, numbers)))))
    undone = reader.get_many(fields.UNDONE_LATE, positions)
    return [position for position, is_undone in zip(positions, undone, strict=True) if not is_undone]


def _running(lane: ActiveLane, positions: Sequence[Position]) -> list[Position]:
    """Those that a task which is still running could complete: their last, or one in the fork that they end with."""
    reader, busy = lane.reader, lane.engine.workers.claimed_lanes().get(lane.reader.root, set())
    if not reader.encoded(fields.ORPHANED_CLAIM, lane.id):  # the claim on this lane is the caller's own
        busy.discard(lane.id)
    forks = {id.rsplit(".", depth)[0] for id in busy for depth in range(1, id.count("."), 2)}
    undos = reader.require_many(fields.UNDO, positions) if busy else []
    return [
        position
        for position, undo, entry in zip(
            positions, undos, reader.get_many(fields.ENTRY, (one.entry for one in undos)), strict=False
        )
        if entry
        and not (undo.has_more or entry.status.is_successful)
        and (entry.position in forks if entry.has_fork else ids.lane_of(position) in busy)
    ]


def _members(lane: ActiveLane, frame: UndoFrame, positions: Sequence[Position]) -> tuple[list[Member], list[str]]:
    """The undo of each step that has succeeded, and the names of those that were stopped with no outcome."""
    reader, ordered, unknown = lane.reader, [], []
    undos = reader.require_many(fields.UNDO, positions)
    keys = [undo.entry for undo in undos]
    stored = (
        reader.require_many(fields.ENTRY, keys),
        reader.get_many(fields.OUTPUT, keys),
        reader.get_many(fields.LATE, keys),
    )
    for position, undo, entry, output, own_late in zip(positions, undos, *stored, strict=True):
        late = own_late or (None if undo.has_more else _put_together(lane, frame, undo, entry))
        if late and late.status is StepStatus.COMPLETED and not (late.replacement or undo.has_more):
            lane.pending.put(fields.UNDONE_LATE, position, True)
            ordered.append((-late.ended, _member(lane, undo, late.output)))  # those come first
        elif entry.status is StepStatus.COMPLETED and not undo.has_more:
            ordered.append((0, _member(lane, undo, output)))
        elif undo.first and not (late and late.status is StepStatus.FAILED) and _was_stopped_partway(lane, undo, entry):
            unknown.append(undo.first[0])
    return [member for _, member in sorted(ordered, key=itemgetter(0))], unknown


def _put_together(lane: ActiveLane, frame: UndoFrame, undo: Undo, entry: Entry) -> Late | None:
    """The outcome of a fork or a loop whose last tasks have finished late."""
    if entry.status.is_successful:
        return None
    id = ids.lane_of(entry.position)
    cursor = frame.passing.retry_point if id == lane.id else lane.reader.get(fields.CURSOR, id)
    return late_results.of_step(lane, id, cursor.retry_point(), undo.entry) if cursor else None


def _member(lane: ActiveLane, undo: Undo, result: Json) -> Member:
    return Member(lane.scope.plan_of(undo.plan).nodes[undo.node], undo.number, [undo.arguments, result], undo.plan)


def _was_stopped_partway(lane: ActiveLane, undo: Undo, entry: Entry) -> bool:
    if entry.status.is_successful:
        return undo.has_more
    has_done_some = undo.first and undo.first[1] != ids.place_of(entry.position)
    if entry.status.is_open:
        entry = entries.as_it_stands(entry, lane.reader.get(fields.LANE, ids.lane_of(entry.position)))
    return bool(entry.started or has_done_some) and entry.status in (StepStatus.CANCELED, StepStatus.TIMED_OUT)
