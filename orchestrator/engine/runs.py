"""Closing a run, however it ended."""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from celery import states

from orchestrator.engine.cursor import RunFrame
from orchestrator.engine.walk import Walk
from orchestrator.errors import OrchestratorError, WorkflowFailed
from orchestrator.plan import Child, Failure, Fault, RunStatus
from orchestrator.settings import settings
from orchestrator.store import fields
from orchestrator.store.shapes import Move, RunEnding
from orchestrator.values import Json, NotJson, serialize, to_python

logger = logging.getLogger(__name__)


def mark(walk: Walk, status: RunStatus, reason: str) -> None:
    header = walk.header()
    header.status, header.reason, header.ended, header.end_entry = status, reason, walk.clock(), walk.count
    walk.save_header(walk.spot.run.place, header)


def close(walk: Walk, status: RunStatus, output: Json, reason: str = "") -> Child | None:
    """End the run on top of the frames. Of a child run, return the step that started it, which is then on top."""
    cursor, place = walk.cursor, walk.spot.run.place
    walk.ledger.writes[fields.RUN_OUTPUT + place] = serialize(output)
    mark(walk, status, reason)
    frame = cursor.frames.pop()
    assert isinstance(frame, RunFrame)
    walk.ledger.commit.cuts += [loose.place for loose in cursor.loose if loose.run == place]
    cursor.loose = [loose for loose in cursor.loose if loose.run != place]
    cursor.debts = [debt for debt in cursor.debts if debt.run != place]
    if frame.caller is None:
        _close_root(walk, status, output, reason)
        return None
    cursor.spot = frame.caller
    node = walk.plan.nodes[walk.top.node]
    assert isinstance(node, Child)
    return node


def _close_root(walk: Walk, status: RunStatus, output: Json, reason: str) -> None:
    backend, root, is_complete = walk.engine.backend, walk.ledger.root, status is RunStatus.COMPLETED
    result = {
        "status": states.SUCCESS if is_complete else states.FAILURE,
        "result": to_python(output, strict=False)
        if is_complete
        else backend.prepare_exception(WorkflowFailed(root, status.value, reason)),
        "traceback": None,
        "children": [],
        "date_done": datetime.fromtimestamp(walk.now, UTC).isoformat(),
        "task_id": root,
    }
    walk.ledger.payloads.append(backend.encode(result))
    walk.ledger.commit.ending = RunEnding(status=status.value, retention=int(settings().retention_seconds * 1000))
    walk.move = Move(state="done" if is_complete else "failed")


def output_after(walk: Walk, failure: Failure, reason: str) -> Json:
    """The output of a run that a failure is ending. Making it cannot fail the run a second time."""
    plan, status = walk.plan_of(walk.spot.run.plan), failure.run_status
    mark(walk, status, reason)  # so that the plan's expressions see how it ended
    output = failure.ending.output if failure.ending else {}
    if plan.failed_output and not failure.ending and failure.kind != "died":
        with suppress(Fault, NotJson):
            output = plan.failed_output(walk)
    if plan.on_failure and status is not RunStatus.COMPLETED and failure.kind != "cancelled":
        try:
            output = plan.on_failure(walk, output)
        except (Fault, NotJson, OrchestratorError) as error:
            logger.error("The failure handler of run %s could not start: %s", walk.run.id, error)
    try:
        serialize(output)
    except NotJson:
        return {}
    return output
