"""Ending a run that the engine cannot go on with. This needs no plan, and leaves everything that a retry does."""

import logging

from orchestrator.engine.execution import tracing
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import result
from orchestrator.errors import OrchestratorError, shortened
from orchestrator.plan import PlanChanged, RunStatus
from orchestrator.store.format import fields
from orchestrator.store.format.ids import MAIN_LANE, ROOT
from orchestrator.store.format.states import Lane
from orchestrator.store.reader import MissingState, RunReader

logger = logging.getLogger(__name__)


def abort(engine: Engine, lane: Lane, turn: int, error: Exception) -> None:
    """Does nothing if the lane has changed hands since `turn`, as when Redis has lost the commit before the error."""
    header = RunReader(engine.store, lane.run).get(fields.HEADER, ROOT)
    if header is None:
        return
    is_understood = isinstance(error, PlanChanged | MissingState | OrchestratorError)
    cause = str(error) if is_understood else f"internal error: {type(error).__name__}: {error}"
    header.status, header.reason = RunStatus.FAILED, f"the engine cannot go on with this run: {cause}"
    for event in lane.events if lane.id == MAIN_LANE else ():
        if event.kind == "cancel" and event.position == ROOT:
            header.status, header.reason = RunStatus.TERMINATED, event.reason
    header.reason, header.ended = shortened(header.reason), engine.connection.now()
    reply = engine.store.abort(
        lane, turn, result.ending_of(header), header, result.encode(engine, lane.run, header, None)
    )
    if reply.result:
        with tracing.bad_end(engine, lane.run, header.name):
            raised = None if is_understood else error
            logger.error("Run %s ended %s: %s", lane.run, header.status, cause, exc_info=raised)
    if reply.has_more:
        engine.store.finish_cancelling(lane.run)
