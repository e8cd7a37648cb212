"""Finding runs and registered workflows."""

import logging
from contextlib import suppress
from itertools import islice

import msgspec

from orchestrator.engine.records.history import History, open_history
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound, Refused
from orchestrator.plan import RunStatus
from orchestrator.record import RunSummary
from orchestrator.store import listing
from orchestrator.store.catalog import WORKFLOW
from orchestrator.store.format.ids import MAIN_LANE, ROOT
from orchestrator.store.reader import RunReader

logger = logging.getLogger(__name__)

_RUNS_SEARCHED = 100_000


def list_runs(engine: Engine, workflow: str | None, status: str | None, limit: int, offset: int) -> list[RunSummary]:
    """Root runs, newest first."""
    summaries = []
    for run_id in islice(listing.run_ids(engine.connection, workflow, _checked(engine, status), offset), limit):
        try:
            summaries.append(History(StoredRun(engine, RunReader(engine.store, run_id), ROOT)).summary())
        except NotFound:
            pass  # it has just expired
        except msgspec.DecodeError as error:
            logger.error("Run %s cannot be read, and is left out of the list: %s", run_id, error)
    return summaries


def search_runs(engine: Engine, text: str, workflow: str, status: str, limit: int, offset: int) -> list[RunSummary]:
    """Recent runs whose ids contain some text. A whole id also finds an older run and a child run."""
    recent = islice(listing.run_ids(engine.connection, workflow, _checked(engine, status), 0), _RUNS_SEARCHED)
    ids, summaries = list(islice((id for id in recent if text in id), offset, offset + limit)), []
    for id in ids if ids or offset or workflow or status else [text]:
        with suppress(NotFound, msgspec.DecodeError):
            summaries.append(open_history(engine, id).summary())
    return summaries


def is_run(engine: Engine, task_id: str) -> bool:
    """Whether a Celery task's id is that of a root run."""
    return engine.store.inspect(task_id, MAIN_LANE) is not None


def workflow_versions(engine: Engine) -> dict[str, list[str]]:
    """The versions of each registered workflow, lowest first."""
    return engine.catalog.versions(WORKFLOW)


def _checked(engine: Engine, status: str | None) -> str | None:
    if status and status.upper() not in RunStatus.__members__:
        raise Refused(f"{status!r} is not a status; use one of {', '.join(RunStatus)}")
    engine.catalog.generation()  # refuses a newer format
    return status and status.upper()
