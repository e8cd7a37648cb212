"""A task that no Celery worker has is offered to pollers. Its step holds no slot, and an update ends it.

Polls and hand-backs change the lane's `offer` and leave its cursor alone, so that each is one call of Redis.
"""

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.state import entries
from orchestrator.plan import NO_RULES, Call, Task
from orchestrator.plan.polling import Polling
from orchestrator.record import TaskQueue
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import CallFrame
from orchestrator.store.format.ids import NEVER
from orchestrator.store.format.records import Polled
from orchestrator.store.format.states import Limiter, Offer
from orchestrator.store.offers import ACTIVE_MS, queue_name
from orchestrator.store.requests import Ready, Waiting

_RESPONSE_SECONDS = 3600
_PLAIN = Polling()


def _is_wanted(lane: ActiveLane, frame: CallFrame, work: object) -> bool:
    """A poller takes one object, which a canvas's call is not."""
    if lane.cursor.pc.run.is_test:
        return isinstance(work, Task) or (callable(work) and frame.entry.kind not in (_polling(lane).performed or ()))
    if not isinstance(work, Task) or work.args or work.is_exact:
        return False
    return lane.engine.router.is_for_pollers(work.name)


def offer(lane: ActiveLane, node: Call, frame: CallFrame, work: object) -> Ready | Waiting | None:
    """If the open step is for pollers, leave it to them from when any delay before it has passed."""
    if frame.entry.polled and lane.claimed.offer:  # an event has turned out not to end it
        offered = lane.claimed.offer
    elif _is_wanted(lane, frame, work):
        offered = _new_offer(lane, frame, work.name if isinstance(work, Task) else frame.entry.kind)
    else:
        if frame.entry.polled:  # a Celery worker has come for it first
            frame.entry.polled = None
            lane.pending.put_entry(frame.key, frame.entry)
        return None
    wake = max(frame.attempt.wake, ids.Millis(offered.updated + offered.callback))
    move = lane.sleep(node, wake) if wake > lane.now() else lane.move(Ready, node)
    move.fetch, move.offer = fields.INPUT.name(frame.key), offered
    move.queue_deadline = NEVER if frame.only_alerts else frame.queue_deadline
    return move


def _new_offer(lane: ActiveLane, frame: CallFrame, task: str) -> Offer:
    entry, rules, polling = frame.entry, frame.rules or NO_RULES, _polling(lane)
    queue, silence = TaskQueue(task, _domain(lane, polling, task)), rules.response_timeout or _RESPONSE_SECONDS
    entry.polled = Polled(queue.domain, silence, _retried(lane, frame), frame.has_secret)
    lane.pending.put_entry(frame.key, entry)
    made = Offer(retries=entry.retries, silence=int(silence * 1000), timeout=int(rules.timeout * 1000))
    made.priority, made.deadline = polling.priority, lane.cursor.deadline()
    if polling.performed is None:
        made.queue, entry.title = queue_name(queue), task
    if rules.timeout and frame.only_alerts:
        made.alert = f"{entry.name} has taken more than its {rules.timeout:g} s"
    if rules.rate or rules.concurrency:
        made.limiter = Limiter.of_steps(rules.limit_name or task, rules.concurrency, rules.rate, rules.rate_period)
    return made


def _polling(lane: ActiveLane) -> Polling:
    return lane.scope.polling() or _PLAIN


def _domain(lane: ActiveLane, polling: Polling, task: str) -> str:
    """The first that has a poller, or else the last."""
    *preferred, last = polling.choices(task)
    polls = lane.engine.offers.poll_data(task) if preferred else []
    active = {poll.queue.domain for poll in polls if poll.queue.domain and poll.time > lane.now() - ACTIVE_MS}
    return next((domain for domain in preferred if domain in active), last)


def _retried(lane: ActiveLane, frame: CallFrame) -> str:
    """The task id of the attempt before, which is nearly always the lane's last entry."""
    place = ids.place_of(frame.position)
    for number in reversed(range(ids.number_of(frame.key)) if frame.attempt.number else ()):
        entry = lane.reader.entry(ids.entry_key(lane.id, number))
        if entry and ids.place_of(entry.position) == place:
            return entries.task_id(lane.reader.root, entry)
    return ""


def catch_up(lane: ActiveLane) -> None:
    """Bring the open step up to date with what pollers have done since it was offered."""
    frame, offered = lane.cursor.top, lane.claimed.offer
    if not (offered and isinstance(frame, CallFrame)):
        return
    frame.entry, ends = entries.with_polls(frame.entry, offered), ids.Millis(offered.started + offered.timeout)
    if offered.started:
        frame.queue_deadline = NEVER
    if offered.started and offered.timeout and not NEVER < frame.deadline <= ends:
        frame.deadline, frame.span = ends, offered.timeout
