"""The one line that is logged for a run that does not complete, by whichever process has ended it."""

import logging

from orchestrator.engine.execution import tracing
from orchestrator.engine.records import UNREADABLE, masked_reason
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import OrchestratorError
from orchestrator.store.format.records import Header

logger = logging.getLogger(__name__)

_EXPIRED = "its start expired before a worker took it"  # as lua/lib/events.lua has it


def log_bad_end(engine: Engine, run_id: str, header: Header) -> None:
    """It is an error, unless somebody asked for it, who needs no alarm."""
    was_asked_for = header.failure_kind == "cancelled" and not header.reason.endswith(_EXPIRED)
    try:
        reason = masked_reason(engine, run_id, header.reason)
    except (OrchestratorError, *UNREADABLE):
        reason = "its record has the reason"
    name, reason = (text if text.isprintable() else ascii(text) for text in (header.name, reason))
    level = logging.INFO if was_asked_for else logging.ERROR
    with tracing.bad_end(engine, run_id, header.name, private="" if header.failure_kind == "timeout" else reason):
        logger.log(level, "Run %s of %s ended %s: %s", run_id, name, header.status.value, reason)
