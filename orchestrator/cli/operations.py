"""Commands that change one run, or all that pass some filters."""

import inspect
from collections.abc import Callable, Collection
from functools import partial, wraps
from typing import Annotated, Any

import typer

import orchestrator
from orchestrator.cli import options, runs, selection, terminal
from orchestrator.cli.selection import Filters, Selection
from orchestrator.errors import Refused
from orchestrator.record import RunStatus
from orchestrator.values import Json

_LIVE = [status for status in RunStatus if status.is_live]
_ENDED = [status for status in RunStatus if not status.is_live]
_VALUE = "STEP=JSON|@FILE"


def _selection(
    run_id: selection.OneRun = None,
    workflow: selection.Workflow = None,
    status: selection.Status = None,
    correlation_id: selection.CorrelationId = None,
    since: selection.Since = None,
    until: selection.Until = None,
    dry_run: selection.DryRun = False,
    yes: selection.Yes = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the record, or with filters the ids.")] = False,
) -> Selection:
    return Selection(run_id, Filters(workflow, status, correlation_id, since, until), dry_run, yes, as_json)


def _on_runs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the arguments of `_selection` in place of its first."""
    shared, own = inspect.signature(_selection).parameters, list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def run(**given: Any) -> None:
        command(_selection(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    run.__annotations__ = _selection.__annotations__ | command.__annotations__
    return run


def _change(
    chosen: Selection, verb: str, statuses: Collection[RunStatus], act: Callable[[str], bool], done: str, needless: str
) -> None:
    if (run_id := chosen.single()) is None:
        raise typer.Exit(chosen.apply(verb, statuses, act).has_refusals)
    terminal.say(done if act(run_id) else needless)
    runs.conclude(run_id, wait=False, as_json=chosen.as_json)


@_on_runs
def cancel(chosen: Selection, reason: Annotated[str, typer.Option()] = "cancelled") -> None:
    """End a run. Nothing new starts; tasks that are running are not killed."""
    _change(chosen, "cancel", _LIVE, partial(orchestrator.cancel, reason=reason), "cancelled", "it had already ended")


@_on_runs
def pause(chosen: Selection) -> None:
    """Let nothing new start in a run. Tasks that are running finish, and deadlines go on counting."""
    _change(chosen, "pause", [RunStatus.RUNNING], orchestrator.pause, "paused", "it was paused already, or has ended")


@_on_runs
def resume(chosen: Selection) -> None:
    """Let a paused run go on."""
    _change(chosen, "resume", [RunStatus.PAUSED], orchestrator.resume, "resumed", "it was not paused")


@_on_runs
def delete(chosen: Selection) -> None:
    """Erase a run that has ended, with its child runs and its result. Its id stays used."""
    if (run_id := chosen.single()) is None:
        raise typer.Exit(chosen.apply("delete", _ENDED, orchestrator.delete).has_refusals)
    is_deleted = orchestrator.delete(run_id)
    terminal.say("deleted" if is_deleted else "it had already been deleted")
    if chosen.as_json:
        terminal.emit([run_id] if is_deleted else [])


@_on_runs
def retry(
    chosen: Selection,
    skip: Annotated[list[str] | None, typer.Option(metavar="STEP", help="Pass over a failed step.")] = None,
    outputs: Annotated[list[str] | None, typer.Option("--output", metavar=_VALUE, help="Settle one by hand.")] = None,
    inputs: Annotated[list[str] | None, typer.Option("--input", metavar=_VALUE, help="Give one another input.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Even after a failure workflow or an undo.")] = False,
    wait: options.Wait = False,
) -> None:
    """Run the failed and cancelled steps of a run again, or repair them."""
    settled, corrected = _by_step(outputs or [], "--output"), _by_step(inputs or [], "--input")
    act = partial(orchestrator.retry, skip=skip or (), outputs=settled, inputs=corrected, force=force)
    if (run_id := chosen.single()) is not None:
        runs.conclude(act(run_id).id, wait=wait, as_json=chosen.as_json)
        return
    applied = chosen.apply(
        "retry",
        [status for status in _ENDED if status is not RunStatus.COMPLETED],
        act,
        partial(_check_retry, **act.keywords),
    )
    has_failures = wait and not _all_complete(applied.run_ids)
    raise typer.Exit(applied.has_refusals or has_failures)


def _check_retry(run_id: str, **asked: Any) -> None:
    from orchestrator.api import current_engine
    from orchestrator.engine.client import control

    control.retry(current_engine(), run_id, is_dry_run=True, **asked)


def _by_step(given: list[str], option: str) -> dict[str, Json]:
    values = {}
    for step, equals, value in (one.partition("=") for one in given):
        if not (step and equals):
            raise Refused(f"{option} takes STEP=JSON or STEP=@FILE, not {step or value!r}")
        if step in values:
            raise Refused(f"{option} names {step!r} twice")
        values[step] = options.read_value(value, option)
    return values


def _all_complete(run_ids: list[str]) -> bool:
    ends = (orchestrator.start_workflow.AsyncResult(run_id).get(propagate=False) for run_id in run_ids)
    failures = [end for end in ends if isinstance(end, orchestrator.WorkflowFailed)]
    for failure in failures:
        terminal.say(f"error: {failure}", "red")
    return not failures
