"""What is logged during a step says which step of which run it came from, and shows none of its secrets."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from orchestrator.actions.cancellation import current
from orchestrator.masking import MASK, without_secrets
from orchestrator.values import Json, from_python

_USUAL_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"workflow_run", "workflow_step"}


class _StepRecord(logging.LogRecord):
    workflow_run: str
    workflow_step: str

    def getMessage(self) -> str:
        step = self.workflow_step if self.workflow_step.isprintable() else ascii(self.workflow_step)
        return f"[{self.workflow_run} {step}] {super().getMessage()}"


def _mask(record: logging.LogRecord, secrets: list[str]) -> None:
    try:
        text = logging.LogRecord.getMessage(record)
    except Exception as error:  # logging would print the arguments, and go on
        text = f"(this line cannot be formatted: {type(error).__name__})"
    record.msg, record.args = without_secrets(text, secrets), None
    if record.exc_info:
        traceback = logging.Formatter().formatException(record.exc_info)
        record.exc_text, record.exc_info = without_secrets(traceback, secrets), None


def _masked_extra(given: object, secrets: list[str]) -> object:
    """The same object, unless a formatter could show a secret in it."""
    try:
        for shown in _forms_of(given):
            if (masked := without_secrets(shown, secrets)) is not shown:
                return masked
    except Exception:  # a line of the log must not fail its step
        return MASK
    return given


def _forms_of(given: object) -> Iterator[Json]:
    with suppress(Exception):
        yield from_python(given, "an extra")
    yield from (str(given), repr(given))


@cache
def label_logs() -> None:
    """Wrap the making of log records, once in a process."""
    make, make_with_extras = logging.getLogRecordFactory(), logging.Logger.makeRecord

    def make_labelled(*args: Any, **options: Any) -> logging.LogRecord:
        record = make(*args, **options)
        if running := current.get():
            if type(record) is logging.LogRecord:
                record.__class__ = _StepRecord
            if running.secrets:
                _mask(record, running.secrets)
            record.__dict__.update(workflow_run=running.run_id, workflow_step=running.step)
        return record

    def mask_extras(*args: Any, **options: Any) -> logging.LogRecord:
        """They are added after the factory's turn. Celery puts a task's exception and traceback among them."""
        record = make_with_extras(*args, **options)
        if (running := current.get()) and (secrets := running.secrets):
            for name in vars(record).keys() - _USUAL_ATTRIBUTES:
                vars(record)[name] = _masked_extra(vars(record)[name], secrets)
        return record

    logging.setLogRecordFactory(make_labelled)
    logging.Logger.makeRecord = mask_extras  # type: ignore[method-assign]
