"""Loops. Items and collected values have a field each, so a pass costs the same however many there are."""

from orchestrator.engine.cursor import LoopState, Phase
from orchestrator.engine.walk import Walk
from orchestrator.plan import Loop, LoopEnd, Pass
from orchestrator.store import fields
from orchestrator.values import deserialize, serialize


def enter(walk: Walk, node: Loop) -> None:
    frame, spot = walk.open(node), walk.spot
    given = walk.read_input(node, frame)
    state = LoopState(spot.suffix, spot.iteration)
    if node.items:
        items = node.items(walk, given)
        state.total = len(items)
        walk.ledger.staged |= {
            f"{fields.ITEM}{frame.place}.{index}": serialize(item) for index, item in enumerate(items)
        }
    frame.loop, frame.begun = state, True


def begin_pass(walk: Walk, node: Loop) -> None:
    frame, spot = walk.top, walk.spot
    state = frame.loop
    assert state
    spot.suffix, spot.iteration = state.outer_suffix, state.outer_iteration
    is_exhausted = state.total is not None and state.passes >= state.total
    item = walk.ledger.value(f"{fields.ITEM}{frame.place}.{state.passes}") if node.items and not is_exhausted else None
    if is_exhausted or not node.proceed(walk, Pass(state.passes, item, state.total)):
        finish(walk, node, broken=False)
        return
    walk.count_step()
    state.passes += 1
    spot.lap, spot.iteration, spot.suffix = spot.lap + 1, state.passes, spot.suffix + node.suffix.format(state.passes)
    walk.go(node.body)


def end_pass(walk: Walk, node: Loop) -> None:
    frame = walk.top
    if node.collect and frame.loop:
        walk.ledger.writes[f"{fields.OUTPUT}{frame.place}.{frame.loop.passes - 1}"] = serialize(node.collect(walk))
    walk.go(node, Phase.RESUME)


def finish(walk: Walk, node: Loop, *, broken: bool) -> None:
    frame = walk.top
    assert frame.loop
    passes = frame.loop.passes
    kept = [f"{fields.OUTPUT}{frame.place}.{index}" for index in range(passes if node.collect else 0)]
    collected = [deserialize(value) for value in walk.ledger.read_many(kept) if value is not None]
    walk.spot.suffix = frame.loop.outer_suffix
    walk.complete(node, node.output(walk, LoopEnd(passes, collected, broken)))
