"""Both file layouts, read into one graph of nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from orchestrator.dialects.dialect import Problems, within
from orchestrator.dialects.keys import refuse_unknown
from orchestrator.dialects.parallelfork import node_types
from orchestrator.dialects.parallelfork.node_types import BODY, LOOP, NEXT
from orchestrator.errors import did_you_mean
from orchestrator.values import Json

_HINTED_PROBLEMS = 50  # a hint searches every name, so a file with thousands of faults gets only the first ones

# The keys that cannot change a result.
CAPTIONS = frozenset({"description", "label", "notes"})
_INERT_IN_NODE = CAPTIONS | {"id", "name", "position"}
_INERT_IN_WIRE = CAPTIONS | {"id"}
_INERT_IN_FILE = CAPTIONS | {
    "id",
    "status",
    "tags",
    "version",
    "createdAt",
    "updatedAt",
    "_type",
    "_exportedAt",
    "_schemaVersion",
}


def _listed(targets: Any) -> Any:
    return [] if targets is None else targets if isinstance(targets, list) else [targets]


_Name = Annotated[str, Field(min_length=1)]


class _Model(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, extra="allow")


class _Node(_Model):
    id: _Name = Field(validation_alias=AliasChoices("node_id", "nodeId", "name"))
    type: _Name = Field(validation_alias=AliasChoices("node_type", "nodeType"))
    config: dict[str, Json] | None = None
    connections: dict[str, Annotated[list[_Name], BeforeValidator(_listed)]] | None = None


class _Connection(_Model):
    source: _Name = Field(alias="from")
    to: _Name
    label: str | None = None


class _File(_Model):
    name: _Name
    version: _Name = Field("1", validation_alias=AliasChoices("_version", "version"))
    nodes: Annotated[list[_Node], Field(min_length=1)]
    connections: list[_Connection] | None = None


@dataclass(eq=False)
class GraphNode:
    id: str
    type: str
    config: dict[str, Json]
    location: str
    wires: dict[str, list[GraphNode]] = field(default_factory=dict, repr=False)  # by port

    def target(self, port: str) -> GraphNode | None:
        return next(iter(self.wires.get(port, ())), None)

    def __str__(self) -> str:
        return f"the {self.type} {self.id!r}" if self.type in node_types.BUILT_IN else repr(self.id)


@dataclass
class Graph:
    name: str
    version: str
    nodes: dict[str, GraphNode]


def hint(problems: Problems, word: str, known: Iterable[str]) -> str:
    return did_you_mean(word, known) if len(problems.found) + len(problems.warnings) < _HINTED_PROBLEMS else ""


def read(document: Json, problems: Problems) -> Graph:
    """Raises InvalidDefinition unless every node and wire is sound in itself."""
    if isinstance(document, dict) and "edges" in document:
        problems.add("edges", "we do not read the designer's layout; export the workflow, which gives it connections")
        problems.raise_any()
    file = problems.parse(_File, document, "")
    problems.raise_any()
    assert file
    refuse_unknown(problems, "", file.model_extra or {}, _INERT_IN_FILE, ["connections", "version"])
    for index, wire in enumerate(file.connections or ()):
        refuse_unknown(problems, f"connections[{index}]", wire.model_extra or {}, _INERT_IN_WIRE, ["label"])
    nodes: dict[str, GraphNode] = {}
    for index, written in enumerate(file.nodes):
        node = _node(written, f"nodes[{index}]", problems)
        if (first := nodes.setdefault(node.id, node)) is not node:
            problems.add(node.location, f"the id {node.id!r} is also that of {first.location}")
    for location, source, port, target in _wires(file, nodes):
        _connect(nodes, source, port, target, location, problems)
    for node in nodes.values():
        _check_wires(node, problems)
    problems.raise_any()
    return Graph(file.name, file.version, nodes)


def _node(written: _Node, location: str, problems: Problems) -> GraphNode:
    node = GraphNode(written.id, node_types.SLUGS.get(written.type, written.type), written.config or {}, location)
    if node.type in node_types.NOT_RUN:
        problems.add(location, f"we do not run the node type {node.type!r} of {node.id!r}")
    for key, value in (written.model_extra or {}).items():
        if close := hint(problems, key, {"config", "connections"} - written.model_fields_set):
            problems.add(within(location, [key]), f"unknown key{close}")
        else:
            refuse_unknown(problems, location, {key: value}, _INERT_IN_NODE, ())
    return node


def _wires(file: _File, nodes: dict[str, GraphNode]) -> Iterator[tuple[str, str, str, str]]:
    """The location, source, port and target of each."""
    for index, node in enumerate(file.nodes):
        for port, targets in (node.connections or {}).items():
            yield from ((f"nodes[{index}].connections.{port}", node.id, port, target) for target in targets)
    for index, wire in enumerate(file.connections or ()):
        # An exported connection has no port, so a label that names one is the only way to say which.
        label, source = (wire.label or "").lower(), nodes.get(wire.source)
        port = label if source and label in node_types.ports_of(source.type) else NEXT
        yield f"connections[{index}]", wire.source, port, wire.to


def _connect(
    nodes: dict[str, GraphNode], source: str, port: str, target: str, location: str, problems: Problems
) -> None:
    for id in (source, target):
        if id not in nodes:
            problems.add(location, f"there is no node {id!r}{hint(problems, id, nodes)}")
            return
    node = nodes[source]
    ports = node_types.ports_of(node.type)
    if port.lower() in ports:
        node.wires.setdefault(ports[port.lower()], []).append(nodes[target])
    elif not ports:
        problems.add(location, f"nothing may follow {node}")
    elif node.type not in node_types.NOT_RUN:
        choices = hint(problems, port, ports) or f"; use {', '.join(ports)}"
        problems.add(location, f"we do not run the port {port!r} of {node}{choices}")


def _check_wires(node: GraphNode, problems: Problems) -> None:
    if node.type == LOOP and BODY not in node.wires:
        problems.add(node.location, f"{node} needs a node on its body port")
    if any(len(set(targets)) < len(targets) for targets in node.wires.values()):
        problems.add(node.location, f"{node} is wired to the same node twice")
