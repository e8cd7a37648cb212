"""The public functions that read runs and operate on them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from typing import Any, cast
from uuid import UUID

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import arguments, control, registry, signals
from orchestrator.engine.client.result import RunResult
from orchestrator.record import Progress, StepFailure, WorkflowSummary
from orchestrator.shapes import ListedRun, Run
from orchestrator.values import Json, to_python

Name = str | int | UUID  # a whole number or a UUID stands for its text
RunId = Name | RunResult
Moment = date | timedelta | str  # a time, or an age


def get_run(run_id: RunId) -> Run:
    """The whole record of a run or a child run, in the shape of Conductor's."""
    record = records.open_history(current_engine(), arguments.run_id(run_id)).record()
    shaped: Run = to_python(conductor_shape.run(record), strict=False)
    return shaped


def list_runs(
    workflow: str | None = None,
    status: str | None = None,
    *,
    correlation_id: Name | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    limit: int = 50,
    offset: int = 0,
) -> list[ListedRun]:
    """Summaries of the runs that started from `since` and before `until`, newest first.

    Child runs are found through their parents.
    """
    engine, skipped = current_engine(), arguments.whole_number(offset, "offset")
    filters = arguments.filters(engine, workflow, status, correlation_id, since, until)
    found = records.list_runs(engine, filters, arguments.whole_number(limit, "limit"), skipped)
    return [cast(ListedRun, conductor_shape.summary(run)) for run in found]


def progress(run_id: RunId) -> Progress:
    """How far a run has got, in steps that do work, at a cost that does not grow with the run."""
    return records.progress(current_engine(), arguments.run_id(run_id))


def cancel(run_id: RunId, reason: str | None = None) -> bool:
    """End a run or a child run as TERMINATED. Returns False if it had already ended."""
    why = arguments.optional_text(reason, "the reason") or "cancelled"
    return control.cancel(current_engine(), arguments.run_id(run_id), why)


def failures(run_id: RunId) -> Iterator[StepFailure]:
    """The failed steps that a retry would run again, read as they are asked for. Credentials are masked.

    If no step failed, as when the whole run was cancelled or timed out, it gives those that were cancelled.
    """
    found = records.failures(current_engine(), arguments.run_id(run_id))
    return (one._replace(input=to_python(one.input, strict=False)) for one in found)


def retry(
    run_id: RunId,
    *,
    skip: Iterable[str] = (),
    outputs: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    force: bool = False,
) -> RunResult:
    """Go on with a run that did not complete, running only its failed and cancelled steps.

    By a failed step's name, `skip` passes over it, `outputs` settles it by hand, and `inputs` runs it with another
    input, under a new id. Once a failure workflow has started or an undo has run, this is refused unless it is forced.
    """
    run_id, is_forced = arguments.run_id(run_id), arguments.flag(force, "force")
    outputs, inputs = {} if outputs is None else outputs, {} if inputs is None else inputs
    engine = current_engine()
    control.retry(engine, run_id, is_forced, skip=skip, outputs=outputs, inputs=inputs)
    return RunResult(run_id, backend=engine.backend, app=engine.app)


def signal(run_id: RunId, step: str, output: Json = None) -> None:
    """Complete a waiting step, with an output if one is given. A step never reached before gets it when it is."""
    target = arguments.run_id(run_id), arguments.text(step, "the step's name")
    signals.send(current_engine(), *target, arguments.value(output, "the signal's output"))


def pause(run_id: RunId) -> bool:
    """Let nothing new start in a run or its child runs. Returns False if it was paused already, or has ended.

    Tasks that are running finish and are recorded, and deadlines go on counting.
    """
    return control.pause(current_engine(), arguments.run_id(run_id))


def resume(run_id: RunId) -> bool:
    """Let a paused run go on. Returns False if it was not paused."""
    return control.resume(current_engine(), arguments.run_id(run_id))


def delete(run_id: RunId) -> bool:
    """Erase a run that has ended, with its child runs and its result. Returns False if that was done already.

    Its id stays used for as long as the run would have been kept.
    """
    return control.delete(current_engine(), arguments.run_id(run_id))


def list_workflows() -> list[WorkflowSummary]:
    """The registered workflows, by name."""
    return records.list_workflows(current_engine())


def unregister(name: str, version: str | int | None = None) -> list[str]:
    """Take one version of a workflow, or all, from the runs that start from now on. Returns the versions removed."""
    wanted = arguments.optional_text(str(version) if isinstance(version, float) else version, "version")
    return registry.unregister(current_engine(), arguments.text(name, "the name"), wanted)
