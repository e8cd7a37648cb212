"""Which runs a command is for: one by its id, or all that pass some filters."""

import sys
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

import typer

from orchestrator import conductor_shape
from orchestrator.cli import terminal
from orchestrator.errors import NotFound, Refused, shortened
from orchestrator.record import RunStatus, RunSummary

_TIME = "TIME|AGE"
_SHOWN_BEFORE_ASKING = 10

Action = Callable[[str], object]  # on a run's id
OneRun = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's id, or else filters.")]
Workflow = Annotated[str | None, typer.Option(help="A workflow's name, or a Twinit _userType.")]
Status = Annotated[str | None, typer.Option(help=f"One of {', '.join(RunStatus)}.")]
CorrelationId = Annotated[str | None, typer.Option(help="As the run was started with.")]
Since = Annotated[str | None, typer.Option(metavar=_TIME, help="Started from then: 2027-01-31T09:00, 90m, 1h or 2d.")]
Until = Annotated[str | None, typer.Option(metavar=_TIME, help="Started before then.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the runs, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Act on all that pass the filters without asking.")]


class Filters(NamedTuple):
    """As they were typed."""

    workflow: str | None
    status: str | None
    correlation_id: str | None
    since: str | None
    until: str | None

    def runs(self, limit: int | None = None, offset: int = 0) -> list[RunSummary]:
        from orchestrator.api import current_engine
        from orchestrator.engine import records
        from orchestrator.engine.client import arguments

        engine = current_engine()
        return records.list_runs(engine, arguments.filters(engine, *self), limit, offset)


def print_runs(runs: Sequence[RunSummary], *, as_json: bool = False, stderr: bool = False) -> None:
    if as_json:
        terminal.emit([conductor_shape.summary(run) for run in runs])
        return
    has_correlation = any(run.correlation_id is not None for run in runs)
    rows = []
    for run in runs:
        started = f"{datetime.fromtimestamp(run.started / 1000):%Y-%m-%d %H:%M:%S}"
        took = terminal.duration(run.ended - run.started) if run.ended else ""
        row = [run.id, run.name, terminal.status(run.status), started, took]
        rows.append([*row, shortened(run.correlation_id or "", 80)] if has_correlation else row)
    columns = ["RUN", "WORKFLOW", "STATUS", "STARTED", "TOOK", *["CORRELATION ID"] * has_correlation]
    terminal.table(columns, rows, stderr=stderr)


class Selection(NamedTuple):
    run_id: str | None
    filters: Filters
    is_dry_run: bool
    is_confirmed: bool
    as_json: bool

    def single(self) -> str | None:
        """The run to act on, if it is one that is named."""
        given = {name: value for name, value in self.filters._asdict().items() if value is not None}
        if empty := next((name for name, value in given.items() if not value), None):  # as from an unset variable
            raise Refused(f"--{empty.replace('_', '-')} is empty")
        if (self.run_id is None) == (not given):
            raise Refused("give a run's id, or else filters: --workflow, --status, --correlation-id, --since, --until")
        return None if self.is_dry_run else self.run_id

    def apply(self, verb: str, statuses: Collection[RunStatus], act: Action, check: Action | None = None) -> "Applied":
        """Act on each run that passes the filters and has one of the statuses. One refusal does not stop the rest.
        A dry run calls `check` instead, which raises what `act` would."""
        runs = [run for run in self._runs() if run.status in statuses]
        if self.is_dry_run:
            if check and self.run_id:  # which is refused as it would be for real
                check(self.run_id)
                check = None
            accepted = [run for run in runs if not check or _attempt(check, run.id) is not None]
            print_runs(accepted, as_json=self.as_json)
            terminal.say(f"would {verb} {_count(len(accepted))}")
            raise typer.Exit(len(accepted) < len(runs))
        if runs and not self.is_confirmed:
            _confirm(verb, runs)
        done, refused = [], 0
        for run in reversed(runs):  # so that they keep the order in which they started
            has_acted = _attempt(act, run.id)
            refused += has_acted is None
            if has_acted:
                done.append(run.id)
                if not self.as_json:
                    print(run.id, flush=True)
        if self.as_json:
            terminal.emit(done)
        terminal.say(
            f"{verb}: {len(done):,} of {_count(len(runs))}" + (f", and {refused:,} refused" if refused else "")
        )
        return Applied(done, bool(refused))

    def _runs(self) -> list[RunSummary]:
        from orchestrator.api import current_engine
        from orchestrator.engine.records import open_history

        return self.filters.runs() if self.run_id is None else [open_history(current_engine(), self.run_id).summary()]


class Applied(NamedTuple):
    run_ids: list[str]
    has_refusals: bool


def _attempt(act: Action, run_id: str) -> bool | None:
    """Whether there was anything to do, or None if it was refused."""
    try:
        return act(run_id) is not False
    except (Refused, NotFound) as refusal:
        terminal.say(f"error: {refusal}", "red")
        return None


def _count(runs: int) -> str:
    return f"{runs:,} run{'s' * (runs != 1)}"


def _confirm(verb: str, runs: Sequence[RunSummary]) -> None:
    if not sys.stdin.isatty():
        raise Refused(f"this would {verb} {_count(len(runs))}; list them with --dry-run, or go ahead with --yes")
    print_runs(runs[:_SHOWN_BEFORE_ASKING], stderr=True)
    typer.confirm(f"{verb.capitalize()} {_count(len(runs))}?", abort=True, err=True)
