"""The public functions that read runs and operate on them."""

from typing import Any

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import arguments, control, signals
from orchestrator.engine.client.result import RunResult
from orchestrator.ready import current_engine_app
from orchestrator.values import Json, to_python


def get_run(run_id: str) -> dict[str, Any]:
    """The whole record of a run or a child run, in the shape of Conductor's."""
    record = records.open_history(current_engine(), arguments.run_id(run_id)).record()
    shaped: dict[str, Any] = to_python(conductor_shape.run(record), strict=False)
    return shaped


def list_runs(
    workflow: str | None = None, status: str | None = None, *, limit: int = 50, offset: int = 0
) -> list[dict[str, Json]]:
    """Summaries of runs, newest first. Child runs are found through their parents."""
    filters = arguments.optional_text(workflow, "workflow"), arguments.optional_text(status, "status")
    page = arguments.whole_number(limit, "limit"), arguments.whole_number(offset, "offset")
    return [conductor_shape.summary(run) for run in records.list_runs(current_engine(), *filters, *page)]


def cancel(run_id: str, reason: str | None = None) -> bool:
    """End a run or a child run as TERMINATED. Returns False if it had already ended."""
    why = arguments.optional_text(reason, "the reason") or "cancelled"
    return control.cancel(current_engine(), arguments.run_id(run_id), why)


def retry(run_id: str, *, force: bool = False) -> RunResult:
    """Go on with a run that did not complete, running only its failed and cancelled steps.

    Once a failure workflow has started for the run, this is refused unless it is forced.
    """
    run_id = arguments.run_id(run_id)
    control.retry(current_engine(), run_id, arguments.flag(force, "force"))
    return RunResult(run_id, app=current_engine_app())


def signal(run_id: str, step: str, output: Json = None) -> None:
    """Complete a waiting step, with an output if one is given. A step never reached before gets it when it is."""
    target = arguments.run_id(run_id), arguments.text(step, "the step's name")
    signals.send(current_engine(), *target, arguments.value(output, "the signal's output"))
