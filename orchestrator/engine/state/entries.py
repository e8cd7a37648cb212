"""Stored entries and headers as the records that users see."""

from msgspec.structs import replace

from orchestrator.record import Polls, RunSummary, StepRecord, StepStatus
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import NEVER, ROOT, EntryKey, Millis, Position
from orchestrator.store.format.records import Entry, Header, Polled
from orchestrator.store.format.states import Lane, Offer
from orchestrator.store.reader import RunReader


def as_it_stands(entry: Entry, lane: Lane | None, stopped_at: Millis = NEVER) -> Entry:
    """Claims and cancellations change a lane and leave its entries alone, so an open entry takes its state from there.

    `stopped_at` is when something above the lane was stopped, if it was.
    """
    if not entry.status.is_open:
        return entry
    if entry.polled and lane:  # with no offer, a Celery worker has come for it first
        entry = with_polls(entry, lane.offer) if lane.offer else replace(entry, polled=None)
    is_running = lane is not None and lane.state == "running" and not (lane.ended or lane.has_queue_deadline)
    started = entry.started or (NEVER if lane is None else lane.since if is_running else lane.interrupted)
    if ended := (lane and lane.ended) or stopped_at:  # a retried lane keeps its end until it has gone on
        return replace(entry, status=StepStatus.CANCELED, started=started, ended=ended)
    if lane and lane.offer and lane.offer.due:
        return replace(entry, status=StepStatus.IN_PROGRESS)
    if is_running and entry.status is StepStatus.SCHEDULED and lane:
        return replace(entry, status=StepStatus.IN_PROGRESS, started=started, worker=lane.worker_name)
    return entry


def with_polls(entry: Entry, offer: Offer) -> Entry:
    """An entry with what pollers have done since it was offered."""
    polled = entry.polled and replace(entry.polled, polls=offer.polls, updated=offer.updated, callback=offer.callback)
    return replace(entry, polled=polled, started=offer.started, worker=offer.worker)


def task_id(root: str, entry: Entry) -> str:
    return ids.polled_id(root, entry.position, entry.retries) if entry.polled else ids.step_id(root, entry.position)


def _polls(one: Polled) -> Polls:
    return Polls(one.polls, one.domain, one.response_timeout, one.callback / 1000, one.updated, one.retried)


def step_record(root: str, key: EntryKey, entry: Entry) -> StepRecord:
    """One attempt of a step, without its values. Its reason is not masked."""
    lane, id, polled = ids.lane_of(entry.position), ids.step_id(root, entry.position), entry.polled
    return StepRecord(
        id=id,
        task_id=task_id(root, entry) if polled else id,
        polls=_polls(polled) if polled else None,
        key=key,
        run_id=ids.public_id(root, entry.run),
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
        position=entry.position,
        lane=lane,
        parent_fork=ids.fork_of(lane),
        child_id=ids.public_id(root, entry.position) if entry.has_child else None,
        repair=entry.repair,
        has_assembled_output=entry.view is not None,
        setbacks=entry.setbacks,
    )


def run_summary(reader: RunReader, position: Position, header: Header) -> RunSummary:
    """The run at a position, with nothing masked. A child run has the correlation id of its root."""
    root, is_child = reader.root, header.parent is not None
    return RunSummary(
        id=ids.public_id(root, position),
        root_id=root,
        name=header.name,
        version=header.version,
        status=header.status,
        started=header.started,
        updated=header.ended or header.started,
        ended=header.ended,
        reason=header.reason,
        failure_kind=header.failure_kind,
        correlation_id=(reader.require(fields.HEADER, ROOT) if is_child else header).correlation_id,
        parent_id=ids.public_id(root, header.parent or ROOT) if is_child else None,
        parent_step_id=ids.step_id(root, position) if is_child else None,
        domains=header.polling.domains if header.polling else {},
        priority=header.polling.priority if header.polling else 0,
    )
