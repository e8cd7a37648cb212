"""What happened to a lane while nobody held it: deadlines, cancellations, deaths, a retry, a failed loose fork."""

from collections.abc import Callable, Iterator
from functools import partial

from orchestrator.engine import calls, failures, forks, revival, run_limits
from orchestrator.engine.cursor import AmendsFrame, Phase, RunFrame, StepFrame
from orchestrator.engine.stretches import first_node
from orchestrator.engine.walk import Walk, deadline_of
from orchestrator.plan import Call, Failure, StepStatus
from orchestrator.settings import past_limit, settings
from orchestrator.store.shapes import Event
from orchestrator.values import as_text


def implied_call(walk: Walk) -> Call | None:
    """The first step of a lane, if it may run on the claim alone, because its entry can be made again from the plan."""
    if walk.count or walk.spot.phase is not Phase.ENTER:
        return None
    node = first_node(walk.plan.nodes[walk.spot.node])
    return node if isinstance(node, Call) and node.steady and not run_limits.is_unasked(walk) else None


def _has_died_too_often(walk: Walk) -> bool:
    return walk.held.alone > 0 and walk.deaths >= settings().max_deaths


def is_troubled(walk: Walk) -> bool:
    held = walk.held
    return bool(held.events) or _has_died_too_often(walk) or 0 < held.deadline <= walk.clock()


def handlers(walk: Walk) -> Iterator[Callable[[], None]]:
    """What to do about it, in order. Each is chosen after the one before has been done."""
    held = walk.held
    is_retry = bool(held.events) and held.events[0].kind == "retry"
    if node := implied_call(walk):
        walk.go(node)
        yield partial(calls.enter, walk, node)
    top = walk.cursor.frames[-1] if walk.cursor.frames else None
    if is_retry:
        yield partial(revival.revive, walk)
    elif isinstance(top, StepFrame) and top.entry and not top.entry.started:
        top.entry.started = held.interrupted
    for event in held.events:
        if event.kind == "cancel":
            yield partial(_cancel, walk, event)
        elif event.kind == "fork":
            yield partial(_fail_loose_fork, walk, event.place)
    yield partial(_time_out, walk, top if any(event.kind == "cutoff" for event in held.events) else None)
    if _has_died_too_often(walk):
        message = past_limit(f"its process died {walk.deaths} times, and one more", "max_deaths")
        yield partial(failures.fail, walk, Failure(message, kind="died"))


def _cancel(walk: Walk, event: Event) -> None:
    """Cancel a run by its place, or with a place that starts with a lane, a step or that whole lane."""
    frames = walk.cursor.frames
    failure = Failure(as_text(event.reason), kind="cancelled", status=StepStatus.CANCELED)
    if event.place == walk.lane:
        failures.fail(walk, failure)
        return
    # A child run has the place of its step. Cancelling the run, which is above, ends both.
    for depth in reversed(range(len(frames))):
        frame = frames[depth]
        if not isinstance(frame, AmendsFrame) and frame.place == event.place:
            failures.fail(walk, failure, depth=depth)
            return


def _fail_loose_fork(walk: Walk, place: str) -> None:
    loose = next((one for one in walk.cursor.loose if one.place == place), None)
    state = loose and forks.state_of(walk, place)
    if not (loose and state and state.broken):
        return  # the lane is still at the join, which sees the failure itself
    frames = walk.cursor.frames
    depth = next((at for at, one in enumerate(frames) if isinstance(one, RunFrame) and one.place == loose.run), -1)
    failures.fail(walk, forks.Released(walk.ledger, state).failure() or Failure("a branch failed"), depth=depth)


def _time_out(walk: Walk, cut_off: object) -> None:
    now = walk.clock()
    for depth, frame in enumerate(walk.cursor.frames):
        if isinstance(frame, AmendsFrame):
            continue
        if 0 < deadline_of(frame) <= now:
            what = "the run timed out" if isinstance(frame, RunFrame) else "timed out"
            failures.fail(
                walk, failures.timed_out(frame, f"{what} after {round(frame.span / 1000, 1):g} s"), depth=depth
            )
            return
        if isinstance(frame, StepFrame) and frame is cut_off:
            ran = (now - walk.held.interrupted) / 1000
            failures.fail(walk, failures.timed_out(frame, f"timed out after {ran:.1f} s"), depth=depth)
            return
        if (
            isinstance(frame, StepFrame)
            and 0 < frame.queue_deadline <= now
            and not frame.only_alerts
            and not (frame.entry and frame.entry.started)
        ):
            failures.fail(walk, failures.timed_out(frame, failures.NO_WORKER_IN_TIME), depth=depth)
            return
