"""A node graph as a plan. Each block is a flat sequence, and a wire that skips ahead in it is a jump."""

import re
from collections.abc import Callable
from itertools import zip_longest

from orchestrator.dialects import about
from orchestrator.dialects.dialect import Problems
from orchestrator.dialects.parallelfork import forks, loops, memory, node_types, outputs, steps, triggers
from orchestrator.dialects.parallelfork.blocks import Block, Structure
from orchestrator.dialects.parallelfork.builder import NodeBuilder
from orchestrator.dialects.parallelfork.expressions import Reader
from orchestrator.dialects.parallelfork.graph import Graph, GraphNode, read
from orchestrator.dialects.parallelfork.http_request import http_request
from orchestrator.dialects.parallelfork.node_types import ASSIGNMENT, ERROR, FORK, LOOP, NEXT
from orchestrator.plan import Catch, Failure, Jump, Node, Scope, Sequence, Try, Workflow
from orchestrator.values import Json

_BY_TYPE: dict[str, Callable[[NodeBuilder], Node]] = {
    node_types.HTTP: http_request,
    node_types.DELAY: steps.delay,
    node_types.ASSIGNMENT: steps.assignment,
    node_types.BREAK: loops.break_,
    node_types.CONTINUE: steps.continue_,
    node_types.END: steps.end,
}
_PASS_NAME = re.compile(rf"(.+?)(?:{outputs.PASS_MARK}\d{{1,9}}){{1,64}}")


def build(document: Json) -> Workflow:
    problems = Problems()
    graph = read(document, problems)
    structure = Structure(graph, problems)
    variables = {node: steps.variable_of(node) for node in graph.nodes.values() if node.type == ASSIGNMENT}
    _check_shared_writes(variables, structure, problems)
    _check_pass_names(graph, structure, problems)
    reader = Reader(graph, structure, problems, set(variables.values()))
    body = _Blocks(structure, reader, problems).block(structure.top)
    first = structure.top.first
    declared = (
        triggers.declared_input(NodeBuilder(first, reader, problems)) if node_types.is_trigger(first.type) else {}
    )
    problems.raise_any()
    return Workflow(
        name=graph.name,
        version=graph.version,
        description=about.description(document, "description"),
        body=body,
        output=outputs.of_last_node,
        warnings=problems.warnings,
        **declared,
    )


def _check_shared_writes(variables: dict[GraphNode, str], structure: Structure, problems: Problems) -> None:
    writers: dict[tuple[GraphNode, str], tuple[int, GraphNode]] = {}
    for node, name in variables.items():
        for fork, lane in structure.block_of[node].lanes.items():
            other_lane, other = writers.setdefault((fork, name), (lane, node))
            if name and other_lane != lane:
                cause = f"{other.id!r} and {node.id!r} write the variable {name!r} from two lanes of {fork}"
                problems.add(node.location, f"{cause}; give each lane a variable of its own")


def _check_pass_names(graph: Graph, structure: Structure, problems: Problems) -> None:
    for node in graph.nodes.values():
        other = graph.nodes.get(found[1]) if (found := _PASS_NAME.fullmatch(node.id)) else None
        if other and structure.block_of[other].loops:
            problems.add(node.location, f"{node.id!r} is what the record calls a pass of {other}; use another id")


class _Blocks:
    def __init__(self, structure: Structure, reader: Reader, problems: Problems) -> None:
        self._structure = structure
        self._reader = reader
        self._problems = problems

    def block(self, block: Block) -> Sequence:
        built: list[Node] = []
        for node, following in zip_longest(block.members, block.members[1:]):
            built.append(self._guarded(node, block))
            built[-1].label = repr(node.id)
            target = self._inside(block, self._structure.join_of.get(node, node).target(NEXT))
            if target is not following:
                built.append(_jump(block, target))
        return Sequence(steps=built, label=_label(block))

    def _inside(self, block: Block, target: GraphNode | None) -> GraphNode | None:
        """None for a wire that ends the block."""
        return target if target and self._structure.block_of[target] is block else None

    def _guarded(self, node: GraphNode, block: Block) -> Node:
        step, handler = self._step(node, block), node.target(ERROR)
        if handler is None:
            return step

        def catch(scope: Scope, failure: Failure, retries: int, seconds: float) -> Catch | None:
            if node.type == LOOP and failure.origin != node.location:
                return None  # a loop's error port is for its items, not for its body
            memory.ran(scope, node.id)
            return Catch()

        return Try(body=step, catch=catch, handler=_jump(block, self._inside(block, handler)))

    def _step(self, node: GraphNode, block: Block) -> Node:
        builder = self._builder(node)
        inside: list[Node] = [self.block(one) for one in self._structure.inside.get(node, ())]
        if node.type == FORK:
            return forks.fork(builder, self._builder(self._structure.join_of[node]), inside)
        if node.type == LOOP:
            return loops.loop(builder, inside[0], is_nested=bool(block.loops))
        if node_types.is_trigger(node.type):
            return triggers.trigger(builder)
        return _BY_TYPE.get(node.type, steps.worker_task)(builder)

    def _builder(self, node: GraphNode) -> NodeBuilder:
        return NodeBuilder(node, self._reader, self._problems)


def _label(block: Block) -> str:
    return f"the nodes from {block.first.id!r}"


def _jump(block: Block, target: GraphNode | None) -> Jump:
    return Jump(to=repr(target.id)) if target else Jump(to=_label(block), past=True)
