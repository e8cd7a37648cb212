"""A failure travels outwards through a lane's open steps, until one retries, tolerates or catches it."""

from msgspec.structs import replace

from orchestrator.engine import runs
from orchestrator.engine.cursor import AmendsFrame, Attempt, Debt, Phase, RunFrame, StepFrame, decode_cursor
from orchestrator.engine.walk import Walk
from orchestrator.errors import shortened
from orchestrator.plan import (
    ChildEnd,
    Failure,
    Fault,
    Fork,
    OnTimeout,
    RunStatus,
    Step,
    StepStatus,
    Tolerance,
    Try,
)
from orchestrator.store import fields, records
from orchestrator.store.shapes import Move
from orchestrator.values import Json, serialize

NO_WORKER_IN_TIME = "timed out waiting for a worker"

_RETRIED = (StepStatus.FAILED, StepStatus.TIMED_OUT)
_STEP_STATUS = {RunStatus.TIMED_OUT: StepStatus.TIMED_OUT, RunStatus.TERMINATED: StepStatus.CANCELED}


def timed_out(frame: StepFrame | RunFrame, message: str) -> Failure:
    ends_run = isinstance(frame, StepFrame) and frame.rules and frame.rules.on_timeout is OnTimeout.END_RUN
    return Failure(
        message, kind="timeout", status=StepStatus.TIMED_OUT, ends_run=RunStatus.TIMED_OUT if ends_run else None
    )


def capture(walk: Walk) -> bytes:
    """The lane as it is at a failure, which is where an operator's retry goes on from."""
    return records.encode(walk.cursor)


def fail(walk: Walk, failure: Failure, *, depth: int | None = None, scene: bytes | None = None) -> None:
    """Fail the frame at `depth`, by default the top one. Those above it are cancelled."""
    cursor, scene = walk.cursor, scene or capture(walk)
    walk.move = walk.job = None
    walk.deaths = 0
    while depth is not None and len(cursor.frames) > depth + 1:
        _abandon(walk, failure)
    origin = failure.origin or _origin(walk)
    passing: Failure | None = replace(failure, message=shortened(failure.message), origin=origin)
    while passing and cursor.frames:
        frame = cursor.frames[-1]
        if isinstance(frame, RunFrame):
            passing = _fail_run(walk, passing)
        elif isinstance(frame, AmendsFrame):
            _abandon(walk, passing)
        else:
            passing = _fail_step(walk, frame, passing, scene)
    if passing:
        walk.ledger.commit.cuts += [loose.place for loose in cursor.loose]
        walk.ledger.writes[fields.FAILURE + walk.lane] = records.encode(passing)
        walk.move = Move(state="failed", fatal=passing.ends_run is not None)
    if walk.move:
        walk.scene = scene


def _origin(walk: Walk) -> str:
    frames = walk.cursor.frames
    is_at_step = frames and isinstance(frames[-1], StepFrame) and walk.spot.phase is Phase.RESUME
    return walk.plan.nodes[walk.top.node if is_at_step else walk.spot.node].origin


def _abandon(walk: Walk, cause: Failure) -> None:
    frame = walk.cursor.frames[-1]
    if isinstance(frame, RunFrame):
        runs.close(walk, RunStatus.TERMINATED, {}, f"its parent stopped it: {cause.reason}")
    elif isinstance(frame, AmendsFrame):
        walk.cursor.frames.pop()
        walk.cursor.spot = frame.caller
    else:
        _close(walk, StepStatus.CANCELED)


def _close(walk: Walk, status: StepStatus, output: Json = None, reason: str = "") -> StepFrame:
    frame = walk.close(status, None if output is None else serialize(output), reason)
    if frame.entry and frame.entry.has_fork:
        walk.ledger.commit.cuts.append(frame.place)
    return frame


def _fail_run(walk: Walk, failure: Failure) -> Failure | None:
    """End the run. Returns the failure of the step that started it, if there is one."""
    status, ending = failure.run_status, failure.ending
    reason = ending.reason if ending else failure.reason
    run_id = fields.public_id(walk.ledger.root, walk.spot.run.place)
    output = runs.output_after(walk, failure, reason)
    node = runs.close(walk, status, output, reason)
    if node is None:
        return None
    shaped = runs.shaped(node, ChildEnd(run_id, output))
    if ending and ending.outermost:
        walk.close(StepStatus.COMPLETED, serialize(shaped))
        return failure
    if status is RunStatus.COMPLETED:
        try:
            walk.complete(node, shaped)
        except Fault as fault:
            return fault.failure
        return None
    step_status = _STEP_STATUS.get(status, StepStatus.FAILED)
    return replace(failure, status=step_status, output=shaped, ends_run=None, ending=None)


def _fail_step(walk: Walk, frame: StepFrame, failure: Failure, scene: bytes) -> Failure | None:
    node = walk.plan.nodes[frame.node]
    assert isinstance(node, Step)
    is_own = not failure.trail or bool(frame.entry and frame.entry.has_child)  # rather than that of a step inside it
    reason = failure.reason
    output = failure.output if is_own and not node.view else None
    if is_own and frame.entry:
        failure = replace(failure, trail=(frame.entry.name, *failure.trail), output=None)
    if failure.ends_run is None:
        if isinstance(node, Try):
            try:
                if _catch(walk, node, frame, failure):
                    return None
            except Fault as fault:
                failure = fault.failure
        elif _may_retry(walk, frame, failure):
            assert frame.rules
            delay = frame.rules.delay_before(frame.attempt.used + 1, failure.retry_after)
            retry(walk, failure.status, reason, delay, output)
            return None
        if node.tolerance is not Tolerance.STRICT:
            _tolerate(walk, node, failure, reason, output, scene)
            return None
    _close(walk, _status_of(walk, node, frame, failure, is_own), output, reason)
    return failure


def _status_of(walk: Walk, node: Step, frame: StepFrame, failure: Failure, is_own: bool) -> StepStatus:
    if failure.ending:
        return StepStatus.CANCELED
    if isinstance(node, Fork) and frame.opener and (fork := walk.ledger.fork(frame.place)) and fork.broken:
        return StepStatus.CANCELED  # a join of its own, which was never reached
    return failure.status if is_own or failure.status is StepStatus.CANCELED else StepStatus.FAILED


def _may_retry(walk: Walk, frame: StepFrame, failure: Failure) -> bool:
    rules, attempt = frame.rules, frame.attempt
    if not rules or attempt.used >= rules.retries or failure.status not in _RETRIED or failure.kind == "died":
        return False
    if isinstance(failure.detail, dict) and failure.detail.get("type") in rules.final_types:
        return False
    first = attempt.first or (frame.entry.scheduled if frame.entry else 0)
    return not rules.total_timeout or frame.only_alerts or walk.clock() < first + rules.total_timeout * 1000


def retry(
    walk: Walk,
    status: StepStatus,
    reason: str,
    delay: float,
    output: Json = None,
    arguments: tuple[list[Json], dict[str, Json]] | None = None,
) -> None:
    """Close the top step's attempt, and enter the step again. Every retry, whoever asked, raises one count."""
    frame, spot, now = _close(walk, status, output, reason), walk.spot, walk.clock()
    last = frame.attempt
    spot.node, spot.phase = frame.node, Phase.ENTER
    spot.attempt = Attempt(
        number=last.number + 1,
        used=last.used + 1,
        first=last.first or (frame.entry.scheduled if frame.entry else now),
        wake=now + int(delay * 1000),
        arguments=arguments or last.arguments,
        prior=frame.key if status is StepStatus.TIMED_OUT and not frame.begun else "",
    )
    if frame.begun:
        spot.round += 1  # the next child run gets a place of its own


def _tolerate(walk: Walk, node: Step, failure: Failure, reason: str, output: Json, scene: bytes) -> None:
    cursor, spot, status = walk.cursor, walk.spot, failure.status
    if node.tolerance is Tolerance.OPTIONAL:
        spot.flawed = True
        status = status if failure.kind == "cancelled" else StepStatus.COMPLETED_WITH_ERRORS
    else:
        kept = decode_cursor(scene)
        kept.frames = kept.frames[len(cursor.frames) - 1 :]
        inner = {frame.place for frame in kept.frames if isinstance(frame, RunFrame)}
        kept.loose = [loose for loose in kept.loose if loose.run in inner]
        kept.debts = [debt for debt in kept.debts if debt.run in inner]
        cursor.debts.append(Debt(spot.run.place, failure, cursor.epoch, kept))
    walk.go_past(node, _close(walk, status, output, reason))


def _catch(walk: Walk, node: Try, frame: StepFrame, failure: Failure) -> bool:
    guard, spot = frame.guard, walk.spot
    if not (guard and node.catch) or guard.is_handling or failure.status is StepStatus.CANCELED:
        return False
    caught = node.catch(walk, failure, guard.retries, (walk.clock() - guard.first) / 1000)
    if caught is None:
        return False
    frame.deadline = 0
    if caught.retry_in is None:
        guard.is_handling = True
        walk.go(node.handler or node.body, Phase.ENTER if node.handler else Phase.LEAVE)
        return True
    guard.retries, guard.highest_lap = guard.retries + 1, max(guard.highest_lap, spot.lap)
    spot.lap, spot.round = guard.lap, spot.round + 1
    frame.wake = walk.clock() + int(caught.retry_in * 1000)
    walk.go(node, Phase.RESUME)
    return True
