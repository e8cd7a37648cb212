"""The steps that a retry would run again, and what an operator may do with each instead."""

from itertools import islice
from typing import NamedTuple

from orchestrator.dashboard import showing
from orchestrator.dashboard.views import View
from orchestrator.engine import records
from orchestrator.engine.runtime.engine import Engine
from orchestrator.record import Remedy, RunStatus, RunSummary, StepRecord

_FAILURES_A_PAGE = 50
_CHOICES = {
    "": "Run it again",
    Remedy.SKIPPED: "Skip it",
    Remedy.SETTLED: "Settle it: give its output",
    Remedy.CORRECTED: "Correct its input",
}


class Repair(NamedTuple):
    """What the form offers for one step."""

    step_id: str
    input: str
    choices: dict[str, str]


def repair_of(step: StepRecord) -> Repair:
    """An input that is too large to show whole cannot be corrected here."""
    given = showing.excerpt(step.input)
    choices = {how: label for how, label in _CHOICES.items() if not (given.is_cut and how == Remedy.CORRECTED)}
    return Repair(step.id, "" if given.is_cut else given.text, choices)


def may_be_retried(engine: Engine, run: RunSummary) -> bool:
    """A child run is retried through its root."""
    status = records.open_history(engine, run.root_id).status if run.parent_id else run.status
    return not (status.is_live or status is RunStatus.COMPLETED)


def failures(engine: Engine, run_id: str, page: int) -> View:
    """A page of them. One that failed between steps has nothing to repair."""
    run, skip = records.open_history(engine, run_id).summary(), (page - 1) * _FAILURES_A_PAGE
    found = list(islice(records.failures(engine, run_id), skip, skip + _FAILURES_A_PAGE + 1))
    listed = [(one, repair_of(one.attempt) if one.step else None) for one in found[:_FAILURES_A_PAGE]]
    view = {"run": run, "failures": listed, "has_more": len(found) > _FAILURES_A_PAGE}
    return view | {"may_retry": may_be_retried(engine, run)}
