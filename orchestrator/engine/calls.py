"""The steps at which a lane rests: Calls and Waits."""

from msgspec.structs import replace

from orchestrator.engine import failures
from orchestrator.engine.cursor import StepFrame
from orchestrator.engine.walk import Job, Walk
from orchestrator.plan import Call, Ending, Fault, Launch, Pause, Step, StepStatus, Task, Wait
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
    if frame.queue_deadline <= now and not frame.only_alerts:
        raise Fault(failures.timed_out(frame, failures.NO_WORKER_IN_TIME))


def resume(walk: Walk, node: Call) -> Launch | Ending | None:
    """Returns what the step turns out to be, if that is a child run or the end of the run."""
    frame = walk.top
    if frame.awaits_signal:
        resume_wait(walk, node)
        return None
    wake = frame.attempt.wake
    if prior := frame.attempt.prior:
        late, straggler = walk.ledger.read_many([fields.LATE + prior, fields.STRAGGLER + walk.lane])
        if late and (outcome := records.decode_late(late)).status is StepStatus.COMPLETED:
            succeed(walk, node, outcome.output)
            return None
        if straggler and frame.attempt.awaits_prior:
            wake = walk.clock() + _STRAGGLER_POLL_MS
    given = fields.INPUT + frame.key
    stored = walk.ledger.require(given)
    work = node.work(walk, value := deserialize(stored))
    if frame.entry and not frame.entry.kind:
        frame.entry.kind = node.kind_of(value) if node.kind_of else work.name if type(work) is Task else ""
    is_due = not wake or wake <= walk.clock()
    if is_due and isinstance(work, Launch | Pause | Ending):
        return _begin_without_worker(walk, frame, work)
    route = walk.engine.router.route_call(work) if type(work) is Task else None
    if not is_due or isinstance(work, Launch | Pause | Ending):
        walk.rest("waiting", node, frame.place, route=route, fetch=given, wake=wake)
    else:
        deadline = 0 if frame.only_alerts else frame.queue_deadline
        walk.rest("ready", node, frame.place, route=route, fetch=given, queue_deadline=deadline)
        walk.job = Job(node, frame, work, stored)
    return None


def _begin_without_worker(walk: Walk, frame: StepFrame, work: Launch | Pause | Ending) -> Launch | Ending | None:
    assert frame.entry
    frame.entry.status, frame.entry.started, frame.queue_deadline = StepStatus.IN_PROGRESS, walk.clock(), 0
    walk.ledger.entries[frame.key] = frame.entry
    limit_time(walk, frame, from_now=frame.rules.timeout if frame.rules else 0)
    if not isinstance(work, Pause):
        return work
    frame.awaits_signal = True
    _pause(frame, work)
    return None


def _pause(frame: StepFrame, pause: Pause) -> None:
    until, frame.output = pause
    frame.wake = 0 if until is None else max(1, round(until * 1000), frame.attempt.wake)


def succeed(walk: Walk, node: Call, output: Json) -> None:
    frame = walk.top
    pause = node.again and node.again(walk, walk.ledger.value(fields.INPUT + frame.key), output, frame.polls + 1)
    if pause is None and not node.awaits_signal:
        walk.complete(node, output)
        return
    assert frame.entry
    frame.entry.status = StepStatus.IN_PROGRESS
    walk.ledger.entries[frame.key] = frame.entry
    walk.note(output)
    if pause is None:
        frame.awaits_signal, frame.output = True, output
        limit_time(walk, frame, from_now=frame.rules.timeout if frame.rules else 0)
    else:
        walk.count_step()
        frame.polls, frame.queue_deadline = frame.polls + 1, 0
        frame.attempt = replace(frame.attempt, wake=walk.clock() + int(pause * 1000), prior="")


def enter_wait(walk: Walk, node: Wait) -> None:
    frame = walk.open(node)
    _pause(frame, node.pause(walk, walk.read_input(node, frame)))
    limit_time(walk, frame, from_now=frame.rules.timeout if frame.rules else 0)


def resume_wait(walk: Walk, node: Step) -> None:
    frame = walk.top
    signals = walk.signal_fields(walk.name_of(node), frame.entry.name, frame.place) if frame.entry else []
    drops = walk.ledger.commit.drops
    sent = {field: one for field, one in zip(signals, walk.ledger.read_many(signals), strict=True) if one}
    if fresh := [field for field in sent if field not in drops]:
        drops += fresh
        output = deserialize(sent[fresh[-1]])
        walk.complete(node, frame.output if output is None else output)
    elif frame.wake and frame.wake <= walk.clock():
        walk.complete(node, frame.output)
    else:
        walk.rest("waiting", node, frame.place, wake=frame.wake, signals=signals)
