"""Why a run is where it is: what an unfinished one waits for, and how the branches of a fork failed."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.runtime.routing import queue_of
from orchestrator.masking import Masker
from orchestrator.record import Cause, FailureGroup, Waiting
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import LaneId, Position
from orchestrator.store.format.states import Lane

_LANES_READ = 200
_FAILURES_READ = 2000


def waiting_for(run: StoredRun) -> list[Waiting]:
    """Each thing that the run's first live lanes wait for."""
    inside = f"{run.position}_" if run.position else ""
    live = [id for id in run.reader.live_lanes(_LANES_READ) if id.startswith(inside) or id == run.header.lane]
    found: dict[tuple[Cause, str], list[str]] = {}
    for id, lane in zip(live, run.reader.get_many(fields.LANE, live), strict=True):
        if lane and (cause := _cause(run, lane)):
            found.setdefault(cause, []).append(lane.label or f"branch {ids.index_of(id)}")
    return [Waiting(*cause, labels) for cause, labels in found.items()]


def _cause(run: StoredRun, lane: Lane) -> tuple[Cause, str] | None:
    if lane.state == "running":
        return Cause.RUNNING, lane.worker_name
    if lane.state == "ready":
        return Cause.QUEUED if run.engine.router.consumers(lane.route) else Cause.NO_WORKER, queue_of(lane.route)
    if lane.state == "throttled" and lane.limiter:
        return Cause.THROTTLED, lane.limiter.name
    if lane.state == "waiting" and lane.wake:
        return Cause.TIMER, f"{datetime.fromtimestamp(lane.wake / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return (Cause.SIGNAL, lane.awaited_signal) if lane.signal else None


def failure_groups(
    run: StoredRun, fork: Position, masker_of: Callable[[Iterable[LaneId]], Masker]
) -> list[FailureGroup]:
    """The failed branches of a fork by their masked root error, commonest first. At most the first 2,000 are read."""
    reader, state = run.reader, run.reader.get(fields.FORK, fork)
    if not (state and state.failed):
        return []
    indexes = sorted({*state.failures, *reader.stopped_branches(fork, _FAILURES_READ)})
    stored = reader.many_encoded(
        (field, ids.branch(fork, index)) for index in indexes for field in (fields.LANE, fields.FAILURE)
    )
    failures = {
        index: fields.FAILURE.decode(encoded)
        for index, lane, encoded in zip(indexes, stored[::2], stored[1::2], strict=True)
        if lane and encoded and reader.decode(fields.LANE, lane).state in ("failed", "deferred")
    }
    examples = {failure.message: ids.branch(fork, index) for index, failure in failures.items()}
    masker = masker_of(examples.values())
    shown = {message: masker.text(message) for message in examples}
    groups: dict[str, FailureGroup] = {}
    for index, failure in failures.items():
        message = shown[failure.message]
        group = groups.setdefault(message, FailureGroup(message, [], []))
        group.branches.append(index)
        group.steps.append(" > ".join(failure.trail))
    return sorted(groups.values(), key=lambda group: -len(group.branches))
