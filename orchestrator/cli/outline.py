"""A plan as a tree of the canvas that it compiles to."""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text
from rich.tree import Tree

from orchestrator.cli.terminal import safe
from orchestrator.plan import (
    Call,
    Child,
    Choice,
    Compute,
    Fork,
    Jump,
    Loop,
    Node,
    Sequence,
    Step,
    Try,
    Undoable,
    Wait,
    Workflow,
)

_NOTES: dict[type[Node], str] = {
    Compute: "in place",
    Wait: "timer",
    Child: "child run",
    Choice: "one case of",
    Loop: "repeats",
    Try: "guards",
    Undoable: "undone if the run fails",
}
_PARTS: dict[type[Node], tuple[str, str]] = {Try: ("body", "handler"), Undoable: ("do", "undo")}


def outline(plan: Workflow) -> Tree:
    tree = Tree(safe(f"{plan.name}, version {plan.version}", "bold"))
    _add(tree, plan.body)
    return tree


def _flattened(node: Node) -> Iterator[Node]:
    if isinstance(node, Sequence):
        for step in node.steps:
            yield from _flattened(step)
    elif not (isinstance(node, Compute) and not node.name):
        yield node


def _add(tree: Tree, node: Node) -> None:
    for is_linked, group in groupby(_flattened(node), lambda one: isinstance(one, Call | Compute)):
        nodes = list(group)
        is_chain = is_linked and sum(isinstance(one, Call) for one in nodes) > 1
        parent = tree.add(Text("chain", "cyan")) if is_chain else tree
        for one in nodes:
            _add_one(parent, one)


def _title(step: Step, note: str = "") -> Text:
    return Text.assemble(
        safe(step.name or type(step).__name__.lower()), "  ", safe(f"{step.kind} {note}".strip(), "dim")
    )


def _add_one(tree: Tree, node: Node) -> None:
    if isinstance(node, Jump):
        tree.add(safe(f"go {'past' if node.past else 'to'} {node.to}", "dim"))
    elif isinstance(node, Fork):
        chord = tree.add(Text.assemble(("chord  ", "cyan"), safe((node.opener or node).name)))
        header = chord.add(Text("group" if node.branches else "group, with its branches generated at run time", "cyan"))
        for branch in node.branches:
            title = "for each of many" if branch in (node.numbered or ()) else "" if _is_one_line(branch) else "branch"
            _add(header.add(Text(title, "dim")) if title else header, branch)
        chord.add(Text.assemble(("body  ", "cyan"), _title(node, "(joins them)" * (node.numbered is not None))))
    elif isinstance(node, Step):
        note = f"({_NOTES[type(node)]})" if type(node) in _NOTES else ""
        parent, inside = tree.add(_title(node, note)), list(node.children())
        for position, child in enumerate(inside, 1):
            part = _PARTS[type(node)][position - 1] if type(node) in _PARTS else f"case {position}"
            _add(parent.add(Text(part, "dim")) if len(inside) > 1 else parent, child)


def _is_one_line(branch: Node) -> bool:
    nodes = list(_flattened(branch))
    return len(nodes) == 1 or (bool(nodes) and all(isinstance(one, Call) for one in nodes))
