"""Looking ahead in a plan, and around."""

from collections.abc import Iterator

from orchestrator.plan.forks import Fork
from orchestrator.plan.nodes import Call, Choice, Compute, Node, Sequence, Step, Try, Undoable


def first_node(node: Node) -> Node:
    """The node that is entered first, inside any sequences."""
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


def first_named(node: Node) -> Step | None:
    return next((one for one in upcoming(node) if isinstance(one, Step) and one.name), None)


def ended_by(node: Node) -> Iterator[Node]:
    """The node and those around it that have succeeded once it has, innermost first."""
    if is_aside(node):
        return
    yield node
    while (parent := node.parent) and (
        node.following is None or (is_aside(node.following) and not node.following.following)
    ):
        if not (isinstance(parent, Sequence) or (isinstance(parent, Try | Undoable) and node is parent.body)):
            return
        yield (node := parent)


def is_aside(node: Node) -> bool:
    return isinstance(node, Fork) and node.is_aside


def is_last(node: Node) -> bool:
    """Whether nothing at all is left of its plan after it."""
    return all(one.following is None and (one is node or isinstance(one, Sequence)) for one in (*ancestors(node), node))


def ancestors(node: Node) -> list[Node]:
    """Outermost first."""
    return [*ancestors(node.parent), node.parent] if node.parent else []
