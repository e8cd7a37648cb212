"""The paths that a node may read: `$json`, `$output` and `$var`."""

import re
from collections.abc import Callable

from orchestrator.dialects import paths
from orchestrator.dialects.dialect import Problems
from orchestrator.dialects.parallelfork import memory, outputs
from orchestrator.dialects.parallelfork.blocks import Structure
from orchestrator.dialects.parallelfork.graph import Graph, GraphNode, hint
from orchestrator.dialects.parallelfork.node_types import ASSIGNMENT
from orchestrator.errors import did_you_mean
from orchestrator.plan import Expr, Scope
from orchestrator.values import NOTHING, Json, TypedObject, find_key

_PATH = re.compile(r"""\$?(\w+)((?:\.[\w$@-]+|\[(?:\d+|'[^']*'|"[^"]*")\])*)""")
_ROOTS = ("$json", "$output", "$var")
_LANE_VARIABLE = re.compile(r"(?:lane_\d+_)+")

PASS_VARIABLES = ("current_item", "current_index", "loop_total_items")
_PROVIDED = {*PASS_VARIABLES, "loop_completed_normally", "lane_outputs", "lane_success_count", "lane_failure_count"}


def _nothing(scope: Scope) -> Json:
    return NOTHING


class Reader:
    """Compiles paths for the nodes of one graph, and reports those that can find nothing."""

    def __init__(self, graph: Graph, structure: Structure, problems: Problems, variables: set[str]) -> None:
        self._nodes = graph.nodes
        self._block_of = structure.block_of
        self._problems = problems
        self._variables = variables | _PROVIDED

    def compile(self, node: GraphNode, text: str, location: str) -> Expr[Json]:
        written = _PATH.fullmatch(text)
        if not written:
            cause = f"we do not run the expression {text[:80]!r}; only a path is allowed, such as $json.order.id"
            self._problems.add(location, cause)
            return _nothing
        root, rest = written.groups()
        steps = list(paths.parse(rest).steps) if rest else []
        if root in ("json", "input"):
            return _following(lambda scope: scope.input, steps[text.startswith("$input.current") :])
        if root in ("var", "vars") and steps:
            return _following(self._variable(node, str(steps[0]), location), steps[1:])
        if (root == "output" and steps) or (root == "nodes" and steps[1:2] == ["output"]):
            return _following(self._output(node, str(steps[0]), location), steps[1 if root == "output" else 2 :])
        close = "" if f"${root}" in _ROOTS else did_you_mean(f"${root}", _ROOTS)
        self._problems.add(location, f"we cannot read {text!r}{close or '; use $json, $output.<node> or $var.<name>'}")
        return _nothing

    def is_variable(self, name: str) -> bool:
        prefix = _LANE_VARIABLE.match(name)
        return name in self._variables or bool(prefix and name[prefix.end() :] in self._variables)

    def _variable(self, node: GraphNode, name: str, location: str) -> Expr[Json]:
        lanes = list(self._block_of[node].lanes.values())
        of_lane = {"parallel_lane_index": lanes[-1] if lanes else None, "IsParallelExecutionActive": bool(lanes)}
        if name in of_lane:
            return lambda scope: of_lane[name]
        if not self.is_variable(name):
            close = hint(self._problems, name, self._variables)
            self._problems.warnings.append((location, f"no {ASSIGNMENT} sets {name!r}, so it is null{close}"))
        return lambda scope: memory.read(scope, name)

    def _output(self, node: GraphNode, id: str, location: str) -> Expr[Json]:
        target = self._nodes.get(id)
        if target is None:
            self._problems.add(location, f"there is no node {id!r}{hint(self._problems, id, self._nodes)}")
            return _nothing
        here, there = self._block_of[node], self._block_of[target]
        if any(here.lanes.get(fork, lane) != lane for fork, lane in there.lanes.items()):
            self._problems.warnings.append((location, f"{target} is in another lane, so its output is null here"))
            return _nothing
        if target in here.loops:
            depth = here.loops.index(target) + 1
            return lambda scope: _open_loop(scope, depth)
        shared = sum(one is other for one, other in zip(here.loops, there.loops, strict=False))
        return lambda scope: outputs.of(scope, id, shared_loops=shared, loops=len(there.loops))


def _open_loop(scope: Scope, depth: int) -> Json:
    """The output of a loop, as its own body sees it."""
    values = {name: memory.read(scope, name, depth=depth) for name in PASS_VARIABLES}
    return values | {"collection_size": values["loop_total_items"]}


def _following(source: Callable[[Scope], Json], steps: list[str | int]) -> Expr[Json]:
    if steps[-1:] != ["length"]:
        path = paths.Path("", tuple(steps))
        return lambda scope: path.find(source(scope))
    holder = _following(source, steps[:-1])

    def length(scope: Scope) -> Json:
        value = holder(scope)
        value = value.content if isinstance(value, TypedObject) else value
        if isinstance(value, dict):
            return find_key(value, "length")
        return len(value) if isinstance(value, list | str) else NOTHING

    return length
