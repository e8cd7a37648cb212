"""Steps whose work takes a worker's slot. The driver does the work, and brings its outcome back here."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.engine.interpreter import failures
from orchestrator.engine.interpreter.lane import ActiveLane, Next, RunCall
from orchestrator.engine.interpreter.nodes import blocks, children, offers, replacements, waits
from orchestrator.masking import without_secrets
from orchestrator.plan import Call, Ending, Failure, Fault, Launch, Pause, Replacement, StepStatus, Task, Work
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import CallFrame
from orchestrator.store.format.ids import MAIN_LANE, NEVER, NO_ENTRY, Millis, after, follows_reset
from orchestrator.store.requests import Ended, Ready
from orchestrator.values import Encoded, Json, deserialize, edited

_LARGE_BYTES = 64 * 1024
_OWN_IDS = ("id", "correlation_id")


class Succeeded(Struct):
    output: Json
    was_told: bool = False  # that it is cancelled, so it may have returned with its work half done


class RetryWanted(NamedTuple):
    """The task called `self.retry()`."""

    failure: Failure
    delay: float
    arguments: tuple[list[Json], dict[str, Json]] | None


Outcome = Succeeded | Replacement | RetryWanted | Failure


def enter(lane: ActiveLane, node: Call) -> None:
    """Open an attempt, and record its input and deadlines."""
    frame = lane.open_call(node)
    lane.read_input(node, frame)
    frame.has_secret = lane.scope.has_read_secret
    lane.limit_time(frame, is_begun=False)
    if node.timing:
        earliest, latest = node.timing(lane.scope, (frame.attempt.first or _queued(lane, frame)) / 1000)
        if earliest and not frame.attempt.number:
            frame.attempt = replace(frame.attempt, wake=after(NEVER, earliest))
        frame.queue_deadline = NEVER if latest is None else max(Millis(1), after(NEVER, latest))
    elif frame.rules and frame.rules.queue_timeout:
        frame.queue_deadline = after(_queued(lane, frame), frame.rules.queue_timeout)
    if frame.queue_deadline and frame.queue_deadline <= lane.now() and not frame.only_alerts:
        raise Fault(failures.timed_out(frame, failures.too_late(node)))


def _queued(lane: ActiveLane, frame: CallFrame) -> Millis:
    """A branch's first step was queued before anything knew its rules, so it is judged as it is taken."""
    claimed = lane.claimed
    is_first = lane.pending.entry_count == 1 and claimed.target == lane.id != MAIN_LANE
    return claimed.born if is_first and not (claimed.events or claimed.deaths) else max(lane.now(), frame.attempt.wake)


def resume(lane: ActiveLane, node: Call, frame: CallFrame) -> Next | None:
    """Wait out a delay, use the result of an earlier attempt that finished late, or ask for the work to be run."""
    wake, awaits_orphan = frame.attempt.wake, False
    if frame.attempt.prior:
        # In this order, since a claim leaves its outcome as it ends.
        is_running = lane.reader.get(fields.ORPHANED_CLAIM, lane.id)
        late = lane.reader.get(fields.LATE, frame.attempt.prior)
        if late and late.status is StepStatus.COMPLETED:
            return finish(lane, node, frame, late.replacement or Succeeded(late.output))
        if awaits_orphan := bool(is_running and frame.attempt.awaits_prior):
            # This is no wait for a worker, which begins when it is over.
            wake, frame.queue_deadline = NEVER, frame.queue_deadline if node.timing else NEVER
        elif frame.rules and frame.rules.queue_timeout and not (frame.queue_deadline or node.timing):
            frame.queue_deadline = after(lane.now(), frame.rules.queue_timeout)
    stored = lane.reader.require_encoded(fields.INPUT, frame.key)
    if is_large := len(stored) > _LARGE_BYTES:
        lane.scope.assembled.clear()  # which it was most likely made from
    work = work_of(lane, node, given := fields.INPUT.decode(stored), frame.attempt.corrections)
    if not frame.entry.kind:
        frame.entry.kind = node.kind_of(given) if node.kind_of else work.name if isinstance(work, Task) else ""
    has_task = isinstance(work, Task) and lane.claimed.claim and lane.engine.router.task(work.name)
    is_plain = has_task and not (frame.entry.polled or lane.cursor.pc.run.is_test)
    if not (is_plain or awaits_orphan) and (offered := offers.offer(lane, node, frame, work)):
        return offered
    route = lane.engine.router.route_call(work) if isinstance(work, Task) else None
    if awaits_orphan or (wake and wake > lane.now()):
        waiting = lane.sleep(node, wake, route)
        waiting.fetch, waiting.awaits_orphan = fields.INPUT.name(frame.key), awaits_orphan
        waiting.queue_deadline = frame.queue_deadline if node.timing else NEVER
        return waiting
    if not isinstance(work, Task) and isinstance(work, Launch | Pause | Ending):
        return _act_as_other_step(lane, node, frame, work)
    move = lane.move(Ready, node, route)
    move.fetch, move.queue_deadline = fields.INPUT.name(frame.key), NEVER if frame.only_alerts else frame.queue_deadline
    return RunCall(move, node, frame, _encoded(work) if is_large and isinstance(work, Task) else work, stored)


def work_of(lane: ActiveLane, node: Call, given: Json, corrections: int = 0) -> Work:
    """A task loses any id of its own that was for another input, or for the time before a restart."""
    work = node.work(lane.scope, given)
    if isinstance(work, Task) and work.request and (corrections or follows_reset(lane.cursor.pc.prefix)):
        return replace(work, request={key: value for key, value in work.request.items() if key not in _OWN_IDS})
    return work


def _encoded(task: Task) -> Task:
    """The task gets a copy of its arguments, so ours need not wait in memory beside that."""

    def kept(value: Json) -> Json:
        return Encoded(value) if type(value) in (dict, list) else value

    return replace(task, args=tuple(map(kept, task.args)), kwargs={key: kept(one) for key, one in task.kwargs.items()})


def _act_as_other_step(lane: ActiveLane, node: Call, frame: CallFrame, work: Launch | Pause | Ending) -> Next | None:
    frame.entry.status, frame.entry.started = StepStatus.IN_PROGRESS, lane.now()
    lane.pending.put_entry(frame.key, frame.entry)
    if isinstance(work, Ending):
        return blocks.stop(lane, node, work)
    if isinstance(work, Pause):
        waits.begin(lane, frame, work, has_worked=True)
        return None
    lane.limit_time(frame, is_begun=True)
    return children.start(lane, frame, work)


def with_secrets(lane: ActiveLane, node: Call, frame: CallFrame, stored: bytes, secrets: list[str]) -> Json:
    """A step's real input. A corrected one gets each secret whose place it has left as it was."""
    with_placeholders = node.input(lane.scope) if frame.attempt.correction else None
    lane.scope.revealed = secrets
    real = node.input(lane.scope)
    return edited(real, with_placeholders, deserialize(stored)) if frame.attempt.correction else real


def polled_input(lane: ActiveLane, frame: CallFrame, secrets: list[str]) -> Json:
    """What a poller gets. The secrets in it are added to `secrets`."""
    node, stored = lane.plan.node(frame.node, Call), lane.reader.require_encoded(fields.INPUT, frame.key)
    try:
        given = with_secrets(lane, node, frame, stored, secrets) if frame.has_secret else deserialize(stored)
        return work.kwargs if isinstance(work := node.work(lane.scope, given), Task) else given
    except Fault as fault:
        raise Fault(replace(fault.failure, message=without_secrets(fault.failure.message, secrets))) from None
    finally:
        lane.scope.revealed = None


def finish(lane: ActiveLane, node: Call, frame: CallFrame, outcome: Outcome) -> Ended | None:
    """Go on from the outcome of a step's work."""
    if isinstance(outcome, Failure):
        return failures.fail(lane, outcome)
    if isinstance(outcome, Replacement):
        replacements.begin(lane, node, outcome)
        return None
    if isinstance(outcome, RetryWanted):
        failures.keep_traceback(lane, frame, outcome.failure)
        failures.retry(lane, StepStatus.FAILED, outcome.failure.message, outcome.delay, None, outcome.arguments)
        return None
    output, again = outcome.output, node.again
    pause = again(lane.scope, lane.reader.require(fields.INPUT, frame.key), output, frame.polls + 1) if again else None
    if pause is None and not node.awaits_signal:
        lane.complete(node, output)
        return None
    frame.entry.status = StepStatus.IN_PROGRESS
    lane.pending.put_entry(frame.key, frame.entry)
    lane.scope.note(output)
    if pause is None:
        waits.begin(lane, frame, Pause(None, output), has_worked=True)
        return None
    lane.count_step()
    frame.polls, frame.queue_deadline = frame.polls + 1, NEVER
    frame.attempt = replace(frame.attempt, wake=after(lane.now(), pause), prior=NO_ENTRY)
    return None


def finish_again(lane: ActiveLane, done: RunCall, outcome: Outcome) -> Iterator[Callable[[], Ended | None]]:
    """What brings an outcome to the lane as it is stored, after the commit that held it was refused."""
    if not lane.pending.entry_count:  # a first step, which had run on its claim alone
        lane.go(done.node)
        yield partial(enter, lane, done.node)
    if isinstance(frame := lane.cursor.top, CallFrame):
        entry, worked = frame.entry, done.frame.entry
        entry.kind, entry.scheduled = worked.kind, worked.scheduled
        entry.started, entry.worker, lane.deaths = worked.started, worked.worker, 0
        yield partial(finish, lane, done.node, frame, outcome)
