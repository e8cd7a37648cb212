"""Why a run is where it is: what an unfinished one waits for, and how the branches of a fork failed."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from orchestrator.engine.holders import worker_name
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.routing import queue_of
from orchestrator.masking import Masker
from orchestrator.record import Cause, FailureGroup, Waiting
from orchestrator.store import fields, records
from orchestrator.store.shapes import Lane

_LANES_READ = 200
_FAILURES_READ = 2000


def waiting_for(run: StoredRun) -> list[Waiting]:
    """Each thing that the run's first live lanes wait for."""
    inside = f"{run.position}_" if run.position else ""
    live = run.ledger.store.live_lanes(run.ledger.root, _LANES_READ)
    ids = [id for id in live if id.startswith(inside) or id == run.header.lane]
    found: dict[tuple[Cause, str], list[str]] = {}
    for id, lane in zip(ids, run.lanes(ids), strict=True):
        if lane and (cause := _cause(run, lane)):
            found.setdefault(cause, []).append(lane.label or f"branch {fields.index_of(id)}")
    return [Waiting(*cause, labels) for cause, labels in found.items()]


def _cause(run: StoredRun, lane: Lane) -> tuple[Cause, str] | None:
    if lane.state == "running":
        return Cause.RUNNING, worker_name(lane.holder)
    if lane.state == "ready":
        return Cause.QUEUED if run.engine.router.consumers(lane.route) else Cause.NO_WORKER, queue_of(lane.route)
    if lane.state == "held" and lane.gate:
        return Cause.THROTTLED, lane.gate.name
    if lane.state == "waiting" and lane.wake:
        return Cause.TIMER, moment(lane.wake)
    return (Cause.SIGNAL, lane.signal.split(":", 2)[2]) if lane.signal else None


def moment(milliseconds: float) -> str:
    """A time as text, however far off it is."""
    try:
        return f"{datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds):%Y-%m-%d %H:%M:%S} UTC"
    except OverflowError:
        return "after the year 9999"


def failure_groups(run: StoredRun, fork: str, masker_of: Callable[[Iterable[str]], Masker]) -> list[FailureGroup]:
    """The failed branches of a fork by their masked root error, commonest first. At most the first 2,000 are read."""
    ledger, state = run.ledger, run.ledger.fork(fork)
    if not (state and state.failed):
        return []
    indexes = sorted({*state.failures, *ledger.store.stopped_branches(ledger.root, fork, 0, _FAILURES_READ)})
    stored = ledger.read_many([f"{kind}{fork}.{index}" for index in indexes for kind in (fields.LANE, fields.FAILURE)])
    failures = {
        index: records.decode_failure(encoded)
        for index, lane, encoded in zip(indexes, stored[::2], stored[1::2], strict=True)
        if lane and encoded and records.decode_lane(lane).state in ("failed", "owing")
    }
    examples = {failure.message: f"{fork}.{index}" for index, failure in failures.items()}
    masker = masker_of(examples.values())
    shown = {message: masker.text(message) for message in examples}
    groups: dict[str, FailureGroup] = {}
    for index, failure in failures.items():
        message = shown[failure.message]
        group = groups.setdefault(message, FailureGroup(message, [], []))
        group.branches.append(index)
        group.steps.append(" > ".join(failure.trail))
    return sorted(groups.values(), key=lambda group: -len(group.branches))
