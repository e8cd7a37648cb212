"""The structure of a graph: which lane or loop body each node is in, and which join closes each fork."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.dialects.dialect import Problems, limit
from orchestrator.dialects.parallelfork import node_types
from orchestrator.dialects.parallelfork.graph import Graph, GraphNode, hint
from orchestrator.dialects.parallelfork.node_types import BODY, BREAK, CONTINUE, END, ERROR, FORK, JOIN, LOOP, NEXT
from orchestrator.settings import past_limit

_NAMES_SHOWN = 5


@dataclass(eq=False)
class Block:
    """The top level, a lane or a loop's body."""

    first: GraphNode
    owner: GraphNode | None = None  # the fork or the loop
    lanes: dict[GraphNode, int] = field(default_factory=dict)  # the forks around it, and its lane of each
    loops: tuple[GraphNode, ...] = ()  # the loops around it, outermost first
    members: list[GraphNode] = field(default_factory=list)  # every wire among them points forwards

    @property
    def fork(self) -> GraphNode | None:
        return self.owner if self.owner and self.owner.type == FORK else None

    def __str__(self) -> str:
        if self.fork:
            return f"the lane {self.first.id!r} of {self.fork.id!r}"
        return f"the body of {self.owner.id!r}" if self.owner else "the top level"


class Structure:
    """Raises InvalidDefinition unless the graph is one flow of properly nested lanes and loops."""

    def __init__(self, graph: Graph, problems: Problems) -> None:
        self._problems = problems
        order = _in_order(graph, problems)
        self.top = Block(order[0])
        self.block_of = {order[0]: self.top}
        self.inside: dict[GraphNode, list[Block]] = {}  # the lanes of a fork, or the body of a loop
        self.join_of: dict[GraphNode, GraphNode] = {}
        self._fork_of: dict[GraphNode, GraphNode] = {}
        self._dead_ends: list[GraphNode] = []
        if order[0].type == JOIN:
            self._refuse(order[0], f"{order[0]} has no {FORK} before it")
        for node in order:
            if node in self.block_of:  # or else what leads to it has been refused
                self._visit(node, self.block_of[node])
        self._check_joins()
        problems.raise_any()

    def _refuse(self, node: GraphNode, cause: str) -> None:
        self._problems.add(node.location, cause)

    def _visit(self, node: GraphNode, block: Block) -> None:
        if node.type != JOIN:
            block.members.append(node)
        self._check_placement(node, block)
        if node.type in (FORK, LOOP):
            self._open(node, block)
        if node.type == FORK:
            return
        if block.fork and not node.target(NEXT):
            self._dead_ends.append(node)
        for port, targets in node.wires.items():
            if len(targets) > 1:
                fix = hint(self._problems, node.type, [FORK]) or f"; put a {FORK} before them"
                self._refuse(node, f"the {port} port of {node} leads to {_names(targets)}{fix}")
            for target in targets if port != BODY else ():
                self._enter(target, block)

    def _check_placement(self, node: GraphNode, block: Block) -> None:
        if node.type in (BREAK, CONTINUE) and (block.fork or not block.owner):
            self._refuse(node, f"{node} belongs in the body of a {LOOP}, and is in {block}")
        elif node.type == END and block.owner and not block.fork:
            self._refuse(node, f"{node} cannot end the run from {block}; use a {BREAK}")
        elif node_types.is_trigger(node.type) and node is not self.top.first:
            self._refuse(node, f"{node} is a trigger, so nothing may lead to it")
        elif node.type == LOOP and block.fork:
            cause = f"{node} runs its passes one by one, and holds {block} open until the last"
            self._problems.warnings.append((node.location, cause))

    def _open(self, node: GraphNode, outer: Block) -> None:
        if len(outer.lanes) + len(outer.loops) >= limit("max_nesting"):
            self._refuse(node, past_limit("the nesting of forks and loops", "max_nesting"))
            self._problems.raise_any()
        if node.type == LOOP:
            blocks = [Block(node.wires[BODY][0], node, outer.lanes, (*outer.loops, node))]
        else:
            heads = enumerate(node.wires.get(NEXT, ()))
            blocks = [Block(first, node, outer.lanes | {node: index}, outer.loops) for index, first in heads]
        self.inside[node] = blocks
        for block in blocks:
            if block.first.type == JOIN or block.first is node:
                self._refuse(node, f"{node} is wired straight to {block.first}, with no node to run")
            self._enter(block.first, block)

    def _enter(self, target: GraphNode, block: Block) -> None:
        if target is block.owner:
            return  # a wire back to its loop ends a pass
        if target.type == JOIN:
            self._pair(target, block)
        elif (other := self.block_of.setdefault(target, block)) is not block:
            fix = f"; lanes meet only at a {JOIN}" if block.fork or other.fork else ""
            self._refuse(target, f"{target} is reached both from {other} and from {block}{fix}")

    def _pair(self, join: GraphNode, block: Block) -> None:
        fork = block.fork
        if fork is None:
            self._refuse(join, f"{join} is reached from {block}, which is no lane of a {FORK}")
            return
        own_join = self.join_of.setdefault(fork, join)
        if own_join is not join:
            self._refuse(fork, f"the lanes of {fork} end at both {own_join.id!r} and {join.id!r}; use one {JOIN}")
        elif (other := self._fork_of.setdefault(join, fork)) is not fork:
            self._refuse(join, f"{join} is shared by the forks {other.id!r} and {fork.id!r}; give each its own")
            self._problems.raise_any()  # what follows it is in no one block
        else:
            self.block_of[join] = self.block_of[fork]

    def _check_joins(self) -> None:
        for fork, lanes in self.inside.items():
            if not lanes:
                self._refuse(fork, f"{fork} has no lanes; wire nodes to its success port")
            elif fork.type == FORK and fork not in self.join_of:
                self._refuse(fork, f"{fork} has no {JOIN}; wire the last node of every lane to one")
        for node in self._dead_ends:
            block = self.block_of[node]
            if block.fork and (join := self.join_of.get(block.fork)):
                self._refuse(node, f"{block} ends at {node} and never reaches {join}; wire the two together")


def _wires_from(node: GraphNode) -> Iterator[tuple[str, GraphNode]]:
    """Error ports come first, which in the reversed order keeps the normal path together."""
    return ((port, target) for port in (ERROR, NEXT, BODY) for target in reversed(node.wires.get(port, ())))


def _names(nodes: list[GraphNode]) -> str:
    shown = ", ".join(repr(node.id) for node in nodes[:_NAMES_SHOWN])
    return f"{shown} and {len(nodes) - _NAMES_SHOWN:,} more" if len(nodes) > _NAMES_SHOWN else shown


def _in_order(graph: Graph, problems: Problems) -> list[GraphNode]:
    """The start, then every node after all that lead to it. A wire from a loop's body back to it does not count."""
    nodes = list(graph.nodes.values())
    wired = {target for node in nodes for _, target in _wires_from(node)}
    ended: dict[GraphNode, None] = {}
    starts = []
    for node in sorted(nodes, key=wired.__contains__):
        if node not in ended:
            starts.append(node)
            _search(node, ended, problems)
    if len(starts) > 1:
        cause = f"a run starts at the one node that nothing leads to, and nothing leads to {_names(starts)}"
        for node in starts:
            if node.type == JOIN:
                problems.add(node.location, f"no lane reaches {node}{_fork_names(nodes)}")
        problems.add("nodes", cause)
    problems.raise_any()
    return list(reversed(ended))


def _fork_names(nodes: list[GraphNode]) -> str:
    forks = [node for node in nodes if node.type == FORK]
    return f"; look at the lanes of {_names(forks)}" if forks else f", and there is no {FORK}"


def _search(start: GraphNode, ended: dict[GraphNode, None], problems: Problems) -> None:
    """Depth first, without recursion. Adds each node to `ended` after all that it leads to."""
    stack = [(start, _wires_from(start))]
    left_by = {start: ""}  # the nodes on the stack, and the port that the search took from each
    while stack:
        node, wires = stack[-1]
        left_by[node], target = next(wires, ("", None))
        if target is None:
            stack.pop()
            del left_by[node]
            ended[node] = None
        elif target not in left_by and target not in ended:
            stack.append((target, _wires_from(target)))
            left_by[target] = ""
        elif target in left_by and left_by[target] != BODY:
            problems.add(node.location, f"the wire from {node} back to {target} makes a cycle; repeat with a {LOOP}")
