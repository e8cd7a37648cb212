"""A failure travels outwards through a lane's open steps, until one retries, tolerates or catches it."""

import logging

from msgspec.structs import replace

from orchestrator.engine.interpreter import counting, runs, undoing
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.errors import InvalidDefinition, NotFound, WrongArguments, shortened
from orchestrator.plan import Call, Failure, Fault, Node, OnTimeout, Rules, RunStatus, Step, StepStatus, Tolerance, Try
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import (
    Attempt,
    ChildFrame,
    DeferredFailure,
    DetourFrame,
    ForkFrame,
    Passing,
    Phase,
    RunFrame,
    StepFrame,
    TryFrame,
    UndoFrame,
)
from orchestrator.store.format.ids import NEVER, NO_ENTRY, after
from orchestrator.store.requests import Ended
from orchestrator.values import Json, NotJson, serialize

logger = logging.getLogger(__name__)

_RETRIED = (StepStatus.FAILED, StepStatus.TIMED_OUT)
_STEP_STATUS = {RunStatus.TIMED_OUT: StepStatus.TIMED_OUT, RunStatus.TERMINATED: StepStatus.CANCELED}


def failure_of(error: Exception) -> Failure:
    """The failure of the step in which something was raised."""
    terminal = StepStatus.FAILED_WITH_TERMINAL_ERROR
    if isinstance(error, Fault):
        return error.failure
    if isinstance(error, NotJson | NotFound | InvalidDefinition | WrongArguments):
        return Failure(str(error), "unknown workflow" if isinstance(error, NotFound) else "error", terminal)
    logger.error("A step failed in the engine itself", exc_info=error)  # which no workflow may tolerate or catch
    return Failure(f"internal error: {type(error).__name__}: {error}", status=terminal, ends_run=RunStatus.FAILED)


def too_late(node: Node) -> str:
    """Why a step that was not started in time has failed."""
    return (
        "expired before it could start" if isinstance(node, Call) and node.timing else "timed out waiting for a worker"
    )


def timed_out(frame: StepFrame | RunFrame, message: str) -> Failure:
    """The failure of a frame whose time has run out."""
    ends_run = isinstance(frame, StepFrame) and frame.rules and frame.rules.on_timeout is OnTimeout.END_RUN
    return Failure(message, "timeout", StepStatus.TIMED_OUT, ends_run=RunStatus.TIMED_OUT if ends_run else None)


def fail(lane: ActiveLane, failure: Failure, *, depth: int | None = None, retry_point: bytes = b"") -> Ended | None:
    """Fail the frame at `depth`, by default the top one, and cancel those above it. Returns None if something handles
    the failure. Otherwise the lane keeps its cursor as it was here, where an operator's retry goes on from."""
    cursor, retry_point = lane.cursor, retry_point or fields.CURSOR.encode(lane.cursor.retry_point())
    lane.deaths = 0
    if depth is not None:
        abandon_above(lane, depth, failure)
    is_in_step = isinstance(cursor.top, StepFrame) and cursor.pc.phase is Phase.RESUME
    origin = failure.origin or lane.plan.nodes[lane.step.node if is_in_step else cursor.pc.node].origin
    passing: Failure | Ended | None = replace(failure, message=shortened(failure.message), origin=origin)
    while isinstance(passing, Failure):
        match cursor.top:
            case RunFrame() as frame:
                passing = _fail_run(lane, frame, passing, retry_point)
            case StepFrame() as frame:
                passing = _fail_step(lane, frame, passing, retry_point)
            case DetourFrame() as frame:
                _abandon(lane, passing)
                if isinstance(frame, UndoFrame):
                    passing = undoing.end(lane, frame, passing)
            case None:
                lane.pending.cancel_forks(fork.position for fork in cursor.unfinished_forks)
                lane.pending.put(fields.FAILURE, lane.id, passing)
                passing = Ended(outcome="failed", is_fatal=passing.ends_run is not None)
    if passing:
        lane.pending.put_encoded(fields.CURSOR, lane.id, retry_point)
    return passing


def abandon_above(lane: ActiveLane, depth: int, cause: Failure) -> None:
    """Cancel whatever is open inside the frame at `depth`."""
    while len(lane.cursor.frames) > depth + 1:
        _abandon(lane, cause)


def _abandon(lane: ActiveLane, cause: Failure) -> None:
    frame = lane.cursor.top
    if isinstance(frame, RunFrame):
        runs.close(lane, frame, RunStatus.TERMINATED, {}, f"its parent stopped it: {cause.reason}")
    elif isinstance(frame, DetourFrame):
        lane.cursor.frames.pop()
        lane.cursor.pc = frame.caller
    else:
        _close(lane, StepStatus.CANCELED)


def _close(lane: ActiveLane, status: StepStatus, output: Json = None, reason: str = "") -> StepFrame:
    frame = lane.close(status, None if output is None else serialize(output), reason)
    if isinstance(frame, ForkFrame):
        lane.pending.cancel_forks([frame.position])
    return frame


def _fail_run(lane: ActiveLane, frame: RunFrame, failure: Failure, retry_point: bytes) -> Failure | Ended | None:
    """End the run. Of a child run, return the failure of the step that started it, if it has one."""
    listed = 0 if frame.caller else undoing.count_listed(lane)
    if not frame.caller and undoing.is_due(lane, listed):
        undoing.begin(lane, failure, retry_point)
        return None
    status, ending = failure.run_status, failure.ending
    reason = ending.reason if ending else failure.reason
    closed = runs.close(lane, frame, status, runs.output_after(lane, failure, reason), reason, failure)
    if isinstance(closed, Ended):
        if closed.ending:
            closed.ending.undos_seen = listed
        return closed
    if ending and ending.outermost:
        lane.close(StepStatus.COMPLETED, serialize(closed.output))
        return failure
    if status is not RunStatus.COMPLETED:
        step_status = _STEP_STATUS.get(status, StepStatus.FAILED)
        return replace(failure, status=step_status, output=closed.output, ends_run=None, ending=None)
    try:
        lane.complete(lane.plan.node(lane.step.node, Step), closed.output)
        return None
    except Fault as fault:
        return fault.failure


def _fail_step(lane: ActiveLane, frame: StepFrame, failure: Failure, retry_point: bytes) -> Failure | None:
    node, reason = lane.plan.node(frame.node, Step), failure.reason
    is_own = not failure.trail or isinstance(frame, ChildFrame)  # rather than that of a step inside it
    output = failure.output if is_own and not node.view else None
    if is_own and frame.entry:
        keep_traceback(lane, frame, failure)
        trail, entry = (frame.entry.name, *failure.trail), failure.entry or frame.key
        failure = replace(failure, trail=trail, output=None, entry=entry, traceback="")
    if failure.ends_run is None:
        if isinstance(node, Try):
            try:
                if isinstance(frame, TryFrame) and _catch(lane, node, frame, failure, retry_point):
                    return None
            except Fault as fault:
                failure = fault.failure
        elif frame.rules and _may_retry(lane, frame, frame.rules, failure):
            delay = frame.rules.delay_before(frame.attempt.used + 1, failure.retry_after)
            retry(lane, failure.status, reason, delay, output)
            return None
        if node.tolerance is not Tolerance.STRICT:
            _tolerate(lane, node, failure, reason, output, retry_point)
            return None
    status = failure.status if is_own or failure.status is StepStatus.CANCELED else StepStatus.FAILED
    _close(lane, StepStatus.CANCELED if failure.ending or _is_unreached_join(lane, frame) else status, output, reason)
    return failure


def keep_traceback(lane: ActiveLane, frame: StepFrame, failure: Failure) -> None:
    if failure.traceback:
        lane.pending.put(fields.TRACEBACK, frame.key, failure.traceback)


def _is_unreached_join(lane: ActiveLane, frame: StepFrame) -> bool:
    fork = lane.reader.get(fields.FORK, frame.position) if isinstance(frame, ForkFrame) and frame.opener else None
    return bool(fork and fork.state == "broken")


def _may_retry(lane: ActiveLane, frame: StepFrame, rules: Rules, failure: Failure) -> bool:
    if frame.attempt.used >= rules.retries or failure.status not in _RETRIED or failure.kind == "died":
        return False
    if isinstance(failure.detail, dict) and failure.detail.get("type") in rules.final_types:
        return False
    first = frame.attempt.first or (frame.entry.scheduled if frame.entry else NEVER)
    return not rules.total_timeout or frame.only_alerts or lane.now() < after(first, rules.total_timeout)


def retry(
    lane: ActiveLane,
    status: StepStatus,
    reason: str,
    delay: float,
    output: Json = None,
    arguments: tuple[list[Json], dict[str, Json]] | None = None,
) -> None:
    """Close the top step's attempt, and enter the step again. Every retry, whoever asked, raises one count."""
    frame, pc, now = _close(lane, status, output, reason), lane.cursor.pc, lane.now()
    counting.to_be_retried(lane.pending, lane.cursor, frame)
    last = frame.attempt
    pc.node, pc.phase = frame.node, Phase.ENTER
    pc.block_retries += frame.has_own_positions  # so that the next child run, say, gets a position of its own
    pc.attempt = Attempt(
        number=last.number + 1,
        used=last.used + 1,
        first=last.first or (frame.entry.scheduled if frame.entry else now),
        wake=after(now, delay),
        arguments=arguments or last.arguments,
        correction=last.correction,
        corrections=last.corrections,
        prior=frame.key if status is StepStatus.TIMED_OUT and not frame.has_own_positions else NO_ENTRY,
    )


def _tolerate(lane: ActiveLane, node: Step, failure: Failure, reason: str, output: Json, retry_point: bytes) -> None:
    cursor, status = lane.cursor, failure.status
    if node.tolerance is Tolerance.OPTIONAL:
        cursor.pc.had_optional_failure = True
        status = status if failure.kind == "cancelled" else StepStatus.COMPLETED_WITH_ERRORS
    else:  # keep the part of the retry point that lies inside this step
        kept = fields.CURSOR.decode(retry_point)
        kept.frames = kept.frames[len(cursor.frames) - 1 :]
        inner = {frame.position for frame in kept.frames if isinstance(frame, RunFrame)}
        kept.unfinished_forks = [fork for fork in kept.unfinished_forks if fork.run in inner]
        kept.deferred_failures = [one for one in kept.deferred_failures if one.run in inner]
        cursor.deferred_failures.append(DeferredFailure(cursor.pc.run.position, failure, cursor.manual_retries, kept))
    lane.go_past(node, _close(lane, status, output, reason))


def _catch(lane: ActiveLane, node: Try, frame: TryFrame, failure: Failure, retry_point: bytes) -> bool:
    if not node.catch or frame.is_handling or failure.status is StepStatus.CANCELED:
        return False
    caught, pc = node.catch(lane.scope, failure, frame.retries, (lane.now() - frame.first) / 1000), lane.cursor.pc
    if caught is None:
        return False
    frame.deadline = NEVER
    if caught.then_fails:
        frame.passing = Passing(failure, fields.CURSOR.decode(retry_point))
        pc.loop_count += lane.cursor.manual_retries  # the handler may have run before a retry, and needs new positions
    if caught.retry_in is None:
        frame.is_handling = True
        lane.go(node.handler or node.body, Phase.ENTER if node.handler else Phase.LEAVE)
    else:
        counting.body_to_be_retried(lane.pending, lane.cursor, frame)
        frame.retries, frame.wake = frame.retries + 1, after(lane.now(), caught.retry_in)
        frame.highest_loop_count = max(frame.highest_loop_count, pc.loop_count)
        pc.loop_count, pc.block_retries = frame.loop_count, pc.block_retries + 1
        lane.go(node, Phase.RESUME)
    return True
