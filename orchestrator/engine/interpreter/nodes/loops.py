"""Loops. Items and collected values have a field each, so a pass costs the same however many there are."""

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.plan import Loop, LoopEnd, Pass
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import LoopFrame, Phase


def enter(lane: ActiveLane, node: Loop) -> None:
    opened, pc, total = lane.open(node), lane.cursor.pc, None
    given = lane.read_input(node, opened)
    if node.items:
        total = len(items := node.items(lane.scope, given))
        lane.pending.put_items(opened.position, items)
    frame = lane.cursor.turn_into(opened, LoopFrame)
    frame.outer_suffix, frame.outer_iteration, frame.total = pc.suffix, pc.iteration, total


def begin_pass(lane: ActiveLane, node: Loop, frame: LoopFrame) -> None:
    """Go into the body again, or finish the loop."""
    pc = lane.cursor.pc
    pc.suffix, pc.iteration = frame.outer_suffix, frame.outer_iteration
    is_exhausted = frame.total is not None and frame.passes >= frame.total
    has_item = node.items and not is_exhausted
    item = lane.reader.require(fields.ITEM, ids.branch(frame.position, frame.passes)) if has_item else None
    if is_exhausted or not node.proceed(lane.scope, Pass(frame.passes, item, frame.total)):
        return finish(lane, node, frame, is_broken=False)
    lane.count_step()
    frame.passes, pc.loop_count = frame.passes + 1, pc.loop_count + 1
    pc.iteration, pc.suffix = frame.passes, pc.suffix + node.suffix.format(frame.passes, index=frame.passes - 1)
    return lane.go(node.body)


def end_pass(lane: ActiveLane, node: Loop, frame: LoopFrame) -> None:
    if node.collect:
        lane.pending.put(fields.OUTPUT, ids.branch(frame.position, frame.passes - 1), node.collect(lane.scope))
    lane.go(node, Phase.RESUME)


def finish(lane: ActiveLane, node: Loop, frame: LoopFrame, *, is_broken: bool) -> None:
    """Complete the loop with what its passes collected."""
    passes = (ids.branch(frame.position, index) for index in range(frame.passes if node.collect else 0))
    stored = lane.reader.many_encoded((fields.OUTPUT, id) for id in passes)  # a pass that jumped out has none
    lane.cursor.pc.suffix = frame.outer_suffix
    end = LoopEnd(frame.passes, [fields.OUTPUT.decode(one) for one in stored if one], is_broken)
    lane.complete(node, node.output(lane.scope, end))
