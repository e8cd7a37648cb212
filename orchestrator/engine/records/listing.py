"""Finding runs."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from orchestrator.engine.records.history import History, open_history
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound, Refused
from orchestrator.plan import RunStatus
from orchestrator.record import RunSummary
from orchestrator.store import listing, migration
from orchestrator.store.format.ids import MAIN_LANE, ROOT
from orchestrator.store.listing import Filters
from orchestrator.store.reader import RunReader

logger = logging.getLogger(__name__)

_RUNS_SEARCHED = 100_000


def run_starts(engine: Engine, filters: Filters) -> Iterator[tuple[str, int]]:
    """The ids of the root runs that pass some filters, newest first, each with about the time that it started."""
    status = filters.status and filters.status.upper()
    if status and status not in RunStatus.__members__:
        raise Refused(f"{filters.status!r} is not a status; use one of {', '.join(RunStatus)}")
    engine.catalog.generation()  # refuses a newer format
    if filters.correlation_id is not None:
        migration.index_correlation_ids(engine.connection)
    return listing.run_starts(engine.connection, filters._replace(status=status))


def _run_ids(engine: Engine, filters: Filters) -> Iterator[str]:
    return (id for id, _ in run_starts(engine, filters))


def _summaries(engine: Engine, ids: Iterable[str]) -> Iterator[RunSummary]:
    """Of those of some root runs that can still be read."""
    for run_id in ids:
        try:
            yield History(StoredRun(engine, RunReader(engine.store, run_id), ROOT)).summary()
        except NotFound:
            pass  # it has just expired
        except msgspec.DecodeError as error:
            logger.error("Run %s cannot be read, and is left out of the list: %s", run_id, error)


def list_runs(engine: Engine, filters: Filters, limit: int | None = None, offset: int = 0) -> list[RunSummary]:
    """Root runs, newest first."""
    ids = islice(_run_ids(engine, filters), offset, None if limit is None else offset + limit)
    return list(_summaries(engine, ids))


def search_runs(engine: Engine, text: str, filters: Filters, limit: int, offset: int) -> list[RunSummary]:
    """The runs with some text as their correlation id, and then recent ones whose ids contain it in any case.

    A whole id also finds an older run and a child run.
    """
    folded = text.casefold()
    correlated = dict.fromkeys(islice(_run_ids(engine, filters._replace(correlation_id=text)), offset + limit))
    recent = islice(_run_ids(engine, filters), _RUNS_SEARCHED)
    similar = (id for id in recent if folded in id.casefold() and id not in correlated)
    ids = list(islice(chain(correlated, similar), offset, offset + limit))
    if not (ids or offset or any(filters)):
        with suppress(NotFound, msgspec.DecodeError):
            return [open_history(engine, text).summary()]
    return list(_summaries(engine, ids))


def is_run(engine: Engine, task_id: str) -> bool:
    """Whether a Celery task's id is that of a root run."""
    return engine.store.inspect(task_id, MAIN_LANE) is not None
