"""The page of a run, and that of a fork's branches."""

from collections.abc import Sequence

from orchestrator.dashboard import showing
from orchestrator.dashboard.paging import Page
from orchestrator.dashboard.timeline import Axis, Line, lines_of
from orchestrator.dashboard.views import View, forks
from orchestrator.dashboard.views.controls import controls_of
from orchestrator.engine.records import History, describe_workflow, open_history, progress
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import OrchestratorError
from orchestrator.record import Cause, ForkRecord, Outcome, RunStatus, RunSummary

LINES_A_PAGE = 100
BRANCHES_A_PAGE = 50
_FORKS_DIAGNOSED = 5
_NEEDING_SOMEBODY = (Cause.NO_WORKER, Cause.NO_POLLER, Cause.SIGNAL)


def run(engine: Engine, run_id: str, page: int | None) -> View:
    """A run with a page of its steps, what it waits for, and the wide forks that matter most."""
    history = open_history(engine, run_id)
    lines = lines_of(history.outline())
    shown = Page("steps", page or _page_that_matters(history, lines), LINES_A_PAGE, len(lines))
    wide = [(line, fork) for line in lines if line.role == "fork" and (fork := line.last.fork) and fork.is_folded]
    wide.sort(key=lambda one: (not one[1].failed, not one[0].last.status.is_open, not one[1].tolerated))
    panels = [
        forks.panel(ForkRecord(line.name, counts, history.failure_groups(counts.position, Outcome)))
        for line, counts in wide[:_FORKS_DIAGNOSED]
    ]
    view = _steps(engine, history, lines[shown.items])
    waiting = history.waiting_for() if history.is_live else []
    counts = progress(engine, run_id)
    return view | {
        "pages": [shown],
        "progress": counts,
        "has_failures": counts.failed if history.is_live else history.status is not RunStatus.COMPLETED,
        "forks": panels,
        "waiting": sorted(waiting, key=lambda one: one.cause not in _NEEDING_SOMEBODY),
        "is_registered": _is_registered(engine, view["run"]),
        "setbacks": history.setbacks(),
        "controls": controls_of(history, view["run"]),
    }


def _is_registered(engine: Engine, run: RunSummary) -> bool:
    try:
        return run.version in describe_workflow(engine, run.name).versions
    except OrchestratorError:
        return False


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
    listed = [index for group in groups for index in group.branches]
    indexes = list(dict.fromkeys(listed if error else [*listed, *range(fork.counts.admitted)]))
    shown = Page("branches", page, BRANCHES_A_PAGE, len(indexes))
    lines = lines_of(history.branch_outline(position, indexes[shown.items]))
    steps = Page("steps", part, LINES_A_PAGE, len(lines), "part")
    view = _steps(engine, history, lines[steps.items])
    return view | {"pages": [shown, steps], "fork": forks.panel(fork), "error": error}


def _steps(engine: Engine, history: History, lines: Sequence[Line]) -> View:
    now, preview = engine.connection.now(), history.preview([step for line in lines for step in line.tasks])
    axis = Axis(lines, preview.summary.started, now)
    return {"run": preview.summary, "preview": preview, "now": now, "lines": lines, "axis": axis}
