"""A plan as nested boxes, which diagram.html draws. A large plan is cut short."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Literal, NamedTuple

from orchestrator import plan
from orchestrator.plan import Child, Choice, Compute, Fork, Jump, Loop, Node, Sequence, Step, Stop, Try, Wait, Workflow

_MOST_BOXES = 400
_MOST_PATHS = 12
_MOST_DEPTH = 12
_TOLERANCES = {plan.Tolerance.OPTIONAL: "optional", plan.Tolerance.PERMISSIVE: "permissive"}

Shape = Literal["task", "inline", "wait", "child", "stop", "fork", "join", "choice", "loop", "try", "undoable", "aside"]
_SHAPES: dict[type[Node], Shape] = {
    Compute: "inline",
    Wait: "wait",
    Child: "child",
    Stop: "stop",
    Fork: "fork",
    Choice: "choice",
    Loop: "loop",
    Try: "try",
    plan.Undoable: "undoable",
}


class Path(NamedTuple):
    """Boxes that follow one another: a branch, a case or a body."""

    caption: str
    boxes: "list[Box]"


@dataclass
class Box:
    shape: Shape
    name: str
    detail: str = ""
    workflow: str | None = None  # that a child run is of
    paths: list[Path] = field(default_factory=list)  # side by side, below it


def boxes_of(workflow: Workflow) -> list[Box]:
    """The workflow's steps from first to last."""
    return _Drawing(workflow).sequence(workflow.body, 0)


class _Drawing:
    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._room = workflow, _MOST_BOXES

    def sequence(self, node: Node, depth: int) -> list[Box]:
        boxes: list[Box] = []
        nodes = list(self._shown(node))
        for index, one in enumerate(nodes):
            if self._room <= 0 or depth > _MOST_DEPTH:
                return [*boxes, Box("aside", _more(sum(map(_steps_in, nodes[index:])), "step", "steps"))]
            self._room -= 1
            boxes += self._boxes(one, depth + 1)
        return boxes

    def _shown(self, node: Node) -> Iterator[Node]:
        """Without what a dialect has added for its own bookkeeping."""
        if isinstance(node, Sequence):
            for step in node.steps:
                yield from self._shown(step)
        elif isinstance(node, Try) and not (node.name or node.handler):
            yield from self._shown(node.body)
        elif isinstance(node, Jump):
            if not (node.past and _is_unnamed_end(self._workflow.labelled[node.to])):
                yield node
        elif not (_is_unnamed_end(node) or (isinstance(node, Compute) and not node.name)):
            yield node

    def _boxes(self, node: Node, depth: int) -> Iterator[Box]:
        if isinstance(node, Jump):
            yield Box("aside", self._destination(node))
        elif isinstance(node, Fork):
            generated = [Path("", [Box("aside", "a branch for each item, made at run time")])]
            paths = self._paths(_parts(node), depth, "branch", "branches")
            yield Box("fork", (node.opener or node).name or "", _detail(node.opener or node), paths=paths or generated)
            if not node.is_aside:
                detail = "the first to end decides" if node.is_race else _detail(node) if node.opener else ""
                yield Box("join", node.name if node.opener else "join", detail)
        elif isinstance(node, Step):
            shape = _SHAPES.get(type(node), "task")
            box = Box(shape, node.name or shape, _detail(node), node.workflow if isinstance(node, Child) else None)
            box.paths = self._paths(_parts(node), depth, "case", "cases")
            yield box

    def _paths(self, parts: Iterable[tuple[str, Node]], depth: int, one: str, many: str) -> list[Path]:
        remaining = iter(parts)
        paths = [Path(caption, self.sequence(node, depth)) for caption, node in islice(remaining, _MOST_PATHS)]
        rest = sum(1 for _ in remaining)
        return [*paths, Path("", [Box("aside", _more(rest, one, many))])] if rest else paths

    def _destination(self, jump: Jump) -> str:
        target = self._workflow.labelled[jump.to]
        if jump.past:
            return f"leave {target.name}" if isinstance(target, Step) and target.name else "leave this block"
        name = next((one.name for one in _within(target) if isinstance(one, Step) and one.name), None)
        return "end the run" if _is_unnamed_end(target) else f"go to {name or jump.to}"


def _parts(step: Step) -> list[tuple[str, Node]]:
    """What is inside a step, each part with its caption."""
    if isinstance(step, Choice):
        named = zip_longest(step.case_names, step.cases)
        cases = [(name or f"case {number}", case) for number, (name, case) in enumerate(named, 1)]
        return cases if cases[1:] else [*cases, ("otherwise", Sequence(steps=[]))]
    if isinstance(step, Fork):
        return [("any number of" if branch in (step.numbered or ()) else "", branch) for branch in step.branches]
    if isinstance(step, plan.Undoable):
        return [("", step.body), ("to undo it", step.undo)]
    if isinstance(step, Loop):
        return [("for each item" if step.items else "repeats", step.body)]
    return list(zip(("", "on failure"), step.children(), strict=False))


def _detail(step: Step) -> str:
    """Its task or its kind, unless its name says that, and what it tolerates."""
    told = (step.title, step.kind) if isinstance(step, plan.Call) else (step.kind,)
    does = next((word for word in told if word.lower() not in ("", (step.name or "").lower())), "")
    return ", ".join(filter(None, (does, _TOLERANCES.get(step.tolerance))))


def _is_unnamed_end(node: Node) -> bool:
    """One that stands aside, for jumps to lead to."""
    return isinstance(node, Stop) and not node.name and node.label is not None


def _within(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children():
        yield from _within(child)


def _steps_in(node: Node) -> int:
    return sum(isinstance(one, Step) and bool(one.name) for one in _within(node))


def _more(count: int, one: str, many: str) -> str:
    return f"and {count:,} more {one if count == 1 else many}" if count else "and more"
