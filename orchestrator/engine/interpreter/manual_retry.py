"""An operator's retry: a lane goes on from its retry point, or from where it was cancelled."""

from msgspec.structs import replace

from orchestrator.engine.interpreter import counting, repairs, undoing
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.state import entries
from orchestrator.plan import RunStatus, StepStatus
from orchestrator.record import Remedy, Setback
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import (
    Attempt,
    ChildFrame,
    Cursor,
    DeferredFailure,
    DetourFrame,
    ForkFrame,
    PauseFrame,
    Phase,
    RerunFrame,
    RunFrame,
    StepFrame,
    TryFrame,
    UndoableFrame,
)
from orchestrator.store.format.ids import NEVER, Millis

_SETBACKS_KEPT = 25


def take_up(lane: ActiveLane) -> None:
    lane.cursor.manual_retries += 1
    lane.deaths, point = 0, lane.cursor.retry_point()
    lane.cursor.pc, lane.cursor.frames = point.pc, point.frames
    _reopen(lane, lane.cursor)


def rerun(lane: ActiveLane, deferred: DeferredFailure) -> None:
    """Go back to run the step of a deferred failure again, now that the steps after it have ended."""
    cursor, point = lane.cursor, deferred.retry_point
    failed = next(frame for frame in point.frames if isinstance(frame, StepFrame))
    cursor.deferred_failures.remove(deferred)
    cursor.frames += [RerunFrame(cursor.pc, failed.node), *point.frames]
    cursor.pc = point.pc
    cursor.unfinished_forks += point.unfinished_forks
    cursor.deferred_failures += point.deferred_failures
    _reopen(lane, point)


def _reopen(lane: ActiveLane, point: Cursor) -> None:
    frames, now = list(point.frames), lane.now()
    if due := repairs.due(lane, frames):
        del frames[frames.index(due.frame) :]
        repairs.leave_child_runs(lane, point, due.frame)
        _enter_again(lane, due.frame)
    elif isinstance(top := point.top, StepFrame) and lane.cursor.pc.phase is Phase.RESUME and _starts_over(top):
        frames.pop()
        _enter_again(lane, top)
    lane.pending.reopen_forks(fork.position for fork in point.unfinished_forks)
    for frame in frames:
        if isinstance(frame, DetourFrame):
            continue
        frame.deadline = Millis(now + frame.span) if frame.deadline else NEVER
        if isinstance(frame, RunFrame):
            header = lane.reader.require(fields.HEADER, frame.position)
            status = header.status if header.ended else RunStatus.TERMINATED  # a cancelled lane leaves its headers
            header.setbacks = _after(header.setbacks, status, header.ended or lane.claimed.ended, now, header.reason)
            header.status, header.ended, header.end_entry = RunStatus.RUNNING, NEVER, None
            header.reason = header.failure_kind = ""
            lane.pending.put(fields.HEADER, frame.position, header)
            lane.pending.put(fields.RUN_OUTPUT, frame.position, {})  # a drop would undo an end in this commit
        elif frame.entry:
            stored = entries.as_it_stands(lane.reader.entry(frame.key) or frame.entry, lane.claimed)
            counting.taken_up(lane.pending, frame, stored.status)
            frame.entry.setbacks = _after(stored.setbacks, stored.status, stored.ended, now)
            lane.pending.put_entry(frame.key, frame.entry)
        if isinstance(frame, ForkFrame):
            lane.pending.reopen_forks([frame.position])
        elif isinstance(frame, TryFrame):
            frame.retries, frame.first = 0, now
        elif isinstance(frame, UndoableFrame) and undoing.has_run(lane, frame):
            frame.undo = None
    if due and due.repair.remedy is Remedy.CORRECTED:
        pc = lane.cursor.pc
        pc.attempt = replace(pc.attempt, correction=due.id, corrections=pc.attempt.corrections + 1)
    elif due and due.repair.remedy:
        repairs.conclude(lane, due.frame, due.repair)


def _after(earlier: tuple[Setback, ...], status: str, ended: int, now: int, reason: str = "") -> tuple[Setback, ...]:
    """The end that is being undone, which the record keeps."""
    return (*earlier, Setback(status, ended, now, reason))[-_SETBACKS_KEPT:] if ended else earlier


def _starts_over(frame: StepFrame) -> bool:
    if isinstance(frame, PauseFrame):
        return not frame.has_worked
    return isinstance(frame, ChildFrame) or not frame.has_own_positions


def _enter_again(lane: ActiveLane, frame: StepFrame) -> None:
    lane.cursor.frames.pop()
    pc, last = lane.cursor.pc, frame.attempt
    prior, awaits_prior = last.prior, last.awaits_prior
    if stored := frame.key and lane.reader.entry(frame.key):
        if not lane.pending.find_entry(frame.key):  # or it is a first step, which has only now been counted
            counting.taken_up(lane.pending, frame, stored.status)
        if stored.status.is_open:  # its lane was cancelled, which the entry must show once the lane runs again
            lane.pending.put_entry(frame.key, stored := entries.as_it_stands(stored, lane.claimed))
        if stored.started:
            prior, awaits_prior = frame.key, stored.status in (StepStatus.CANCELED, StepStatus.TIMED_OUT)
    pc.node, pc.phase = frame.node, Phase.ENTER
    pc.block_retries += frame.has_own_positions
    pc.attempt = Attempt(number=last.number + 1, prior=prior, awaits_prior=awaits_prior)
    pc.attempt = replace(pc.attempt, correction=last.correction, corrections=last.corrections)
