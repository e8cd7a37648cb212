"""Following a run to its end, and reporting on it."""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress

import typer
from celery.exceptions import TimeoutError as ResultTimeout
from rich.console import Group
from rich.live import Live

from orchestrator.cli import terminal, timeline
from orchestrator.engine import diagnosis
from orchestrator.engine.core import Engine
from orchestrator.engine.history import History, open_history
from orchestrator.engine.results import RunResult
from orchestrator.errors import StoreUnavailable
from orchestrator.plan import RunStatus
from orchestrator.store import fields

_REFRESH_SECONDS = 0.15
_REPORT_ROWS = 90
_OUTPUT_LINES = 200
_HINT_SECONDS = 3
_GROUPS_SHOWN = 5


def _picture(history: History, most_rows: int) -> Group:
    record = history.record(timeline.WIDEST, payloads=False)
    return timeline.draw(record, history.engine.connection.now(), terminal.console().width, most_rows)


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
                    live.update(_picture(open_history(engine, run_id), max(3, console.height - 4)), refresh=True)
                if began > next_hint:
                    next_hint = began + _HINT_SECONDS
                    _hint(engine, run_id, told)
            pause = max(_REFRESH_SECONDS, 10 * (time.monotonic() - began))  # watching must not slow a long run


def _hint(engine: Engine, run_id: str, told: set[str]) -> None:
    """Say once what the run cannot get past by itself."""
    for line in diagnosis.waiting_for(open_history(engine, run_id)):
        if ("no live worker" in line or "a signal" in line) and line not in told:
            told.add(line)
            terminal.say(line, "yellow")
            url = engine.app.conf.result_backend
            if "a signal" in line and url.startswith("redis+socket:"):  # private to `orchestrator run`
                terminal.say(f"send it with: REDIS_URL={url} orchestrator signal {run_id} STEP", "dim")


def report(engine: Engine, run_id: str, *, as_json: bool, is_caller: bool = False) -> RunStatus:
    """Whoever started the run and waited gets its output as `.get()` gives it. Anyone else sees it masked."""
    history = open_history(engine, run_id)
    header = history.header
    # The output comes first, so that a long one does not scroll the timeline away.
    if as_json:
        terminal.emit(history.record())
    elif header.status is RunStatus.COMPLETED or (header.status is not RunStatus.RUNNING and not sys.stdout.isatty()):
        output = history.ledger.value(fields.RUN_OUTPUT + history.place, {}) if is_caller else history.output()
        terminal.emit(output, most_lines=_OUTPUT_LINES)
    record = history.record(timeline.WIDEST, payloads=False)
    terminal.console().print(timeline.draw(record, engine.connection.now(), terminal.console().width, _REPORT_ROWS))
    for task in record["tasks"]:
        if task.get("fork", {}).get("folded") and (task["fork"]["failed"] > _GROUPS_SHOWN or not header.reason):
            for group in diagnosis.failure_groups(history, task["fork"]["place"])[:_GROUPS_SHOWN]:
                terminal.say(f"{len(group.branches):,} x {group.message} ({', '.join(group.steps[:3])})", "red")
    if header.status is RunStatus.RUNNING:
        for line in diagnosis.waiting_for(history):
            terminal.say(line, "cyan")
    elif header.status is not RunStatus.COMPLETED:
        for line in f"error: {history.reason()}".split("\n"):
            terminal.say(line, "red")
    return header.status


def exit_with(status: RunStatus) -> None:
    raise typer.Exit(0 if status is RunStatus.COMPLETED else 1)
