"""Why a run is where it is: what an unfinished one waits for, and how the branches of a fork failed."""

from datetime import datetime, timedelta
from typing import NamedTuple

from orchestrator.engine.history import History
from orchestrator.engine.holders import worker_name
from orchestrator.engine.routing import queue_of
from orchestrator.store import fields, records
from orchestrator.store.shapes import Lane

_LANES_READ = 200
_FAILURES_READ = 2000


class FailureGroup(NamedTuple):
    message: str
    branches: list[int]
    steps: list[str]  # the failed step of each of those branches


def waiting_for(history: History) -> list[str]:
    """One line for each thing that the run's first live lanes wait for, with how many do."""
    ledger, home = history.ledger, history.header.lane
    inside = f"{history.place}_" if history.place else ""
    ids = [id for id in ledger.store.live_lanes(ledger.root, _LANES_READ) if id.startswith(inside) or id == home]
    found: dict[str, list[str]] = {}
    for id, stored in zip(ids, ledger.read_many([fields.LANE + id for id in ids]), strict=True):
        lane = records.decode_lane(stored) if stored else None
        if lane and (cause := _cause(history, lane)):
            found.setdefault(cause, []).append(lane.label or f"branch {fields.index_of(id)}")
    return [
        f"{labels[0]}{f' and {len(labels) - 1} more' if labels[1:] else ''}: {cause}" for cause, labels in found.items()
    ]


def _cause(history: History, lane: Lane) -> str | None:
    if lane.state == "running":
        return f"running on {worker_name(lane.holder)}"
    if lane.state == "ready":
        is_served = history.engine.router.consumers(lane.route)
        return f"queued on {queue_of(lane.route)!r}" + ("" if is_served else ", which no live worker consumes")
    if lane.state == "held" and lane.gate:
        return f"held back by the limits of {lane.gate.name!r}"
    if lane.state == "waiting" and lane.wake:
        return f"waiting until {moment(lane.wake)}"
    return f"waiting for a signal to {lane.signal.split(':', 2)[2]!r}" if lane.signal else None


def moment(milliseconds: float) -> str:
    try:
        return f"{datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds):%Y-%m-%d %H:%M:%S} UTC"
    except OverflowError:
        return "after the year 9999"


def failure_groups(history: History, fork: str) -> list[FailureGroup]:
    """The failed branches of a fork by their masked root error, commonest first. At most the first 2,000 are read."""
    ledger, state = history.ledger, history.ledger.fork(fork)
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
    masker = history.masker(examples.values())
    shown = {message: masker.text(message) for message in examples}
    groups: dict[str, FailureGroup] = {}
    for index, failure in failures.items():
        message = shown[failure.message]
        group = groups.setdefault(message, FailureGroup(message, [], []))
        group.branches.append(index)
        group.steps.append(" > ".join(failure.trail))
    return sorted(groups.values(), key=lambda group: -len(group.branches))
