"""A stored entry as users see it."""

from msgspec.structs import replace

from orchestrator.engine.holders import worker_name
from orchestrator.plan import StepStatus
from orchestrator.store import fields
from orchestrator.store.records import Entry
from orchestrator.store.shapes import Lane
from orchestrator.values import Json


def as_it_stands(entry: Entry, lane: Lane | None, stopped_at: int = 0) -> Entry:
    """Claims and cancellations change a lane and leave its entries alone, so an open entry takes its state from there.

    `stopped_at` is when something above the lane was stopped, if it was.
    """
    if not entry.status.is_open:
        return entry
    is_running = lane is not None and lane.state == "running" and not lane.ended
    started = entry.started or (0 if lane is None else lane.since if is_running else lane.interrupted)
    if ended := (lane and lane.ended) or stopped_at:  # a revived lane keeps its end until it has gone on
        return replace(entry, status=StepStatus.CANCELED, started=started, ended=ended)
    if is_running and entry.status is StepStatus.SCHEDULED and lane:
        return replace(entry, status=StepStatus.IN_PROGRESS, started=started, worker=worker_name(lane.holder))
    return entry


def describe(root: str, entry: Entry) -> dict[str, Json]:
    described = {
        "taskId": fields.step_id(root, entry.place),
        "referenceTaskName": entry.name,
        "taskType": entry.kind,
        "taskDefName": entry.title or entry.kind,
        "status": entry.status.value,
        "retryCount": entry.retries,
        "iteration": entry.iteration,
        "loopOverTask": entry.iteration > 0,
        "scheduledTime": entry.scheduled,
        "startTime": entry.started,
        "updateTime": entry.ended or entry.started or entry.scheduled,
        "endTime": entry.ended,
        "queueWaitTime": max(0, entry.started - entry.scheduled),
        "pollCount": int(entry.started > 0),
        "callbackAfterSeconds": 0,
        "workflowInstanceId": fields.public_id(root, entry.run),
        "lane": fields.parent_of(entry.place),
    }
    if entry.reason:
        described["reasonForIncompletion"] = entry.reason
    if entry.worker:
        described["workerId"] = entry.worker
    if entry.has_child:
        described["subWorkflowId"] = fields.public_id(root, entry.place)
    return described
