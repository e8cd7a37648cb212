"""A task's location in its file, and what building one takes in either flavour."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

from msgspec import structs

from orchestrator.actions import jq_text
from orchestrator.dialects.dialect import Model, Problems, Reporter, limit, within
from orchestrator.dialects.serverless import durations, expressions, models, state
from orchestrator.dialects.serverless.expressions import Leaf, Path, Template, Variable
from orchestrator.errors import InvalidDefinition, did_you_mean
from orchestrator.plan import Choice, Compute, Ending, Expr, Fault, Jump, Node, Scope, Sequence, Stop
from orchestrator.settings import past_limit
from orchestrator.values import Json

T = TypeVar("T")

_END = "the end"


@dataclass
class File:
    """What all the builders of one plan share."""

    document: Json
    definition: models.Definition
    problems: Problems
    by_kind: Mapping[str, Callable[[Any], list[Node]]]  # by kind of task; each takes the flavour's builder
    jumps_to_end: bool = False
    inlined_bytes: int = 0

    @classmethod
    def read(cls, document: Json, by_kind: Mapping[str, Callable[[Any], list[Node]]]) -> Self:
        problems = Problems()
        definition = problems.parse(models.Definition, document, "")
        if definition is None:
            raise InvalidDefinition(problems.found)
        if definition.schedule is not None:
            problems.warnings.append(("schedule", "it starts nothing here; start the workflow from Celery beat"))
        return cls(document, definition, problems, by_kind)


class Siblings(NamedTuple):
    """The list that a task is in."""

    pointer: str
    tasks: list[tuple[str, str]]  # the name and pointer of each that runs in line
    position: int


def pointer_to(path: Path) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


@dataclass
class TaskBuilder(Reporter, ABC):
    file: File
    name: str = ""
    location: str = ""  # for problems
    pointer: str = ""  # for errors at run time; unlike the location, it is unique in the plan
    written: Json = None
    task: Any = None  # the model of its kind
    depth: int = 0
    in_branch: bool = False
    siblings: Siblings | None = None
    named: set[str] = field(default_factory=set)  # the variables that its own expressions name

    def __post_init__(self) -> None:
        self.problems = self.file.problems

    @abstractmethod
    def variables(self) -> Mapping[str, Variable]: ...

    @abstractmethod
    def condition(self, value: Json, *path: str | int) -> Expr[bool]: ...

    @abstractmethod
    def around(self, body: list[Node]) -> list[Node]:
        """The whole task, given the nodes of its kind."""

    @abstractmethod
    def jump(self, name: str, path: Path) -> list[Node]: ...

    @abstractmethod
    def ending(self, scope: Scope, given: Json) -> Ending: ...

    def parse(self, model: type[Model], value: Json, *path: str | int) -> Model | None:
        return self.problems.parse(model, value, self.at(*path))

    def slot(self, purpose: str) -> str:
        """A slot of the state that is this task's own while it runs."""
        return f"{self.depth}:{purpose}"

    def step(self, kind: str) -> dict[str, Any]:
        """The fields of the node that stands for the task in the record."""
        return {"name": self.name, "kind": kind, "origin": self.pointer}

    def template(
        self, value: Json, path: Path, dot: Expr[Json], extra: Mapping[str, Variable], *, generates: bool = False
    ) -> Template:
        variables, leaves = {**self.variables(), **extra}, []
        for inside, text in expressions.strings(value):
            program = expressions.program_in(text)
            if program is None and "${" in text:
                self.warn("this stays text: only a string that is wholly ${ ... } is evaluated", *path, *inside)
            elif program is not None:
                leaves.append(Leaf(inside, jq_text.double_quoted(program), program))
                if cause := self.problem_in(program, variables, generates=generates):
                    self.problem(cause, *path, *inside)
        template = Template(value, leaves, dot, variables, generates)
        self.named.update(template.named)
        return template

    def problem_in(self, program: str, variables: Mapping[str, Variable], *, generates: bool) -> str | None:
        return expressions.problem_in(program, variables, generates=generates)

    def converted(self, template: Template, convert: Callable[[Json], T], *path: str | int) -> Expr[T]:
        """`convert` raises ValueError, which refuses the file if the value is constant, and else fails the task."""
        if not template.leaves:
            try:
                convert(template.value)
            except ValueError as error:
                self.problem(str(error), *path)

        def evaluate(scope: Scope) -> T:
            try:
                return convert(template(scope))
            except ValueError as error:
                raise Fault(f"{within('', path)}: {error}", kind="expression") from None

        return evaluate

    def duration(self, template: Template, *path: str | int) -> Expr[float]:
        try:
            durations.check_units(template.value)
        except ValueError as error:
            self.problem(str(error), *path)
        return self.converted(template, durations.seconds_in, *path)

    def fixed_duration(self, value: Json, *path: str | int) -> float:
        try:
            return max(durations.seconds_in(value), durations.SHORTEST_TIMEOUT)
        except ValueError as error:
            self.problem(str(error), *path)
            return 0

    def schema(self, schema: models.Schema | None, what: str) -> Callable[[Json], None] | None:
        if schema is None:
            return None
        from orchestrator.dialects import schemas  # which is slow to import

        try:
            return schemas.checker(schema.versioned(), what)
        except ValueError as error:
            self.problem_unless_stored(str(error), what, "schema", "document" if schema.draft else "format")
        try:  # a stored definition was accepted whatever its `format` said
            return schemas.checker(schema.document, what)
        except ValueError as error:
            self.problem(str(error), what, "schema", "document")
            return None

    def blamed(self, evaluate: Expr[T]) -> Expr[T]:
        """For a node with no name of its own, whose faults must still name the task."""

        def named(scope: Scope) -> T:
            try:
                return evaluate(scope)
            except Fault as fault:
                raise Fault(structs.replace(fault.failure, trail=(self.name,) if self.name else ())) from None

        return named

    def aside(self, action: Expr[None]) -> Node:
        """Bookkeeping between steps. Apart from them, it cannot make a call that has succeeded run again."""
        act = self.blamed(action)
        return Compute(origin=self.pointer, output=lambda scope, given: act(scope))

    def unless_skipped(self, nodes: list[Node]) -> list[Node]:
        if self.task.if_ is None:
            return nodes
        holds = self.blamed(self.condition(self.task.if_, "if"))
        return [
            Choice(
                origin=self.pointer,
                choose=lambda scope, given: (0 if holds(scope) else None, None),
                cases=[Sequence(steps=nodes)],
                case_names=(f"if {self.task.if_}",),
            )
        ]

    def follow(self, directive: str, *path: str | int) -> list[Node]:
        """What a `then` leads to."""
        if directive == "continue":
            return []
        if directive == "exit":
            return [Jump(to=self.siblings.pointer, past=True)] if self.siblings else []
        if directive != "end":
            return self.jump(directive, path)
        if self.in_branch:
            return [Stop(origin=self.pointer, ending=self.ending)]
        self.file.jumps_to_end = True  # which completes the steps around it, where a Stop would cancel them
        return [Jump(to=_END)]

    def no_such_sibling(self, name: str, path: Path) -> None:
        known = [*(name for name, _ in (self.siblings.tasks if self.siblings else ())), "continue", "exit", "end"]
        self.problem(f"there is no task {name!r} in the same list{did_you_mean(name, known)}", *path)

    def whole(self, nodes: list[Node]) -> Node:
        """The body of the plan."""
        if self.file.jumps_to_end:
            nodes = [*nodes, Jump(to=_END, past=True), Stop(label=_END, ending=self.ending)]
        return Sequence(steps=nodes)

    def inner(self, name: str, written: Json, path: Path) -> Self:
        location, pointer = self.at(*path), self.pointer + pointer_to(path)
        fresh: dict[str, Any] = {"task": None, "siblings": None, "named": set()}
        return replace(
            self, name=name, location=location, pointer=pointer, written=written, depth=self.depth + 1, **fresh
        )

    def items(self, tasks: list[Json], *path: str | int) -> list[Self]:
        builders = []
        for index, item in enumerate(tasks):
            if isinstance(item, dict) and len(item) == 1 and "" not in item:
                [(name, written)] = item.items()
                builders.append(self.inner(name, written, (*path, index, name)))
            else:
                self.problem("should have one key, the task's name, with the task indented under that", *path, index)
        return builders

    def in_line(self, builders: list[Self]) -> list[Self]:
        """Those of a list's tasks that run one after another."""
        return builders

    def sequence(self, tasks: list[Json], *path: str | int) -> Node:
        builders, pointer = self.in_line(self.items(tasks, *path)), self.pointer + pointer_to(path)
        listed = [(builder.name, builder.pointer) for builder in builders]
        steps: list[Node] = []
        for position, builder in enumerate(builders):
            builder.siblings = Siblings(pointer, listed, position)
            steps.append(Sequence(label=builder.pointer, steps=builder.build()))
        return Sequence(label=pointer, steps=steps)

    def branches(self) -> list[Self]:
        return replace(self, in_branch=True).items(self.task.fork.branches, "fork", "branches")

    def is_too_deep(self) -> bool:
        if is_past := self.depth > limit("max_nesting"):
            self.problem(past_limit("the nesting", "max_nesting"))
        return is_past

    def build(self) -> list[Node]:
        kind = models.kind_of(self.written)
        if self.is_too_deep():
            return []
        if kind is None:
            keys = self.written if isinstance(self.written, dict) else ()
            hint = next(filter(None, (did_you_mean(key, models.KINDS) for key in keys)), "")
            self.problem(f"a task needs one of the keys {', '.join(models.KINDS)}{hint}")
        elif kind in models.REFUSED_KINDS:
            self.problem(models.unsupported(repr(kind)))
        elif task := self.parse(models.KINDS[kind], self.written):
            self.task = task
            return self.around(self.file.by_kind[kind](self))
        return []

    def choice(self, order: list[int], cases: list[list[Node]], otherwise: list[Node]) -> Node:
        """A switch, which tries its cases in that order."""
        listed = self.task.cases
        tests = [
            None if case.when is None else self.condition(case.when, "switch", index, name, "when")
            for index, (name, case) in enumerate(listed)
        ]

        def choose(scope: Scope, given: Json) -> tuple[int, Json]:
            for index in order:
                if (holds := tests[index]) is None or holds(scope):
                    return index, {"case": listed[index][0], "then": listed[index][1].then}
            return len(cases), {"case": None, "then": self.task.then}

        bodies: list[Node] = [Sequence(steps=nodes) for nodes in (*cases, otherwise)]
        names = (*(name for name, _ in listed), "otherwise")
        return Choice(**self.step("SWITCH"), choose=choose, cases=bodies, case_names=names)


def context(scope: Scope, keys: expressions.Keys) -> Json:
    return state.read(scope, state.CONTEXT)
