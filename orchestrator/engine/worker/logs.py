"""What is logged during a step says which step of which run it came from, and shows none of its secrets."""

import logging
from functools import cache
from typing import Any

from orchestrator.actions.cancellation import current
from orchestrator.masking import without_secrets


class _StepRecord(logging.LogRecord):
    workflow_run: str
    workflow_step: str

    def getMessage(self) -> str:
        step = self.workflow_step if self.workflow_step.isprintable() else ascii(self.workflow_step)
        return f"[{self.workflow_run} {step}] {super().getMessage()}"


def _mask(record: logging.LogRecord, secrets: list[str]) -> None:
    record.msg, record.args = without_secrets(logging.LogRecord.getMessage(record), secrets), None
    if record.exc_info:
        traceback = logging.Formatter().formatException(record.exc_info)
        record.exc_text, record.exc_info = without_secrets(traceback, secrets), None


def _mask_data(record: logging.LogRecord) -> bool:
    """Celery attaches the exception and its traceback once the record is made, and structured logs print them."""
    if (running := current.get()) and "data" in vars(record):
        vars(record)["data"] = without_secrets(vars(record)["data"], running.secrets)
    return True


@cache
def label_logs() -> None:
    """Wrap the factory of log records, once in a process."""
    logging.getLogger("celery.app.trace").addFilter(_mask_data)
    make = logging.getLogRecordFactory()

    def make_labelled(*args: Any, **options: Any) -> logging.LogRecord:
        record = make(*args, **options)
        if running := current.get():
            if type(record) is logging.LogRecord:
                record.__class__ = _StepRecord
            if running.secrets:
                _mask(record, running.secrets)
            record.__dict__.update(workflow_run=running.run_id, workflow_step=running.step)
        return record

    logging.setLogRecordFactory(make_labelled)
