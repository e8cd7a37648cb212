"""The steps at which a lane rests: Calls and Waits."""

from orchestrator.engine import failures
from orchestrator.engine.cursor import StepFrame
from orchestrator.engine.walk import Job, Walk
from orchestrator.plan import Call, Fault, Step, StepStatus, Task, Wait
from orchestrator.store import fields, records
from orchestrator.values import Json, deserialize

_STRAGGLER_POLL_MS = 250


def limit_time(walk: Walk, frame: StepFrame, *, from_now: float = 0) -> None:
    """Give an open step the deadline of its rules: that of all attempts, or an earlier one of its own."""
    rules, now = frame.rules, walk.clock()
    if rules:
        ends = [(frame.attempt.first or now) + int(rules.total_timeout * 1000)] if rules.total_timeout else []
        ends += [max(now, frame.attempt.wake) + int(from_now * 1000)] if from_now else []
        frame.deadline = min(ends, default=0)
        frame.span = frame.deadline and frame.deadline - now


def enter(walk: Walk, node: Call) -> None:
    frame = walk.open(node)
    walk.read_input(node, frame)
    if frame.rules:
        limit_time(walk, frame)
        if frame.rules.queue_timeout:
            _limit_queueing(walk, frame, int(frame.rules.queue_timeout * 1000))


def _limit_queueing(walk: Walk, frame: StepFrame, allowed: int) -> None:
    """A branch's first step was queued before anything knew its rules, so it is judged as it is taken."""
    held, now = walk.held, walk.clock()
    was_queued = walk.count == 1 and held.at == held.id != fields.MAIN_LANE and not (held.events or held.deaths)
    frame.queue_deadline = (held.born if was_queued else max(now, frame.attempt.wake)) + allowed
    if frame.queue_deadline <= now:
        raise Fault(failures.timed_out(frame, failures.NO_WORKER_IN_TIME))


def resume(walk: Walk, node: Call) -> None:
    frame = walk.top
    if frame.awaits_signal:
        resume_wait(walk, node)
        return
    wake = frame.attempt.wake
    if prior := frame.attempt.prior:
        late, straggler = walk.ledger.read_many([fields.LATE + prior, fields.STRAGGLER + walk.lane])
        if late and (outcome := records.decode_late(late)).status is StepStatus.COMPLETED:
            succeed(walk, node, outcome.output)
            return
        if straggler and frame.attempt.awaits_prior:
            wake = walk.clock() + _STRAGGLER_POLL_MS
    given = fields.INPUT + frame.key
    work = node.work(walk, walk.ledger.value(given))
    task = work.name if type(work) is Task else None
    if frame.entry and not frame.entry.kind and task:
        frame.entry.kind = task
    route = walk.engine.router.route(task)
    if wake and wake > walk.clock():
        walk.rest("waiting", node, frame.place, route=route, fetch=given, wake=wake)
    else:
        walk.rest("ready", node, frame.place, route=route, fetch=given, queue_deadline=frame.queue_deadline)
        walk.job = Job(node, frame, work)


def succeed(walk: Walk, node: Call, output: Json) -> None:
    if not node.awaits_signal:
        walk.complete(node, output)
        return
    frame = walk.top
    assert frame.entry
    frame.awaits_signal, frame.output, frame.entry.status = True, output, StepStatus.IN_PROGRESS
    walk.ledger.entries[frame.key] = frame.entry
    walk.note(output)
    limit_time(walk, frame, from_now=frame.rules.timeout if frame.rules else 0)


def enter_wait(walk: Walk, node: Wait) -> None:
    frame = walk.open(node)
    until, frame.output = node.pause(walk, walk.read_input(node, frame))
    frame.wake = 0 if until is None else max(1, round(until * 1000), frame.attempt.wake)
    limit_time(walk, frame, from_now=frame.rules.timeout if frame.rules else 0)


def resume_wait(walk: Walk, node: Step) -> None:
    frame = walk.top
    signal = walk.field(fields.SIGNAL, walk.name_of(node)) if node.name else ""
    drops = walk.ledger.commit.drops
    if signal and signal not in drops and (sent := walk.ledger.read(signal)):
        drops.append(signal)
        output = deserialize(sent)
        walk.complete(node, frame.output if output is None else output)
    elif frame.wake and frame.wake <= walk.clock():
        walk.complete(node, frame.output)
    else:
        walk.rest("waiting", node, frame.place, wake=frame.wake, signal=signal)
