"""Looking ahead in a plan, and around."""

from collections.abc import Iterator

from orchestrator.plan.nodes import Call, Choice, Compute, Node, Sequence, Step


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


def ancestors(node: Node) -> list[Node]:
    """Outermost first."""
    return [*ancestors(node.parent), node.parent] if node.parent else []
