"""A whole plan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from orchestrator.plan.layout import PlanChanged, keys_of, numbers_under
from orchestrator.plan.nodes import Child, Node, Sequence, Step
from orchestrator.plan.scope import Expr, Scope
from orchestrator.plan.source import Launch
from orchestrator.values import NOTHING, Json

N = TypeVar("N", bound=Node)


class RunLimit(NamedTuple):
    """At most `concurrency` runs of a workflow that have this key are under way at once. The others wait in turn."""

    key: str
    concurrency: int


def _with_an_input(launch: Launch) -> Launch:
    return replace(launch, input={}) if launch.input is NOTHING or launch.input is None else launch


class _Nodes(dict[int, Node]):
    def __missing__(self, number: int) -> Node:
        raise PlanChanged(f"it has no node {number}")


@dataclass(kw_only=True, eq=False)
class Workflow:
    name: str
    version: str = "1"
    aliases: tuple[str, ...] = ()  # other names that it can be started and listed by
    description: str = ""
    body: Node
    output: Expr[Json]
    failed_output: Expr[Json] | None = None  # by default a run that fails has the output {}
    # Sees a failed run's output before it is recorded, and returns the one to record. Not called on a cancellation.
    on_failure: Callable[[Scope, Json], Json] | None = None
    inputs: tuple[str, ...] = ()  # the keys of the input that it declares; a run that misspells one is refused
    # What is known of each key, as a JSON Schema with its type, default and description. It is only shown.
    input_schemas: dict[str, dict[str, Json]] = field(default_factory=dict)
    inputs_read: frozenset[str] = frozenset()  # these are no misspellings, however like a declared key they are
    fill_input: Callable[[Json], Json] | None = None  # raises Fault to refuse the run
    begin: Callable[[Launch], Launch] = _with_an_input  # sees a caller's start, whose input is NOTHING if it gave none
    task_ids: Expr[list[str]] | None = None  # whose results somebody may wait for, even if the run never gets there
    variables: dict[str, Json] = field(default_factory=dict)
    timeout: float = 0  # seconds
    alert_after: float = 0  # seconds after which an error is logged, and the run goes on
    limit: Expr[RunLimit] | None = None
    skips_keep_data: bool = False  # a step that an operator skips passes on what it got, rather than null
    is_restartable: bool = True  # once it has completed
    # A run can go back to any step, since its steps hand each other nothing but what they record. It has no Try, Jump,
    # Undoable or replacement. `assignments` has, by a step's kind, the variables that one has set with an input.
    can_rewind: bool = False
    assignments: dict[str, Callable[[Json], dict[str, Json]]] = field(default_factory=dict)
    masked_keys: frozenset[str] = frozenset()  # the record hides their values, at any depth
    # The workflows that must be registered before it may start, by name and version; None is any.
    requires: set[tuple[str, str | None]] = field(default_factory=set)
    warnings: list[tuple[str, str]] = field(default_factory=list)  # place and text, for `check`

    nodes: dict[int, Node] = field(init=False, default_factory=_Nodes)  # by number, in written order
    labelled: dict[str, Node] = field(init=False, default_factory=dict)
    named: dict[str, Step] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        pending = [self.body]
        while pending:
            node = pending.pop()
            self._index(node)
            inside = list(node.children())
            for child in inside:
                child.parent = node
            pending.extend(reversed(inside))

    def _index(self, node: Node) -> None:
        node.id = node.order = len(self.nodes)
        self.nodes[node.id] = node
        if node.label:
            self.labelled[node.label] = node
        if isinstance(node, Step) and node.name:
            self.named[node.name] = node
        if isinstance(node, Child) and node.workflow:
            self.requires.add((node.workflow, None))
        if isinstance(node, Sequence):
            for step, following in pairwise(node.steps):
                step.following = following

    def node(self, number: int, kind: type[N]) -> N:
        """The node that a stored run points to. Raises PlanChanged if it is of another kind."""
        if not isinstance(node := self.nodes[number], kind):
            raise PlanChanged(f"node {number} is no {kind.__name__}")
        return node

    def layout(self) -> str:
        """What to store with the definition, so that a later release numbers its nodes as this one does."""
        keys = keys_of(self.body)
        return " ".join(keys[node] for node in self.nodes.values())

    def renumber(self, layout: str) -> None:
        """Give the nodes the numbers that they were stored with. Raises PlanChanged if they are not those steps."""
        numbers = numbers_under(layout, self.layout().split())
        self.nodes = _Nodes(zip(numbers, self.nodes.values(), strict=True))
        for number, node in self.nodes.items():
            node.id = number
