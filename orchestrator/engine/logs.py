"""What is logged during a step says which step of which run it came from."""

import logging
from functools import cache
from typing import Any

from orchestrator.actions.cancellation import current


class _StepRecord(logging.LogRecord):
    workflow_run: str
    workflow_step: str

    def getMessage(self) -> str:
        step = self.workflow_step if self.workflow_step.isprintable() else ascii(self.workflow_step)
        return f"[{self.workflow_run} {step}] {super().getMessage()}"


@cache
def label_logs() -> None:
    make = logging.getLogRecordFactory()

    def make_labelled(*args: Any, **options: Any) -> logging.LogRecord:
        record = make(*args, **options)
        if running := current.get():
            if type(record) is logging.LogRecord:
                record.__class__ = _StepRecord
            record.__dict__.update(workflow_run=running.run_id, workflow_step=running.step)
        return record

    logging.setLogRecordFactory(make_labelled)
