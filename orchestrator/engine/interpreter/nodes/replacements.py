"""A task that calls `self.replace()` hands its lane to another plan, whose result stands for its own."""

import re

from msgspec.structs import replace

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.plan import Call, Replacement, StepStatus
from orchestrator.plan.traversal import is_last
from orchestrator.store.format.cursor import Phase, ReplacementFrame
from orchestrator.values import serialize

_COUNT = re.compile(r"\+\d+$")


def begin(lane: ActiveLane, node: Call, replacement: Replacement) -> None:
    """Complete the step, and go into its replacement."""
    cursor, pc, count = lane.cursor, lane.cursor.pc, lane.cursor.pc.replacements + 1
    found = lane.engine.plans.find(replacement.source, None, 0)
    arguments = lane.scope.keep(serialize(replacement.arguments))
    # The last step of a replacement takes over its frame, so that recursion costs the same however long it goes on.
    outer = cursor.frames[-2] if len(cursor.frames) > 1 else None
    reused = outer if isinstance(outer, ReplacementFrame) and is_last(node) else None
    caller, depth = (reused.caller, pc.depth) if reused else (pc, lane.deeper())
    lane.pending.put_source(found.digest, found.inline or b"")
    lane.go_past(node, closed := lane.close(StepStatus.COMPLETED, serialize(replacement.note)))
    if closed.entry:
        lane.decide_undos(node, closed.key, closed.entry, is_replaced=True)
    if not reused:
        cursor.frames.append(ReplacementFrame(pc))
    prefix = f"{caller.position_of(caller.node)}_{count}_"
    cursor.pc = replace(pc, plan=found.digest, prefix=prefix, node=found.plan.body.id, phase=Phase.ENTER, depth=depth)
    cursor.pc.arguments, cursor.pc.data, cursor.pc.replacements = arguments, replacement.data, count
    cursor.pc.suffix = _COUNT.sub("", caller.suffix) + (f"+{count}" if count > 1 else "")
    pc.data = None  # the replacement's result will take its place


def leave(lane: ActiveLane, frame: ReplacementFrame) -> None:
    """Go on after the step that was replaced."""
    cursor = lane.cursor
    cursor.frames.pop()
    cursor.pc = replace(frame.caller, data=cursor.pc.data, last_entry=cursor.pc.last_entry)
