"""What each page shows, gathered from Redis. None of this may run on the event loop."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec

from orchestrator.dashboard import showing
from orchestrator.dashboard.reading import Reader
from orchestrator.dashboard.timeline import Axis, Line, lines_of
from orchestrator.engine import diagnosis, operations
from orchestrator.engine.core import Engine
from orchestrator.engine.history import Row, describe_fork, open_history
from orchestrator.engine.survey import admitted
from orchestrator.errors import NotFound
from orchestrator.plan import RunStatus
from orchestrator.store import fields, listing
from orchestrator.store.catalog import WORKFLOW
from orchestrator.values import Json
from orchestrator.values.json_form import encode

View = dict[str, Any]  # the names that a template sees

RUNS_A_PAGE = 25
LINES_A_PAGE = 100
BRANCHES_A_PAGE = 50
RUNS_SEARCHED = 100_000
_FORKS_DIAGNOSED = 5


class Page:
    """One page of a list. `field` is where a URL has its number."""

    def __init__(self, of: str, number: int, size: int, total: int, field: str = "page") -> None:
        self.of, self.total, self.field = of, total, field
        self.last = max(1, -(-total // size))
        self.number = min(number, self.last)
        self.items = slice((self.number - 1) * size, min(self.number * size, total))


@dataclass
class ForkSummary:
    name: str
    counts: dict[str, Json]
    failures: list[diagnosis.FailureGroup]

    @classmethod
    def of(cls, reader: Reader, name: str, join: Row) -> "ForkSummary":
        assert join.fork
        return cls(name, describe_fork(join.fork), diagnosis.failure_groups(reader, join.fork.place))


def runs(engine: Engine, workflow: str, status: str, part_of_id: str, page: int) -> View:
    skip, most = (page - 1) * RUNS_A_PAGE, RUNS_A_PAGE + 1
    found = operations.list_runs(engine, workflow or None, status or None, 0 if part_of_id else most, skip)
    if part_of_id:
        recent = islice(listing.run_ids(engine.connection, workflow or None, status.upper() or None, 0), RUNS_SEARCHED)
        ids = list(islice((id for id in recent if part_of_id in id), skip, skip + most))
        if not (ids or skip or workflow or status):
            ids = [part_of_id]  # in full, it also finds an older run and a child run
        for id in ids:
            with suppress(NotFound, msgspec.DecodeError):
                found.append(open_history(engine, id).summary())
    names = list(engine.library.catalog.versions(WORKFLOW))
    return {"runs": found[:RUNS_A_PAGE], "has_more": len(found) == most, "names": names, "now": engine.connection.now()}


def workflows(engine: Engine, page: int) -> View:
    registered = list(engine.library.catalog.versions(WORKFLOW).items())
    shown = Page("workflows", page, RUNS_A_PAGE, len(registered))
    latest = {name: operations.list_runs(engine, name, None, 1, 0) for name, _ in registered[shown.items]}
    return {"workflows": registered[shown.items], "latest": latest, "pages": [shown]}


def run(engine: Engine, run_id: str, page: int | None) -> View:
    reader = Reader.open(engine, run_id)
    lines = lines_of(reader.rows())
    shown = Page("steps", page or _page_that_matters(reader, lines), LINES_A_PAGE, len(lines))
    folded = [(line.name, line.last) for line in lines if line.role == "fork" and line.last.is_folded]
    folded.sort(key=lambda one: (not (one[1].fork and one[1].fork.failed), not one[1].entry.status.is_open))
    return _steps(reader, lines[shown.items]) | {
        "pages": [shown],
        "forks": [ForkSummary.of(reader, name, join) for name, join in folded[:_FORKS_DIAGNOSED]],
        "waiting": diagnosis.waiting_for(reader) if reader.is_live else [],
    }


def _page_that_matters(reader: Reader, lines: Sequence[Line]) -> int:
    """That of the step at which the run is, or at which it stopped."""
    if reader.header.status is RunStatus.COMPLETED:
        return 1
    steps = [(index, line) for index, line in enumerate(lines) if line.role == "step"]
    wanted = ("queued", "running", "retrying") if reader.is_live else ("failed",)
    index = max((index for index, line in steps if showing.tone(line.status) in wanted), default=len(lines) - 1)
    return max(0, index) // LINES_A_PAGE + 1


def branches(engine: Engine, run_id: str, place: str, page: int, part: int, error: int | None) -> View:
    """A page of a fork's branches, those that failed first, or with `error` only those of one group, from 1."""
    reader = Reader.open(engine, run_id)
    own = reader.fork_rows(place)
    join = own[-1]
    assert join.fork
    summary = ForkSummary.of(reader, own[0].entry.name, join)
    groups = summary.failures[error - 1 : error] if error else summary.failures
    indexes = [index for group in groups for index in group.branches]
    if not error:
        failed = set(indexes)
        indexes += (index for index in range(admitted(join.fork)) if index not in failed)
    shown = Page("branches", page, BRANCHES_A_PAGE, len(indexes))
    lines = lines_of(reader.branch_rows(join, indexes[shown.items]))
    steps = Page("steps", part, LINES_A_PAGE, len(lines), "part")
    return _steps(reader, lines[steps.items]) | {"pages": [shown, steps], "fork": summary, "error": error}


def _steps(reader: Reader, lines: Sequence[Line]) -> View:
    now, tasks = reader.engine.connection.now(), [row for line in lines for row in line.tasks]
    given, output = fields.RUN_INPUT + reader.place, fields.RUN_OUTPUT + reader.place
    wanted = [kind + row.key for row in tasks for kind in (fields.INPUT, fields.OUTPUT)]
    previews = reader.previews([given, output, *wanted], tasks)
    return {
        "run": reader.summary(),
        "input": previews.get(given, ""),
        "output": "" if reader.is_live else previews.get(output, ""),
        "now": now,
        "lines": lines,
        "axis": Axis(lines, reader.header.started, now),
        "tasks": [(row, previews.get(fields.INPUT + row.key), previews.get(fields.OUTPUT + row.key)) for row in tasks],
    }


def task(engine: Engine, run_id: str, key: str) -> View:
    reader = Reader.open(engine, run_id, in_detail=True)
    row = reader.row(key)
    described = reader.task(row)
    excerpts = {part: showing.excerpt(value) for part, value in _payloads(row, described).items()}
    lane = fields.parent_of(row.entry.place)
    positions = [row.entry.place, lane] if key == f"{lane}#0" else [row.entry.place]  # a lane's first message names it
    view = {"run": reader.summary(), "now": engine.connection.now(), "task": described, "excerpts": excerpts}
    return view | {"row": row, "positions": positions}


def task_value(engine: Engine, run_id: str, key: str, part: str) -> bytes:
    reader = Reader.open(engine, run_id)
    row = reader.row(key)
    row.is_folded = False
    return _whole(_payloads(row, reader.task(row, whole=True)), part)


def _payloads(row: Row, described: dict[str, Json]) -> dict[str, Json]:
    payloads = {"input": described["inputData"]}
    if "outputData" in described and (row.entry.status.is_successful or described["outputData"]):
        payloads["output"] = described["outputData"]
    if "lateOutcome" in described:
        payloads["late outcome"] = described["lateOutcome"]
    return payloads


def data(engine: Engine, run_id: str) -> View:
    reader = Reader.open(engine, run_id, in_detail=True)
    return {"run": reader.summary(), "excerpts": {part: showing.excerpt(one) for part, one in reader.data().items()}}


def data_value(engine: Engine, run_id: str, part: str) -> bytes:
    return _whole(Reader.open(engine, run_id).data(whole=True), part)


def _whole(values: dict[str, Json], part: str) -> bytes:
    if part not in values:
        raise NotFound(f"there is no {part!r} here, only {' and '.join(values)}")
    return encode(values[part])
