"""Ending a run that the engine cannot walk. This needs no plan, and leaves everything that a retry does."""

import logging

from orchestrator.engine import results
from orchestrator.engine.core import Engine
from orchestrator.engine.ledger import Ledger, MissingState
from orchestrator.errors import OrchestratorError, shortened
from orchestrator.plan import PlanChanged, RunStatus
from orchestrator.settings import settings
from orchestrator.store import fields, records
from orchestrator.store.shapes import Lane, RunEnding
from orchestrator.values import as_text

logger = logging.getLogger(__name__)


def abort(engine: Engine, root: str, lane: Lane, turn: int, error: Exception) -> None:
    """Does nothing if the lane has changed hands since `turn`, as when Redis has lost the commit before the error."""
    header = Ledger(engine.store, root).header("")
    if header is None:
        return
    is_understood = isinstance(error, PlanChanged | MissingState | OrchestratorError)
    cause = str(error) if is_understood else f"internal error: {type(error).__name__}: {error}"
    header.status, header.reason = RunStatus.FAILED, f"the engine cannot go on with this run: {cause}"
    for event in lane.events if lane.id == fields.MAIN_LANE else ():
        if event.kind == "cancel" and not event.place:
            header.status, header.reason = RunStatus.TERMINATED, as_text(event.reason)
    header.reason, header.ended = shortened(header.reason), engine.connection.now()
    ending = RunEnding(status=header.status.value, retention=int(settings().retention_seconds * 1000))
    result = results.encode(engine, root, header, None)
    reply = engine.store.abort(root, lane.id, turn, ending, records.encode(header), result)
    if reply.is_done:
        logger.error("Run %s ended %s: %s", root, header.status, cause, exc_info=None if is_understood else error)
    while reply.reaping:
        reply = engine.store.reap(root)
