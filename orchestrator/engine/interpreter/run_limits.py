"""Limits on how many runs of a workflow are under way at once. A lane goes on only while it has their permits."""

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.state.scope import RunScope
from orchestrator.plan import Workflow
from orchestrator.store.format.cursor import RunFrame
from orchestrator.store.format.states import Limiter
from orchestrator.store.requests import Ready


def unasked(lane: ActiveLane) -> RunFrame | None:
    """The frame of a root run that is at its start, and has yet to join the line for its limit."""
    frame = lane.cursor.top
    if not isinstance(frame, RunFrame) or lane.pending.entry_count or frame.limiter:
        return None
    return frame if lane.plan.limit else None


def join_line(lane: ActiveLane, frame: RunFrame) -> Ready | None:
    """If the run has a limit, stop here. The commit takes a permit, or throttles the lane until there is one."""
    frame.limiter = limiter_of(lane.plan, lane.scope)
    return lane.move(Ready) if frame.limiter else None


def limiter_of(plan: Workflow, scope: RunScope) -> Limiter | None:
    """A test run has none, since it would take the place of a real one."""
    if not plan.limit or scope.cursor.pc.run.is_test:
        return None
    key, concurrency = plan.limit(scope)
    return Limiter(name=f"{plan.name} runs: {key}", concurrency=concurrency, on_runs=True)


def lacks_permit(lane: ActiveLane) -> bool:
    """A run gives its permit back when it fails, so a retry must wait for another before it reopens anything."""
    return any(limiter.name not in lane.claimed.permits for limiter in lane.cursor.limiters())
