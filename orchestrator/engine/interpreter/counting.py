"""What a lane adds to its run's progress and to the metrics. lua/lib/counts.lua keeps both."""

from orchestrator.engine.state.work import count_of
from orchestrator.plan import StepStatus
from orchestrator.store.format.cursor import Cursor, RunFrame, StepFrame, TryFrame
from orchestrator.store.format.ids import Position
from orchestrator.store.format.records import Entry
from orchestrator.store.pending import PendingCommit


def opened(pending: PendingCommit, cursor: Cursor, frame: StepFrame) -> None:
    """A step's first attempt adds to the total."""
    if frame.task is not None and frame.entry and not frame.attempt.number:
        _add(pending, cursor, frame.entry.run, "total", 1)


def closed(pending: PendingCommit, cursor: Cursor, frame: StepFrame) -> None:
    if frame.task is not None and (entry := frame.entry):
        duration = max(0, entry.ended - entry.started) if entry.started else -1
        pending.request.ended_steps.append((_task(frame, entry), entry.status, duration))
        _add(pending, cursor, entry.run, count_of(entry.status), 1)


def to_be_retried(pending: PendingCommit, cursor: Cursor, frame: StepFrame) -> None:
    """A step that has just been closed has another attempt coming."""
    if frame.task is not None and frame.entry:
        _add(pending, cursor, frame.entry.run, count_of(frame.entry.status), -1)


def taken_up(pending: PendingCommit, frame: StepFrame, status: StepStatus) -> None:
    """An operator's retry has come to a step. The frames of its retry point know nothing of its end."""
    if frame.task is not None and frame.entry:
        pending.count(frame.entry.run, count_of(status), -1)


def body_to_be_retried(pending: PendingCommit, cursor: Cursor, frame: TryFrame) -> None:
    for name, number in list(frame.counted.items()):
        _add(pending, cursor, cursor.pc.run.position, name, -number)


def open_steps(cursor: Cursor) -> list[tuple[str, Position]]:
    steps = (frame for frame in cursor.frames if isinstance(frame, StepFrame) and frame.task is not None)
    return [(_task(frame, frame.entry), frame.entry.run) for frame in steps if frame.entry]


def _task(frame: StepFrame, entry: Entry) -> str:
    return frame.task or entry.kind or "(unnamed)"


def _add(pending: PendingCommit, cursor: Cursor, run: Position, name: str, number: int) -> None:
    pending.count(run, name, number)
    for frame in reversed(cursor.frames):
        if type(frame) is RunFrame:
            break
        if type(frame) is TryFrame:
            frame.counted[name] = frame.counted.get(name, 0) + number
