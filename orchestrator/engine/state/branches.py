"""A branch has no cursor of its own until it commits, so that a fork of a million stores one and not a million."""

from collections.abc import Callable

from msgspec.structs import replace

from orchestrator.plan import Fork, Workflow
from orchestrator.store.format import ids
from orchestrator.store.format.cursor import Cursor
from orchestrator.store.format.ids import LaneId
from orchestrator.store.reader import RunReader


def first_cursor(reader: RunReader, lane: LaneId, plan_of: Callable[[str], Workflow]) -> Cursor:
    """The cursor that a branch starts with, made from its fork's template."""
    template = reader.template(ids.fork_of(lane))
    pc = replace(template.pc, prefix=f"{lane}.")
    node = plan_of(pc.plan).node(pc.node, Fork)
    if node.numbered is not None:
        start, number, _ = reader.branch(lane)
        plan, _, first = start.partition(":")
        pc.plan, pc.node, pc.number = plan or pc.plan, int(first), pc.number + number
    elif node.branches:
        pc.node = node.branches[ids.index_of(lane)].id
    else:
        pc.plan = reader.branch(lane)[0]
        pc.node = plan_of(pc.plan).body.id
    return Cursor(pc, is_wide=template.is_wide)
