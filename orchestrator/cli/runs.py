"""Commands on the runs of a fleet. Celery is imported by the command that needs it, to keep the others quick."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

import orchestrator
from orchestrator import conductor_shape
from orchestrator.cli import options, terminal
from orchestrator.dialects.files import SUFFIXES


def _conclude(run_id: str, *, wait: bool, as_json: bool) -> None:
    from orchestrator.api import current_engine
    from orchestrator.cli import following
    from orchestrator.engine.records import open_history

    engine = current_engine()
    if wait:
        following.follow(engine, run_id)
        following.exit_with(following.report(engine, run_id, as_json=as_json, is_caller=True))
    elif as_json:
        terminal.emit(conductor_shape.run(open_history(engine, run_id).record()))
    else:
        print(run_id)


def start(
    workflow: Annotated[str, typer.Argument(metavar="NAME|FILE", help="A registered workflow, or a file.")],
    given: options.Input = None,
    run_id: Annotated[str | None, typer.Option("--id", help="The same id never starts twice.")] = None,
    version: Annotated[str | None, typer.Option(help="By default the highest.")] = None,
    dialect: options.Dialect = None,
    wait: options.Wait = False,
    as_json: options.AsJson = False,
) -> None:
    """Start a run on the fleet, and print its id."""
    is_file = Path(workflow).suffix.lower() in SUFFIXES or (Path(workflow).parent != Path() and Path(workflow).exists())
    target = options.load_main(Path(workflow), dialect)[0].source if is_file else workflow
    arguments = (target, *options.read_input(given))
    started = orchestrator.start_workflow.apply_async(arguments, {"version": version}, task_id=run_id)
    _conclude(started.id, wait=wait, as_json=as_json)


def list_runs(
    workflow: Annotated[str | None, typer.Option(help="A workflow's name, or a Twinit _userType.")] = None,
    status: Annotated[str | None, typer.Option()] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    offset: Annotated[int, typer.Option(min=0)] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summaries as JSON.")] = False,
) -> None:
    """List runs, newest first."""
    from orchestrator.api import current_engine
    from orchestrator.engine import records
    from orchestrator.engine.client import arguments

    filters = arguments.optional_text(workflow, "workflow"), arguments.optional_text(status, "status")
    runs = records.list_runs(current_engine(), *filters, limit, offset)
    if as_json:
        terminal.emit([conductor_shape.summary(run) for run in runs])
        return
    table = Table(box=None, pad_edge=False)
    for column in ("RUN", "WORKFLOW", "STATUS", "STARTED", "TOOK"):
        table.add_column(column, overflow="fold")
    for run in runs:
        started = f"{datetime.fromtimestamp(run.started / 1000):%Y-%m-%d %H:%M:%S}"
        took = terminal.duration(run.ended - run.started) if run.ended else ""
        names = map(terminal.safe, (run.id, run.name))
        table.add_row(*names, terminal.status(run.status), started, took)
    console = terminal.console(stderr=False)
    console.width = console.width if console.is_terminal else 1000  # a pipe gets each run on one line
    console.print(table)


def show(
    run_id: options.RunId,
    as_json: options.AsJson = False,
    failed: Annotated[bool, typer.Option("--failed", help="Print only the tasks that failed, as JSON.")] = False,
) -> None:
    """Show a run's timeline and output, or what it is waiting for."""
    from orchestrator.api import current_engine
    from orchestrator.cli import following
    from orchestrator.engine.records import open_history

    if failed:
        record = open_history(current_engine(), run_id).record()
        steps = ((step, seq) for seq, step in enumerate(record.steps, 1) if step.reason and not step.is_retried)
        terminal.emit([conductor_shape.listed_task(step, seq, record.summary) for step, seq in steps if not step.fork])
    else:
        following.report(current_engine(), run_id, as_json=as_json)


def cancel(
    run_id: options.RunId,
    reason: Annotated[str, typer.Option()] = "cancelled",
    as_json: options.AsJson = False,
) -> None:
    """End a run. Nothing new starts; tasks that are running are not killed."""
    terminal.say("cancelled" if orchestrator.cancel(run_id, reason) else "it had already ended")
    _conclude(run_id, wait=False, as_json=as_json)


def retry(
    run_id: options.RunId,
    force: Annotated[bool, typer.Option("--force", help="Even if a failure workflow has started for it.")] = False,
    wait: options.Wait = False,
    as_json: options.AsJson = False,
) -> None:
    """Run the failed and cancelled steps of a run again."""
    _conclude(orchestrator.retry(run_id, force=force).id, wait=wait, as_json=as_json)


def signal(
    run_id: options.RunId,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The waiting step's name.")],
    output: Annotated[str, typer.Option(metavar="JSON|@FILE", help="The step's output.")] = "null",
    as_json: options.AsJson = False,
) -> None:
    """Complete a step that is waiting."""
    orchestrator.signal(run_id, step, options.read_value(output, "--output"))
    _conclude(run_id, wait=False, as_json=as_json)
