"""Commands on the runs of a fleet. Celery is imported by the command that needs it, to keep the others quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import orchestrator
from orchestrator import conductor_shape
from orchestrator.cli import options, selection, terminal
from orchestrator.dialects.files import SUFFIXES
from orchestrator.errors import Refused


def conclude(run_id: str, *, wait: bool, as_json: bool) -> None:
    """Follow a run to its end, or else print its record or its id."""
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
    correlation_id: Annotated[str | None, typer.Option(help="To find it by, such as an order number.")] = None,
    dialect: options.Dialect = None,
    wait: options.Wait = False,
    as_json: options.AsJson = False,
) -> None:
    """Start a run on the fleet, and print its id."""
    is_file = Path(workflow).suffix.lower() in SUFFIXES or (Path(workflow).parent != Path() and Path(workflow).exists())
    target = options.load_main(Path(workflow), dialect)[0].source if is_file else workflow
    arguments = (target, *options.read_input(given))
    started = orchestrator.start_workflow.apply_async(
        arguments, {"version": version, "correlation_id": correlation_id}, task_id=run_id
    )
    conclude(started.id, wait=wait, as_json=as_json)


def list_runs(
    workflow: selection.Workflow = None,
    status: selection.Status = None,
    correlation_id: selection.CorrelationId = None,
    since: selection.Since = None,
    until: selection.Until = None,
    limit: Annotated[int, typer.Option(min=1, max=2**31)] = 20,
    offset: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summaries as JSON.")] = False,
) -> None:
    """List runs, newest first."""
    runs = selection.Filters(workflow, status, correlation_id, since, until).runs(limit, offset)
    selection.print_runs(runs, as_json=as_json)


def show(
    run_id: options.RunId,
    as_json: options.AsJson = False,
    failed: Annotated[bool, typer.Option("--failed", help="Print the steps that a retry would run again.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print those as CSV rather than JSON.")] = False,
) -> None:
    """Show a run's timeline, progress and output, or what it is waiting for."""
    from orchestrator.api import current_engine
    from orchestrator.cli import following
    from orchestrator.engine import records

    if as_csv and as_json:
        raise Refused("give --csv or --json, not both")
    if as_csv:
        lines = records.failures_csv(records.failures(current_engine(), run_id))
        sys.stdout.buffer.writelines(map(str.encode, lines))
    elif failed:
        terminal.emit(list(map(conductor_shape.failure, records.failures(current_engine(), run_id))))
    else:
        following.report(current_engine(), run_id, as_json=as_json)


def signal(
    run_id: options.RunId,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The waiting step's name.")],
    output: Annotated[str, typer.Option(metavar="JSON|@FILE", help="The step's output.")] = "null",
    as_json: options.AsJson = False,
) -> None:
    """Complete a step that is waiting."""
    orchestrator.signal(run_id, step, options.read_value(output, "--output"))
    conclude(run_id, wait=False, as_json=as_json)
