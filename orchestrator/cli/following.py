"""Following a run to its end, and reporting on it."""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress

import typer
from celery.exceptions import TimeoutError as ResultTimeout
from rich.console import Group
from rich.live import Live

from orchestrator import conductor_shape
from orchestrator.cli import terminal, timeline
from orchestrator.engine.client.result import RunResult
from orchestrator.engine.records import WIDEST, open_history, progress
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import StoreUnavailable
from orchestrator.plan import RunStatus
from orchestrator.record import Cause, FailureGroup, Outcome, Progress, RunRecord

_REFRESH_SECONDS = 0.15
_REPORT_ROWS = 90
_OUTPUT_LINES = 200
_HINT_SECONDS = 3
_GROUPS_SHOWN = 5


def _picture(engine: Engine, record: RunRecord, most_rows: int) -> Group:
    return timeline.draw(record, engine.connection.now(), terminal.console().width, most_rows)


def follow(engine: Engine, run_id: str, between: Callable[[], None] = lambda: None) -> None:
    """Wait for a run, with live progress on a terminal. `between` is called every so often."""
    console, result = terminal.console(), RunResult(run_id, app=engine.app)
    pause, told, next_hint = _REFRESH_SECONDS, set[str](), time.monotonic() + _HINT_SECONDS
    with Live(console=console, transient=True, auto_refresh=False) if console.is_terminal else nullcontext() as live:
        while True:
            with suppress(ResultTimeout):
                result.get(timeout=pause, propagate=False)
                return
            between()
            began = time.monotonic()
            with suppress(StoreUnavailable):
                if live:
                    record = open_history(engine, run_id).record(WIDEST, values=False)
                    live.update(_picture(engine, record, max(3, console.height - 4)), refresh=True)
                if began > next_hint:
                    next_hint = began + _HINT_SECONDS
                    _hint(engine, run_id, told)
            pause = max(_REFRESH_SECONDS, 10 * (time.monotonic() - began))  # watching must not slow a long run


def _hint(engine: Engine, run_id: str, told: set[str]) -> None:
    """Say once what the run cannot get past by itself."""
    for waiting in open_history(engine, run_id).waiting_for():
        if waiting.cause in (Cause.NO_WORKER, Cause.NO_POLLER, Cause.SIGNAL, Cause.PAUSED) and str(waiting) not in told:
            told.add(str(waiting))
            terminal.say(waiting, "yellow")
            url = engine.app.conf.result_backend
            if waiting.cause is Cause.SIGNAL and url.startswith("redis+socket:"):  # private to `orchestrator run`
                terminal.say(f"send it with: REDIS_URL={url} orchestrator signal {run_id} STEP", "dim")


def report(engine: Engine, run_id: str, *, as_json: bool, is_caller: bool = False) -> RunStatus:
    """Whoever started the run and waited gets its output as `.get()` gives it. Anyone else sees it masked."""
    history = open_history(engine, run_id)
    # The output comes first, so that a long one does not scroll the timeline away.
    if as_json:
        terminal.emit(conductor_shape.run(history.record()))
    elif history.status is RunStatus.COMPLETED or not (history.is_live or sys.stdout.isatty()):
        terminal.emit(history.output(masked=not is_caller), most_lines=_OUTPUT_LINES)
    record = history.record(WIDEST, values=False)
    terminal.console().print(_picture(engine, record, _REPORT_ROWS))
    wide = {step.fork.position: step.fork for step in record.steps if step.fork and step.fork.is_folded}.values()
    if (counts := progress(engine, run_id)).total and (not is_caller or counts.completed < counts.total):
        terminal.say(_progress_line(counts, sum(fork.tolerated for fork in wide)))
    for fork in wide:
        if fork.failed > _GROUPS_SHOWN or not record.summary.reason:
            for group in history.failure_groups(fork.position, [Outcome.FAILED])[:_GROUPS_SHOWN]:
                terminal.say(_group_line(group), "red")
        for group in history.failure_groups(fork.position, [Outcome.TOLERATED])[:_GROUPS_SHOWN]:
            terminal.say(f"{_group_line(group)}, tolerated", "yellow")
    if history.is_live:
        for waiting in history.waiting_for():
            terminal.say(waiting, "cyan")
    elif history.status is not RunStatus.COMPLETED:
        for line in f"error: {history.summary().reason}".split("\n"):
            terminal.say(line, "red")
    return history.status


def _progress_line(counts: Progress, tolerated_branches: int) -> str:
    """Progress counts a tolerated failure as completed. Each such branch of a wide fork is set apart as one step."""
    tolerated = min(tolerated_branches, counts.completed)
    others = {word: number for word, number in counts._asdict().items() if word not in ("total", "completed")}
    parts = {"completed": counts.completed - tolerated, "tolerated": tolerated, **others}
    listed = ", ".join(f"{number:,} {word}" for word, number in parts.items() if number)
    return f"{counts.total:,} step{'s' * (counts.total > 1)}: {listed}"


def _group_line(group: FailureGroup) -> str:
    return f"{len(group.branches):,} x {group.message} ({', '.join(group.steps[:3])})"


def exit_with(status: RunStatus) -> None:
    """End the command, with success only for a run that completed."""
    raise typer.Exit(0 if status is RunStatus.COMPLETED else 1)
