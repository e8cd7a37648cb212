"""The end of a branch or a run that has reached the end of its plan."""

from orchestrator.engine.interpreter import manual_retry, runs
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.interpreter.nodes.joins import JoinedFork, summarize
from orchestrator.plan import Failure, Fault, Fork, RunStatus, Step
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import RunFrame
from orchestrator.store.requests import Ended, Waiting

_FAILURES_SHOWN = 5


def reach_end(lane: ActiveLane, fork: Fork | None) -> Waiting | Ended | None:
    """Wait for branches that a join left running, and answer for deferred failures. Then end."""
    cursor, run = lane.cursor, lane.cursor.pc.run.position
    if not (cursor.frames or cursor.deferred_failures or cursor.unfinished_forks):
        return _end_branch(lane, fork, None)
    deferred = [one for one in cursor.deferred_failures if one.run == run]
    if retried := next((one for one in deferred if one.manual_retries < cursor.manual_retries), None):
        manual_retry.rerun(lane, retried)
        return None
    failures, is_stopped = [one.failure for one in deferred], False
    for unfinished in [one for one in cursor.unfinished_forks if one.run == run]:
        record = lane.reader.fork(unfinished.position)
        if record is None or not record.is_over:
            move = lane.move(Waiting)
            move.awaits, move.until_closed = unfinished.position, True
            return move
        joined = JoinedFork(lane.reader, record)
        if failure := joined.failure():
            failures.append(failure)
            is_stopped |= joined.has_failed_outright
        else:
            cursor.unfinished_forks.remove(unfinished)
    failure = summarize(failures[:_FAILURES_SHOWN], len(failures), "steps") if failures else None
    if failure and (is_stopped or isinstance(cursor.top, RunFrame)):
        raise Fault(failure)
    if isinstance(cursor.top, RunFrame):
        output = lane.plan.output(lane.scope)
        closed = runs.close(lane, cursor.top, RunStatus.COMPLETED, output)
        if isinstance(closed, Ended):
            return closed
        lane.complete(lane.plan.node(lane.step.node, Step), closed.output)
        return None
    return _end_branch(lane, fork, failure)


def _end_branch(lane: ActiveLane, fork: Fork | None, failure: Failure | None) -> Ended:
    cursor = lane.cursor
    if fork and fork.result:
        lane.pending.put(fields.OUTPUT, lane.id, fork.result(lane.scope))
    if failure:
        lane.pending.put(fields.FAILURE, lane.id, failure)
        lane.pending.put(fields.CURSOR, lane.id, cursor)
    return Ended(outcome="deferred" if failure else "done", had_optional_failure=cursor.pc.had_optional_failure)
