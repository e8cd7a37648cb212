"""The list of runs."""

from typing import NamedTuple

from orchestrator.dashboard.views import View
from orchestrator.engine import records
from orchestrator.engine.client import arguments
from orchestrator.engine.runtime.engine import Engine

_RUNS_A_PAGE = 25


class Search(NamedTuple):
    """The filters as they were typed, under their names in the URL."""

    id: str  # a run's, part of one, or a correlation id
    workflow: str
    status: str
    since: str
    until: str


def runs(engine: Engine, search: Search, page: int) -> View:
    """A page of the runs that match a search."""
    names = sorted(records.workflow_versions(engine), key=str.casefold)
    filters = arguments.filters(
        engine, search.workflow, search.status, None, search.since or None, search.until or None
    )
    wanted = filters, _RUNS_A_PAGE + 1, (page - 1) * _RUNS_A_PAGE
    found = records.search_runs(engine, search.id, *wanted) if search.id else records.list_runs(engine, *wanted)
    times = {"since": filters.since, "until": filters.until}
    view = {"runs": found[:_RUNS_A_PAGE], "has_more": len(found) > _RUNS_A_PAGE, "names": names, "times": times}
    return view | {"now": engine.connection.now()}
