"""What a lane deals with before it goes on: deadlines, cancellations, deaths, a retry, a failed unfinished fork."""

from collections.abc import Iterator
from functools import partial

from orchestrator.engine.interpreter import failures, manual_retry, run_limits, skips, updates
from orchestrator.engine.interpreter.advance import Action
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.interpreter.nodes import calls, offers
from orchestrator.engine.interpreter.nodes.joins import JoinedFork
from orchestrator.plan import Call, Failure, StepStatus
from orchestrator.plan.traversal import first_node
from orchestrator.settings import past_limit, settings
from orchestrator.store.format.cursor import (
    CallFrame,
    DetourFrame,
    Frame,
    Phase,
    RunFrame,
    StepFrame,
    UndoFrame,
    deadline_of,
)
from orchestrator.store.format.ids import MAIN_LANE, NEVER, EntryKey
from orchestrator.store.format.states import Event
from orchestrator.store.requests import Ended, Ready


def unrecorded_first_step(lane: ActiveLane) -> Call | None:
    """A lane's first step, if it may run on the claim alone, because its entry can be made again from the plan.
    That halves the round trips of a wide fork."""
    if lane.pending.entry_count or lane.cursor.pc.phase is not Phase.ENTER or lane.cursor.manual_retries:
        return None
    node = first_node(lane.plan.nodes[lane.cursor.pc.node])
    is_held = (lane.id == MAIN_LANE and run_limits.unasked(lane)) or (lane.skips and skips.due(lane, node))
    return node if isinstance(node, Call) and node.input_is_static and not is_held else None


def actions(lane: ActiveLane) -> Iterator[Action]:
    """What to do first, in order. Each is chosen after the one before has been done."""
    claimed, events = lane.claimed, lane.claimed.events
    if events and all(event.kind == "retry" for event in events) and run_limits.lacks_permit(lane):
        yield partial(_wait_for_permit, lane)
    if events or _has_died_too_often(lane) or NEVER < claimed.deadline <= lane.now():
        yield from _handle_events(lane)
    if lane.id == MAIN_LANE and (frame := run_limits.unasked(lane)):
        yield partial(run_limits.join_line, lane, frame)


def _wait_for_permit(lane: ActiveLane) -> Ready:
    move = lane.move(Ready)
    move.keeps_events = True
    return move


def _has_died_too_often(lane: ActiveLane) -> bool:
    return lane.claimed.alone > 0 and lane.deaths >= settings().max_deaths


def _handle_events(lane: ActiveLane) -> Iterator[Action]:
    events = lane.claimed.events
    if node := unrecorded_first_step(lane):
        lane.go(node)
        yield partial(calls.enter, lane, node)
    offers.catch_up(lane)
    top = lane.cursor.top
    if events and events[0].kind == "retry":
        yield partial(manual_retry.take_up, lane)
    elif isinstance(top, StepFrame) and top.entry and not top.entry.started:
        top.entry.started = lane.claimed.interrupted
    for event in events:
        if event.kind in ("cancel", "fork"):
            yield partial(_cancel if event.kind == "cancel" else _fail_unfinished_fork, lane, event)
        elif event.kind == "update":
            yield partial(updates.take_stored, lane, EntryKey(event.position))
    yield partial(_time_out, lane, top if any(event.kind == "attempt_deadline" for event in events) else None)
    if _has_died_too_often(lane):
        message = past_limit(f"its process died {lane.deaths} times, and one more", "max_deaths")
        yield partial(failures.fail, lane, Failure(message, kind="died"))


def _cancel(lane: ActiveLane, event: Event) -> Ended | None:
    """Cancel the whole lane, or the run or step at a position."""
    if any(isinstance(frame, UndoFrame) for frame in lane.cursor.frames):
        lane.pending.request.resumes = True
        return None  # the run is ending already, and a repeated cancellation must not cost it its undos
    failure = Failure(event.reason, kind="cancelled", status=StepStatus.CANCELED)
    if event.position == lane.id:
        return failures.fail(lane, failure)
    # A child run has the position of its step. Cancelling the run, which is above, ends both.
    for depth, frame in reversed(list(enumerate(lane.cursor.frames))):
        if not isinstance(frame, DetourFrame) and frame.position == event.position:
            return failures.fail(lane, failure, depth=depth)
    return None


def _fail_unfinished_fork(lane: ActiveLane, event: Event) -> Ended | None:
    unfinished = next((one for one in lane.cursor.unfinished_forks if one.position == event.position), None)
    fork = unfinished and lane.reader.fork(unfinished.position)
    if not (unfinished and fork and fork.state == "broken"):
        return None  # the lane is still at the join, which sees the failure itself
    runs = {frame.position: depth for depth, frame in enumerate(lane.cursor.frames) if isinstance(frame, RunFrame)}
    failure = JoinedFork(lane.reader, fork).failure() or Failure("a branch failed")
    return failures.fail(lane, failure, depth=runs.get(unfinished.run, -1))


def _time_out(lane: ActiveLane, out_of_time: Frame | None) -> Ended | None:
    now = lane.now()
    for depth, frame in enumerate(lane.cursor.frames):
        if isinstance(frame, DetourFrame):
            continue
        is_queued = isinstance(frame, CallFrame) and not (frame.entry.started or frame.only_alerts)
        if NEVER < deadline_of(frame) <= now:
            cause = f"{'the run ' * isinstance(frame, RunFrame)}timed out after {round(frame.span / 1000, 1):g} s"
        elif frame is out_of_time and (offer := lane.claimed.offer):
            return failures.fail(lane, updates.silence(offer.silence / 1000))
        elif frame is out_of_time:
            cause = f"timed out after {(now - lane.claimed.interrupted) / 1000:.1f} s"
        elif isinstance(frame, CallFrame) and is_queued and NEVER < frame.queue_deadline <= now:
            cause = failures.too_late(lane.plan.nodes[frame.node])
        else:
            continue
        return failures.fail(lane, failures.timed_out(frame, cause), depth=depth)
    return None
