"""A chain carries the Calls from a position to the next decision."""

from itertools import islice
from typing import NamedTuple

from orchestrator.engine.runtime.routing import Router, with_priority
from orchestrator.plan import BRANCH_NAME, Call, Node, Step
from orchestrator.plan.traversal import upcoming
from orchestrator.store.format.cursor import ProgramCounter
from orchestrator.store.format.ids import LaneId, Position

LINKS = 8  # each message of a chain holds the rest of it, so a longer one costs more than it saves


class Link(NamedTuple):
    target: LaneId | Position
    route: str
    label: str


def label_for(workflow: str, node: Node | None) -> str:
    """The name that Flower shows. It is also a metric's label there, so it never holds an id or an index."""
    if not isinstance(node, Step) or not node.name:
        return workflow
    return f"{workflow}.{node.title or node.kind if node.name == BRANCH_NAME else node.name}"


def chain_from(router: Router, workflow: str, pc: ProgramCounter, node: Node) -> list[Link]:
    """The links for the first few Calls that are sure to run from a node."""
    calls = islice((one for one in upcoming(node) if isinstance(one, Call)), LINKS)
    return [
        Link(pc.position_of(one.id), with_priority(router.route_step(one), pc.run.priority), label_for(workflow, one))
        for one in calls
    ]
