"""What a run that is under way waits for."""

from collections.abc import Sequence
from datetime import UTC, datetime

from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.runtime.routing import queue_of
from orchestrator.errors import did_you_mean
from orchestrator.record import Cause, StepRecord, Waiting
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import CallFrame, Cursor, PauseFrame, StepFrame, TryFrame
from orchestrator.store.format.ids import LaneId
from orchestrator.store.format.states import Lane
from orchestrator.store.offers import queue_named

_LANES_READ = 10_000
_LAST_MOMENT = 253_402_300_799_000  # of the year 9999


def waiting_for(run: StoredRun) -> list[Waiting]:
    """Each thing that the run's live lanes wait for, with the steps that do."""
    names, total = run.reader.live_lanes(f"{run.position}_" if run.position else "", _LANES_READ)
    unread = total - len(names)
    names = [run.header.lane, *names] if run.position else names
    found: dict[tuple[Cause, str], dict[LaneId, Lane]] = {}
    causes = _Causes(run)
    for id, lane in zip(names, run.reader.get_many(fields.LANE, names), strict=True):
        if lane and (cause := causes.of(id, lane)):
            found.setdefault(cause, {})[id] = lane
    waits = [_waiting(run, *cause, lanes) for cause, lanes in found.items()]
    return [*waits, Waiting(Cause.UNREAD, "", "branches", unread)] if unread > 0 else waits


def takes_signal(run: StoredRun, step: StepRecord) -> bool:
    """Whether the step is waiting, and a signal would complete it."""
    lane = run.reader.get(fields.LANE, step.lane) if step.status.is_open else None
    return bool(lane and lane.signal and lane.target == step.position)


class _Causes:
    """Looks up once what many lanes have in common."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._queues: dict[str, tuple[Cause, str]] = {}
        self._offers: dict[str, tuple[Cause, str]] = {}
        self._timers: dict[tuple[str, bool], Cause] = {}

    def of(self, id: LaneId, lane: Lane) -> tuple[Cause, str] | None:
        """A cause and its subject. That of a timer is the step, so that its lanes stay together whenever each wakes."""
        if lane.state == "running":
            return Cause.RUNNING, lane.worker_name
        if lane.state == "polled" and lane.offer:
            return Cause.RUNNING, lane.offer.worker or "a poller"
        if lane.state == "offered":
            if lane.queue not in self._offers:
                self._offers[lane.queue] = _offered(self._run, lane.queue)
            return self._offers[lane.queue]
        if lane.state == "paused":
            return Cause.PAUSED, ""
        if lane.state == "ready":
            if lane.route not in self._queues:
                is_consumed = self._run.engine.router.consumers(lane.route)
                self._queues[lane.route] = Cause.QUEUED if is_consumed else Cause.NO_WORKER, queue_of(lane.route)
            return self._queues[lane.route]
        if lane.state == "throttled" and lane.limiter:
            return Cause.THROTTLED, lane.limiter.name
        if lane.state == "waiting" and lane.awaits_orphan:
            return Cause.ORPHAN, ""
        if lane.state == "waiting" and lane.offer and lane.offer.callback:
            return Cause.CALLBACK, lane.label
        if lane.state == "waiting" and lane.wake:
            if (step := (lane.label, bool(lane.signal))) not in self._timers:
                self._timers[step] = Cause.RETRY if _is_retry(self._run.reader.get(fields.CURSOR, id)) else Cause.TIMER
            return self._timers[step], lane.label
        return (Cause.SIGNAL, lane.awaited_signal) if lane.signal else None


def _offered(run: StoredRun, name: str) -> tuple[Cause, str]:
    if not name:
        return Cause.MOCK, ""
    engine, queue = run.engine, queue_named(name)
    subject = repr(queue.task) + (f" in the domain {queue.domain!r}" if queue.domain else "")
    if engine.offers.has_poller(queue):
        return Cause.OFFERED, subject
    known = engine.router.live_tasks() | {poll.queue.task for poll in engine.offers.poll_data()}
    return Cause.NO_POLLER, subject + ("" if queue.task in known else did_you_mean(queue.task, known))


def _is_retry(cursor: Cursor | None) -> bool:
    top = cursor.top if cursor else None
    if isinstance(top, PauseFrame) or (isinstance(top, CallFrame) and top.polls):
        return False
    return isinstance(top, TryFrame) or (isinstance(top, StepFrame) and top.attempt.used > 0)


def _waiting(run: StoredRun, cause: Cause, subject: str, lanes: dict[LaneId, Lane]) -> Waiting:
    id, first = next(iter(lanes.items()))
    labels = {lane.label for lane in lanes.values()}
    unlabelled = "branch" if len(lanes) > 1 else f"branch {ids.index_of(id)}"
    steps = (first.label or unlabelled) + (" and others" if len(labels) > 1 else "")
    waiting = Waiting(cause, subject, steps, len(lanes))
    if cause in (Cause.TIMER, Cause.RETRY, Cause.CALLBACK):
        wakes = [lane.wake for lane in lanes.values()]
        until = (min(wakes),) if max(wakes) - min(wakes) < 1000 else (min(wakes), max(wakes))
        waiting = waiting._replace(subject=_in_utc(until), until=until)
    if first.signal and (entry := run.reader.entry(key := ids.entry_key(id, first.count - 1))):
        waiting = waiting._replace(first=(ids.public_id(run.reader.root, entry.run), key))
    return waiting


def _in_utc(moments: Sequence[int]) -> str:
    times = (datetime.fromtimestamp(min(moment, _LAST_MOMENT) / 1000, UTC) for moment in moments)
    return " to ".join(f"{time:%Y-%m-%d %H:%M:%S} UTC" for time in times)
