"""A stretch is the run of Calls from a position to the next decision. It is what one chain carries."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from orchestrator.engine.cursor import Spot
from orchestrator.engine.routing import Router, with_priority
from orchestrator.plan import BRANCH_NAME, Call, Choice, Compute, Node, Sequence, Step

LINKS = 8  # each message of a chain holds the rest of it, so a longer one costs more than it saves


class Link(NamedTuple):
    at: str
    route: str
    label: str


def label_for(workflow: str, node: Node | None) -> str:
    """The name that Flower shows. It is also a metric's label there, so it never holds an id or an index."""
    if not isinstance(node, Step) or not node.name:
        return workflow
    return f"{workflow}.{node.title or node.kind if node.name == BRANCH_NAME else node.name}"


def first_node(node: Node) -> Node:
    while isinstance(node, Sequence) and node.steps:
        node = node.steps[0]
    return node


def upcoming(node: Node | None) -> Iterator[Node]:
    """The nodes that run from here if nothing fails, as far as the first one that decides something."""
    while node:
        node = first_node(node)
        if not isinstance(node, Sequence):
            yield node
            if not isinstance(node, Call | Compute):
                return
        while node.following is None and isinstance(node.parent, Sequence | Choice):
            node = node.parent
        node = node.following


def stretch(router: Router, workflow: str, spot: Spot, node: Node) -> list[Link]:
    calls = (one for one in upcoming(node) if isinstance(one, Call))
    return [
        Link(
            spot.place_of(call.id), with_priority(router.route(call.task), spot.run.priority), label_for(workflow, call)
        )
        for call in islice(calls, LINKS)
    ]
