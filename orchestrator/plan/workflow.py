"""A whole plan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from orchestrator.plan.nodes import Child, Node, Sequence, Step
from orchestrator.plan.scope import Expr, Scope
from orchestrator.values import Json


@dataclass(kw_only=True, eq=False)
class Workflow:
    name: str
    version: str = "1"
    aliases: tuple[str, ...] = ()  # other names that it can be started and listed by
    body: Node
    output: Expr[Json]
    failed_output: Expr[Json] | None = None  # by default a run that fails has the output {}
    # Sees a failed run's output before it is recorded, and returns the one to record. Not called on a cancellation.
    on_failure: Callable[[Scope, Json], Json] | None = None
    fill_input: Callable[[Json], Json] | None = None
    variables: dict[str, Json] = field(default_factory=dict)
    timeout: float = 0  # seconds
    warnings: list[tuple[str, str]] = field(default_factory=list)  # place and text, for `check`

    nodes: list[Node] = field(init=False, default_factory=list)
    labelled: dict[str, Node] = field(init=False, default_factory=dict)
    named: dict[str, Step] = field(init=False, default_factory=dict)
    children: set[str] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        # Runs under way store these numbers, so the nodes that a dialect builds are part of the stored format.
        pending = [self.body]
        while pending:
            node = pending.pop()
            self._index(node)
            inside = list(node.children())
            for child in inside:
                child.parent = node
            pending.extend(reversed(inside))

    def _index(self, node: Node) -> None:
        node.id = len(self.nodes)
        self.nodes.append(node)
        if node.label:
            self.labelled[node.label] = node
        if isinstance(node, Step) and node.name:
            self.named[node.name] = node
        if isinstance(node, Child) and node.workflow:
            self.children.add(node.workflow)
        if isinstance(node, Sequence):
            for step, following in pairwise(node.steps):
                step.following = following
