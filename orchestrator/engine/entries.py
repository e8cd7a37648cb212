"""Stored entries and headers as the records that users see."""

from msgspec.structs import replace

from orchestrator.engine.holders import worker_name
from orchestrator.engine.ledger import Ledger
from orchestrator.plan import StepStatus
from orchestrator.record import RunSummary, StepRecord
from orchestrator.store import fields
from orchestrator.store.records import Entry, Header
from orchestrator.store.shapes import Lane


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


def step_record(root: str, key: str, entry: Entry) -> StepRecord:
    """One attempt of a step, without its values. Its reason is not masked."""
    lane = fields.parent_of(entry.place)
    return StepRecord(
        id=fields.step_id(root, entry.place),
        key=key,
        run_id=fields.public_id(root, entry.run),
        name=entry.name,
        kind=entry.kind,
        title=entry.title or entry.kind,
        status=entry.status,
        retries=entry.retries,
        iteration=entry.iteration,
        scheduled=entry.scheduled,
        started=entry.started,
        ended=entry.ended,
        reason=entry.reason,
        worker=entry.worker,
        position=entry.place,
        lane=lane,
        parent_fork=fields.parent_of(lane),
        child_id=fields.public_id(root, entry.place) if entry.has_child else None,
        has_assembled_output=entry.view is not None,
    )


def run_summary(ledger: Ledger, position: str, header: Header) -> RunSummary:
    """The run at a position, with nothing masked. A child run has the correlation id of its root."""
    root, is_child = ledger.root, header.parent is not None
    return RunSummary(
        id=fields.public_id(root, position),
        root_id=root,
        name=header.name,
        version=header.version,
        status=header.status,
        started=header.started,
        ended=header.ended,
        reason=header.reason,
        failure_kind=getattr(header, "failure_kind", ""),
        correlation_id=((is_child and ledger.header("")) or header).correlation_id,
        parent_id=fields.public_id(root, header.parent or "") if is_child else None,
        parent_step_id=fields.step_id(root, position) if is_child else None,
    )
