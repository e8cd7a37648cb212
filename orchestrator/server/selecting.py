"""Which runs meet some conditions. The lists in Redis answer for a name, a status, a correlation id and a start time.
Anything else is read from the newest runs that those leave, up to a bound."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import product
from math import prod
from typing import NamedTuple, TypeVar

from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.record import RunStatus, RunSummary
from orchestrator.server import shaping
from orchestrator.server.query import Condition, Row
from orchestrator.values import as_text

T = TypeVar("T")

FIELDS = ("workflowId", "workflowType", "version", "correlationId", "status", "parentWorkflowId")
FIELDS_OF_TIME = ("startTime", "endTime", "updateTime")

_MOST_LISTED = 100_000
_MOST_READ = 10_000
_MOST_PARENTS = 1000
_MOST_COST = 200_000  # of reading their steps
_MOST_LISTS = 1000
_SLACK = 1000  # milliseconds by which a run's place in the lists may differ from its start time


class Hit(NamedTuple):
    started: int
    id: str
    row: Row  # with its start time alone, if the run was not read


def _hit(run: RunSummary) -> Hit:
    row = {
        "workflowId": run.id,
        "workflowType": run.name,
        "version": shaping.version_number(run.version),
        "correlationId": as_text(run.correlation_id or ""),
        "status": run.status.value,
        "parentWorkflowId": run.parent_id or "",
        "startTime": run.started,
        "endTime": run.ended,
        "updateTime": run.updated,
    }
    return Hit(run.started, run.id, row)


def _passing(runs: Iterable[RunSummary], conditions: list[Condition]) -> Iterator[Hit]:
    return (hit for hit in map(_hit, runs) if all(one.holds(hit.row) for one in conditions))


class Selection:
    """Its `hits` are newest first. If it `is_cut`, a bound was met and older ones may be missing."""

    def __init__(self, conditions: list[Condition], *, with_children: bool = True, reads_all: bool = False) -> None:
        self._engine, self._conditions, self.is_cut = current_engine(), conditions, False
        self._engine.catalog.generation()  # refuses a newer format
        ids, parents = self._exact("workflowId"), self._exact("parentWorkflowId")
        if ids:
            found = list(_passing(filter(None, (records.glance(self._engine, id) for id in ids.values)), conditions))
        elif parents and "" not in parents.values:
            roots = {records.split_id(id)[0] for id in parents.values}
            found = list(self._children_of(sorted(roots)))
        else:
            found = list(self._roots(reads_all))
            found += self._children_of(self._parents()) if with_children else ()
        wanted = (hit for hit in found if with_children or records.ID_SEPARATOR not in hit.id)
        self.hits = sorted(wanted, key=lambda hit: hit[:2], reverse=True)

    def bounded(self, items: Iterable[T], most: int) -> Iterator[T]:
        for count, item in enumerate(items):
            if count == most:
                self.is_cut = True
                return
            yield item

    def _exact(self, field: str) -> Condition | None:
        return next((one for one in self._conditions if (one.field, one.operator) == (field, "=")), None)

    def _indexed(self, *fields: str) -> dict[str, Condition]:
        """The conditions that the lists will answer."""
        taken: dict[str, Condition] = {}
        for field in fields:
            one, lists = self._exact(field), prod(len(other.values) for other in taken.values())
            if one and "" not in one.values and lists * len(one.values) <= _MOST_LISTS:
                taken[field] = one
        return taken

    def _bounds(self, operator: str) -> list[int]:
        times = (one for one in self._conditions if one.field == "startTime" and one.operator == operator)
        return [bound for one in times for bound in one.values]

    def _listed(self, indexed: dict[str, Condition], *, as_parents: bool = False) -> Iterator[tuple[str, int]]:
        """A child starts after its root, by any length of time."""
        since = None if as_parents else max((bound - _SLACK for bound in self._bounds(">")), default=None)
        until = min((bound + _SLACK for bound in self._bounds("<")), default=None)
        names, statuses, correlations = (
            indexed[field].values if field in indexed else [None]
            for field in ("workflowType", "status", "correlationId")
        )
        names = [records.parent_name(name or "") for name in names] if as_parents else names
        statuses = [one for one in statuses if one is None or one in RunStatus.__members__]
        lists = (records.Filters(*one, since, until) for one in product(names, statuses, correlations))
        seen = set[str]()
        for id, started in heapq.merge(
            *(records.run_starts(self._engine, one) for one in lists), key=lambda one: -one[1]
        ):
            if id not in seen:
                seen.add(id)
                yield id, started

    def _roots(self, reads_all: bool) -> Iterator[Hit]:
        indexed, edges = self._indexed("correlationId", "workflowType", "status"), self._bounds("<") + self._bounds(">")
        left = [one for one in self._conditions if one not in indexed.values()]
        reads_all |= any(one.field != "startTime" or one.operator == "=" for one in left)
        for id, started in self.bounded(self._listed(indexed), _MOST_READ if reads_all else _MOST_LISTED):
            if not (reads_all or any(abs(started - edge) <= _SLACK for edge in edges)):
                yield Hit(started, id, {"startTime": started})
            elif run := records.glance(self._engine, id):
                yield from _passing([run], left)

    def _parents(self) -> Iterator[str]:
        return (id for id, _ in self._listed(self._indexed("correlationId", "workflowType"), as_parents=True))

    def _children_of(self, roots: Iterable[str]) -> Iterator[Hit]:
        spent = 0
        for root in self.bounded(roots, _MOST_PARENTS):
            if spent > _MOST_COST:
                self.is_cut = True
                return
            children = records.child_runs(self._engine, root)
            spent += children.cost
            self.is_cut |= not children.is_whole
            yield from _passing(children.runs, self._conditions)
