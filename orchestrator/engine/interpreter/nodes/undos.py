"""Undo. Each undoable step is listed in its run. If the run fails, a fork runs their undos one at a time."""

from collections.abc import Iterator, Sequence

from orchestrator.engine.interpreter.lane import ActiveLane, Next
from orchestrator.engine.interpreter.nodes import forks
from orchestrator.plan import Fanout, Fault, ForkPolicy, Member, PlanChanged, StepStatus, Undoable
from orchestrator.plan.undo import UndoFork
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Phase, UndoableFrame, UndoFrame
from orchestrator.store.format.ids import Position
from orchestrator.store.format.records import Undo
from orchestrator.store.requests import Ready, Waiting

_POLL_SECONDS = (0.1, 0.2, 0.4, 0.8, 1.5, 3, 5)
_ONE_AT_A_TIME = ForkPolicy(limit=1, on_failure="finish")


def enter_undoable(lane: ActiveLane, node: Undoable) -> None:
    pc = lane.cursor.pc
    if pc.run.position:
        cause = "undoable() needs a run of its own, and cannot be used in a sub-workflow"
        raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
    undo = Undo(pc.plan, node.undo.id, pc.number + pc.suffix, node.arguments(lane.scope))
    lane.cursor.turn_into(lane.open(node), UndoableFrame).undo = undo
    lane.go(node.body)


def leave_undoable(lane: ActiveLane, node: Undoable, frame: UndoableFrame) -> None:
    lane.pending.list_undo(frame.position)  # again, since undos go by the order in which their steps ended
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
    members = [member for _, member in sorted(_members(lane, _listed(lane)), key=lambda one: one[0])]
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
    # In this order, since a cancellation moves a claim from the one to the other.
    lanes = list(map(ids.lane_of, positions))
    states, orphans = lane.reader.get_many(fields.LANE, lanes), lane.reader.get_many(fields.ORPHANED_CLAIM, lanes)
    return [
        position
        for position, id, state, orphan in zip(positions, lanes, states, orphans, strict=True)
        if orphan or (id != lane.id and state and state.state == "running")
    ]


def _members(lane: ActiveLane, positions: Sequence[Position]) -> Iterator[tuple[int, Member]]:
    """The undo of each step that has succeeded, with a key that puts those first which finished late."""
    reader = lane.reader
    undos = reader.get_many(fields.UNDO, positions)
    keys = [undo.entry if undo else "" for undo in undos]
    outcomes = (
        reader.get_many(fields.ENTRY, keys),
        reader.get_many(fields.OUTPUT, keys),
        reader.get_many(fields.LATE, keys),
    )
    for position, undo, entry, output, late in zip(positions, undos, *outcomes, strict=True):
        if undo and entry and entry.status is StepStatus.COMPLETED:
            order = 0
        elif undo and late and late.status is StepStatus.COMPLETED:
            order, output = -late.ended, late.output
            lane.pending.put(fields.UNDONE_LATE, position, True)
        else:
            continue
        yield (
            order,
            Member(lane.scope.plan_of(undo.plan).nodes[undo.node], undo.number, [undo.arguments, output], undo.plan),
        )
