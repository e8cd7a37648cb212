"""The buttons on a run's page."""

from typing import NamedTuple

from orchestrator.engine.records import History
from orchestrator.record import RunStatus, RunSummary


class Control(NamedTuple):
    action: str  # the last part of its URL
    style: str
    question: str = ""


def controls_of(history: History, run: RunSummary) -> list[Control]:
    """A child run can only be cancelled. All else is done to its root."""
    if run.is_live:
        question = f"Cancel this run? Nothing new will start. {history.effect_of_cancelling()}".strip()
        cancel = Control("cancel", "outline-danger", question)
        if run.parent_id:
            return [cancel]
        is_paused = run.status is RunStatus.PAUSED
        return [Control("resume", "primary") if is_paused else Control("pause", "outline-primary"), cancel]
    if run.parent_id:
        return []
    delete = Control("delete", "outline-danger", "Erase this run with its child runs and its result? There is no undo.")
    retry = Control("retry", "primary", "Run the failed and cancelled steps again?")
    return [delete] if run.status is RunStatus.COMPLETED else [retry, delete]
