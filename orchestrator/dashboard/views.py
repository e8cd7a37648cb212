"""What each page shows, gathered from Redis. None of this may run on the event loop."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from orchestrator import conductor_shape
from orchestrator.dashboard import showing
from orchestrator.dashboard.timeline import Axis, Line, lines_of
from orchestrator.engine import records
from orchestrator.engine.records import History, open_history
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound
from orchestrator.plan import RunStatus
from orchestrator.record import ForkRecord, StepRecord
from orchestrator.values import Json
from orchestrator.values.json_form import encode

View = dict[str, Any]  # the names that a template sees

RUNS_A_PAGE = 25
LINES_A_PAGE = 100
BRANCHES_A_PAGE = 50
_FORKS_DIAGNOSED = 5


class Page:
    """One page of a list. `field` is where a URL has its number."""

    def __init__(self, of: str, number: int, size: int, total: int, field: str = "page") -> None:
        self.of, self.total, self.field = of, total, field
        self.last = max(1, -(-total // size))
        self.number = min(number, self.last)
        self.items = slice((self.number - 1) * size, min(self.number * size, total))


def runs(engine: Engine, workflow: str, status: str, part_of_id: str, page: int) -> View:
    """A page of the runs that match some filters."""
    skip, most = (page - 1) * RUNS_A_PAGE, RUNS_A_PAGE + 1
    if part_of_id:
        found = records.search_runs(engine, part_of_id, workflow, status, most, skip)
    else:
        found = records.list_runs(engine, workflow, status, most, skip)
    names = list(records.workflow_versions(engine))
    return {"runs": found[:RUNS_A_PAGE], "has_more": len(found) == most, "names": names, "now": engine.connection.now()}


def workflows(engine: Engine, page: int) -> View:
    """A page of the registered workflows, each with its latest run."""
    registered = list(records.workflow_versions(engine).items())
    shown = Page("workflows", page, RUNS_A_PAGE, len(registered))
    latest = {name: records.list_runs(engine, name, None, 1, 0) for name, _ in registered[shown.items]}
    return {"workflows": registered[shown.items], "latest": latest, "pages": [shown]}


def run(engine: Engine, run_id: str, page: int | None) -> View:
    """A run with a page of its steps, what it waits for, and the wide forks that matter most."""
    history = open_history(engine, run_id)
    lines = lines_of(history.outline())
    shown = Page("steps", page or _page_that_matters(history, lines), LINES_A_PAGE, len(lines))
    forks = [(line, fork) for line in lines if line.role == "fork" and (fork := line.last.fork) and fork.is_folded]
    forks = sorted(forks, key=lambda one: (not one[1].failed, not one[0].last.status.is_open))[:_FORKS_DIAGNOSED]
    return _steps(engine, history, lines[shown.items]) | {
        "pages": [shown],
        "forks": [ForkRecord(line.name, fork, history.failure_groups(fork.position)) for line, fork in forks],
        "waiting": history.waiting_for() if history.is_live else [],
    }


def _page_that_matters(history: History, lines: Sequence[Line]) -> int:
    """That of the step at which the run is, or at which it stopped."""
    if history.status is RunStatus.COMPLETED:
        return 1
    steps = [(index, line) for index, line in enumerate(lines) if line.role == "step"]
    wanted = ("queued", "running", "retrying") if history.is_live else ("failed",)
    index = max((index for index, line in steps if showing.tone(line.status) in wanted), default=len(lines) - 1)
    return max(0, index) // LINES_A_PAGE + 1


def branches(engine: Engine, run_id: str, position: str, page: int, part: int, error: int | None) -> View:
    """A page of a fork's branches, those that failed first, or with `error` only those of one group, from 1."""
    history = open_history(engine, run_id)
    fork = history.fork(position)
    groups = fork.failures[error - 1 : error] if error else fork.failures
    indexes = [index for group in groups for index in group.branches]
    if not error:
        failed = set(indexes)
        indexes += (index for index in range(fork.counts.admitted) if index not in failed)
    shown = Page("branches", page, BRANCHES_A_PAGE, len(indexes))
    lines = lines_of(history.branch_outline(position, indexes[shown.items]))
    steps = Page("steps", part, LINES_A_PAGE, len(lines), "part")
    return _steps(engine, history, lines[steps.items]) | {"pages": [shown, steps], "fork": fork, "error": error}


def _steps(engine: Engine, history: History, lines: Sequence[Line]) -> View:
    now, preview = engine.connection.now(), history.preview([step for line in lines for step in line.tasks])
    axis = Axis(lines, preview.summary.started, now)
    return {"run": preview.summary, "preview": preview, "now": now, "lines": lines, "axis": axis}


def task(engine: Engine, run_id: str, key: str) -> View:
    """One attempt of a step, with the start of each of its values."""
    history = open_history(engine, run_id, in_detail=True)
    step = history.step(key)
    excerpts = {part: showing.excerpt(value) for part, value in _values(step).items()}
    view = {"run": history.summary(), "now": engine.connection.now(), "step": step, "excerpts": excerpts}
    return view | {"prefixes": history.message_prefixes(step)}


def task_value(engine: Engine, run_id: str, key: str, part: str) -> bytes:
    """One of a step's values, whole, to download."""
    return _whole(_values(open_history(engine, run_id).step(key, whole=True)), part)


def _values(step: StepRecord) -> dict[str, Json]:
    values = {"input": step.input}
    if step.output is not UNSET and (step.status.is_successful or step.output):
        values["output"] = step.output
    if step.late:
        values["late outcome"] = conductor_shape.late_outcome(step.late)
    return values


def data(engine: Engine, run_id: str) -> View:
    """The start of a run's input, output and variables."""
    history = open_history(engine, run_id, in_detail=True)
    excerpts = {part: showing.excerpt(value) for part, value in history.values().items()}
    return {"run": history.summary(), "excerpts": excerpts}


def data_value(engine: Engine, run_id: str, part: str) -> bytes:
    """One of a run's values, whole, to download."""
    return _whole(open_history(engine, run_id).values(whole=True), part)


def _whole(values: dict[str, Json], part: str) -> bytes:
    if part not in values:
        raise NotFound(f"there is no {part!r} here, only {' and '.join(values)}")
    return encode(values[part])
