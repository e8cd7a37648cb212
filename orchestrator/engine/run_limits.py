"""Limits on how many runs of a workflow are under way at once. A lane goes on only while it has their permits."""

from collections.abc import Callable, Iterator
from functools import partial

from orchestrator.engine.cursor import Cursor, RunFrame
from orchestrator.engine.walk import Walk
from orchestrator.store.shapes import Gate


def permits(cursor: Cursor) -> list[Gate]:
    return [frame.limit for frame in cursor.frames if type(frame) is RunFrame and frame.limit]


def is_unasked(walk: Walk) -> bool:
    """Whether the lane is at the start of a run that has yet to join the line for its limit."""
    frames = walk.cursor.frames
    is_at_start = bool(frames) and type(top := frames[-1]) is RunFrame and top.limit is None
    return is_at_start and walk.plan.limit is not None and walk.count == walk.header().first_entry


def first_actions(walk: Walk) -> Iterator[Callable[[], None]]:
    if is_unasked(walk):
        yield partial(ask, walk)


def ask(walk: Walk) -> None:
    frame, plan = walk.cursor.frames[-1], walk.plan
    assert isinstance(frame, RunFrame) and plan.limit
    key, concurrency = plan.limit(walk)
    frame.limit = Gate(name=f"{plan.name} runs: {key}", concurrency=concurrency, on_runs=True)
    walk.rest("ready")


def lacks_permit(walk: Walk) -> bool:
    """A run gives its permit back when it fails, so a retry must wait for another before it revives anything."""
    return any(gate.name not in walk.held.permits for gate in permits(walk.cursor))
