"""Closing a run, however it ended."""

import logging
from contextlib import suppress
from typing import NamedTuple

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.state import result
from orchestrator.errors import OrchestratorError, StoreUnavailable
from orchestrator.plan import Call, Child, ChildEnd, Failure, Fault, RunStatus, Step
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import RunFrame
from orchestrator.store.format.records import Header
from orchestrator.store.requests import Ended
from orchestrator.values import Json, NotJson, serialize

logger = logging.getLogger(__name__)


class BackInParent(NamedTuple):
    """A child run has ended, and the step that started it is the open one."""

    output: Json  # of that step


def _mark(lane: ActiveLane, status: RunStatus, reason: str, failure: Failure | None) -> Header:
    header = lane.scope.header()
    header.status, header.reason, header.exception = status, reason, failure and failure.exception
    header.failure_kind = failure.kind if failure and status is not RunStatus.COMPLETED else ""
    header.ended, header.end_entry = lane.now(), lane.pending.entry_count
    lane.pending.put(fields.HEADER, lane.cursor.pc.run.position, header)
    return header


def close(
    lane: ActiveLane, frame: RunFrame, status: RunStatus, output: Json, reason: str = "", failure: Failure | None = None
) -> Ended | BackInParent:
    """End the run on top of the frames."""
    cursor, position, root = lane.cursor, frame.position, lane.reader.root
    lane.pending.put(fields.RUN_OUTPUT, position, output)
    header = _mark(lane, status, reason, failure)
    if frame.caller is None:
        lane.pending.put_result(result.encode(lane.engine, root, header, output))
    cursor.frames.pop()
    lane.pending.cancel_forks(fork.position for fork in cursor.unfinished_forks if fork.run == position)
    cursor.unfinished_forks = [fork for fork in cursor.unfinished_forks if fork.run != position]
    cursor.deferred_failures = [one for one in cursor.deferred_failures if one.run != position]
    if frame.caller is None:
        return Ended(outcome="done" if status is RunStatus.COMPLETED else "failed", ending=result.ending_of(header))
    cursor.pc = frame.caller
    node = lane.plan.node(lane.step.node, Step)
    shape = node.output if isinstance(node, Child | Call) else None
    return BackInParent(shape(ChildEnd(ids.public_id(root, position), output)) if shape else output)


def output_after(lane: ActiveLane, failure: Failure, reason: str) -> Json:
    """The output of a run that a failure is ending. Making it cannot fail the run a second time."""
    plan, status = lane.run_plan, failure.run_status
    _mark(lane, status, reason, failure)  # so that the plan's expressions see how it ended
    output = failure.ending.output if failure.ending else {}
    if plan.failed_output and not failure.ending and failure.kind != "died":
        with suppress(Fault, NotJson):
            output = plan.failed_output(lane.scope)
    if plan.on_failure and status is not RunStatus.COMPLETED and failure.kind != "cancelled":
        try:
            output = plan.on_failure(lane.scope, output)
        except StoreUnavailable:
            raise
        except (Fault, NotJson, OrchestratorError) as error:
            logger.error("The failure handler of run %s could not start: %s", lane.scope.run.id, error)
    try:
        serialize(output)
    except NotJson:
        return {}
    return output
