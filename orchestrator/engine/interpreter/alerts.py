"""Timeouts that only alert. The sweep logs an error when one passes, and the run goes on."""

from collections.abc import Iterator

from orchestrator.store.format.cursor import CallFrame, Cursor, RunFrame, StepFrame
from orchestrator.store.format.ids import Millis, after
from orchestrator.store.format.states import Alert


def alerts_of(cursor: Cursor, now: Millis) -> Iterator[Alert]:
    """Those of every open run and step. Lua keeps the ones that apply to the state that the lane ends up in."""
    for frame in cursor.frames:
        if isinstance(frame, RunFrame) and frame.alert:
            yield frame.alert
        elif isinstance(frame, StepFrame) and frame.rules and frame.entry and frame.only_alerts:
            name, timeout = frame.entry.name, frame.rules.timeout
            if frame.deadline:
                yield Alert(at=frame.deadline, text=f"{name} has taken more than its {round(frame.span / 1000, 1):g} s")
            if isinstance(frame, CallFrame) and frame.queue_deadline and not frame.entry.started:
                yield Alert(at=frame.queue_deadline, text=f"{name} has waited too long for a worker", during="queued")
            if isinstance(frame, CallFrame) and timeout:
                yield Alert(
                    at=after(now, timeout), text=f"{name} has taken more than its {timeout:g} s", during="running"
                )
