"""Passing over a step that an operator has skipped ahead. A claim says how many the run has, so no other run looks."""

from orchestrator.engine.interpreter import repairs
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.state import skipped
from orchestrator.plan import Node, Step
from orchestrator.record import Remedy
from orchestrator.store.format import fields
from orchestrator.store.format.ids import EntryKey


def due(lane: ActiveLane, node: Node) -> EntryKey | None:
    if not (isinstance(node, Step) and node.name):
        return None
    name, waiting = lane.name_of(node), skipped.ahead(lane.reader, lane.cursor.pc.run.position, lane.skips)
    return next((key for key, entry in waiting if entry.name == name), None)


def pass_over(lane: ActiveLane, node: Node) -> bool:
    """Record the step that is next as skipped, if it is to be."""
    if not (isinstance(node, Step) and (key := due(lane, node))):
        return False
    frame = lane.open(node)
    if frame.entry:
        frame.entry.repair = Remedy.SKIPPED
    if given := lane.reader.encoded(fields.INPUT, key):
        lane.pending.put_encoded(fields.INPUT, frame.key, given)
    repairs.skip(lane, node, lane.reader.get(fields.OUTPUT, key))
    return True
