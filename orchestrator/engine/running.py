"""The step that the current thread is running, for `is_cancelled()` and for logs."""

import logging
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from orchestrator.store.transitions import Transitions


class Running(NamedTuple):
    store: Transitions
    root: str
    lane: str
    holder: str
    run_id: str
    step: str


current: ContextVar[Running | None] = ContextVar("running step", default=None)


def is_cancelled() -> bool:
    """Whether the workflow step that is running this task has been cancelled or has timed out.

    Each call asks Redis. Outside a step it is always False.
    """
    running = current.get()
    if running is None:
        return False
    lane = running.store.inspect(running.root, running.lane)
    return lane is None or lane.holder != running.holder


class _StepRecord(logging.LogRecord):
    workflow_run: str
    workflow_step: str

    def getMessage(self) -> str:
        step = self.workflow_step if self.workflow_step.isprintable() else ascii(self.workflow_step)
        return f"[{self.workflow_run} {step}] {super().getMessage()}"


@cache
def label_logs() -> None:
    """Give what is logged during a step the run id and the step's name, as attributes and in any log format."""
    make = logging.getLogRecordFactory()

    def make_labelled(*args: Any, **options: Any) -> logging.LogRecord:
        record = make(*args, **options)
        if running := current.get():
            if type(record) is logging.LogRecord:
                record.__class__ = _StepRecord
            record.__dict__.update(workflow_run=running.run_id, workflow_step=running.step)
        return record

    logging.setLogRecordFactory(make_labelled)
