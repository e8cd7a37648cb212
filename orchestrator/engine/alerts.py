"""Timeouts that only alert. The sweep logs an error when one passes, and the run goes on."""

import logging

from orchestrator.engine.cursor import Cursor, RunFrame, StepFrame
from orchestrator.store.shapes import Alert, Reply

logger = logging.getLogger(__name__)


def log_alerts(reply: Reply) -> None:
    for run, text in reply.alerts:
        logger.error("Run %s: %s", run, text if text.isprintable() else ascii(text))


def pending(cursor: Cursor) -> list[Alert]:
    found = []
    for frame in cursor.frames:
        if type(frame) is RunFrame and frame.alert:
            found.append(frame.alert)
        elif type(frame) is StepFrame and frame.only_alerts and frame.entry:
            if frame.deadline:
                text = f"{frame.entry.name} has taken more than its {round(frame.span / 1000, 1):g} s"
                found.append(Alert(at=frame.deadline, text=text))
            if frame.queue_deadline and not frame.entry.started:
                text = f"{frame.entry.name} has waited too long for a worker"
                found.append(Alert(at=frame.queue_deadline, text=text, during="queued"))
    return found


def for_attempt(frame: StepFrame, now: int) -> list[Alert]:
    if not (frame.only_alerts and frame.rules and frame.rules.timeout and frame.entry):
        return []
    text = f"{frame.entry.name} has taken more than its {frame.rules.timeout:g} s"
    return [Alert(at=now + int(frame.rules.timeout * 1000), text=text, during="running")]
