"""Closing a run, however it ended."""

import logging
from contextlib import suppress

from orchestrator.engine import results
from orchestrator.engine.cursor import RunFrame
from orchestrator.engine.walk import Walk
from orchestrator.errors import OrchestratorError, StoreUnavailable
from orchestrator.plan import Call, Child, ChildEnd, Failure, Fault, RunStatus
from orchestrator.settings import settings
from orchestrator.store import fields
from orchestrator.store.records import Header
from orchestrator.store.shapes import Move, RunEnding
from orchestrator.values import Json, NotJson, serialize

logger = logging.getLogger(__name__)


def mark(walk: Walk, status: RunStatus, reason: str, failure_kind: str = "") -> Header:
    header = walk.header()
    header.status, header.reason, header.ended, header.end_entry = status, reason, walk.clock(), walk.count
    header.failure_kind = "" if status is RunStatus.COMPLETED else failure_kind or header.failure_kind
    walk.save_header(walk.spot.run.place, header)
    return header


def close(walk: Walk, status: RunStatus, output: Json, reason: str = "") -> Child | Call | None:
    """End the run on top of the frames. Of a child run, return the step that started it, which is then on top."""
    cursor, place = walk.cursor, walk.spot.run.place
    walk.ledger.writes[fields.RUN_OUTPUT + place] = serialize(output)
    header = mark(walk, status, reason)
    result = None if place else results.encode(walk.engine, walk.ledger.root, header, output)
    frame = cursor.frames.pop()
    assert isinstance(frame, RunFrame)
    walk.ledger.commit.cuts += [loose.place for loose in cursor.loose if loose.run == place]
    cursor.loose = [loose for loose in cursor.loose if loose.run != place]
    cursor.debts = [debt for debt in cursor.debts if debt.run != place]
    if frame.caller is None:
        _close_root(walk, status, result or b"")
        return None
    cursor.spot = frame.caller
    node = walk.plan.nodes[walk.top.node]
    assert isinstance(node, Child | Call)
    return node


def shaped(node: Child | Call, end: ChildEnd) -> Json:
    """The output of the step that started a child run."""
    return node.output(end) if node.output else end.output


def _close_root(walk: Walk, status: RunStatus, result: bytes | str) -> None:
    walk.ledger.payloads.append(result)
    walk.ledger.commit.ending = RunEnding(status=status.value, retention=int(settings().retention_seconds * 1000))
    walk.move = Move(state="done" if status is RunStatus.COMPLETED else "failed")


def output_after(walk: Walk, failure: Failure, reason: str) -> Json:
    """The output of a run that a failure is ending. Making it cannot fail the run a second time."""
    plan, status = walk.plan_of(walk.spot.run.plan), failure.run_status
    mark(walk, status, reason, failure.kind)  # so that the plan's expressions see how it ended
    output = failure.ending.output if failure.ending else {}
    if plan.failed_output and not failure.ending and failure.kind != "died":
        with suppress(Fault, NotJson):
            output = plan.failed_output(walk)
    if plan.on_failure and status is not RunStatus.COMPLETED and failure.kind != "cancelled":
        try:
            output = plan.on_failure(walk, output)
        except StoreUnavailable:
            raise
        except (Fault, NotJson, OrchestratorError) as error:
            logger.error("The failure handler of run %s could not start: %s", walk.run.id, error)
    try:
        serialize(output)
    except NotJson:
        return {}
    return output
