"""What the builders of the task types share while one definition is compiled."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from orchestrator.dialects.conductor import facts, inputs, task_definitions
from orchestrator.dialects.conductor.models import Task
from orchestrator.dialects.dialect import Problems, within
from orchestrator.dialects.paths import Path
from orchestrator.dialects.references import References, has_reference
from orchestrator.errors import did_you_mean
from orchestrator.plan import BRANCH_NAME, Expr, Scope, Sequence, Tolerance
from orchestrator.values import Json


def paths_in(value: Json) -> list[Path | None]:
    references = References(facts.lookup, Problems())
    references.compile(value, "")
    return [path for _, path in references.seen]


@dataclass
class Context:
    sequence: Callable[["Context", list[Json], str], Sequence]
    problems: Problems = field(default_factory=Problems)
    is_generated: bool = False  # one task of a dynamic fork, whose name and part of whose input come with its branch
    depth: int = 0
    loops: list[str] = field(default_factory=list)  # the enclosing ones
    after_dynamic_fork: bool = False
    beside_dynamic_fork: bool = False  # an earlier branch of a static fork around here has one

    tasks: dict[str, Task] = field(default_factory=dict)  # by reference name
    requires: set[tuple[str, str | None]] = field(default_factory=set)  # for `Workflow.requires`
    declared: list[str] = field(default_factory=list)
    enclosing_loops: dict[str, list[str]] = field(default_factory=dict)
    # The reference names in use: the place, the name, and whether an unknown one is a problem or only a warning.
    uses: list[tuple[str, str, bool]] = field(default_factory=list)

    def expression(
        self, value: Json, place: str, url_keys: Collection[str] = ()
    ) -> tuple[Expr[Json], list[Path | None]]:
        references = References(facts.lookup, self.problems)
        expr = references.compile(value, place, url_keys)
        for where, path in references.seen:
            if path and not self.after_dynamic_fork:
                self._note_use(where, path)
        return expr, [path for _, path in references.seen]

    def _note_use(self, place: str, path: Path) -> None:
        head = path.step(0)
        if head == facts.WORKFLOW:
            if path.step(1) not in (None, *facts.WORKFLOW_KEYS):
                hint = did_you_mean(str(path.step(1)), facts.WORKFLOW_KEYS)
                self.problems.warnings.append((place, f"workflow has no {path.step(1)!r}{hint}"))
        elif head != facts.TASK_ID and head is not None:
            # Conductor checks only the inputs of top-level tasks, so only those can be refused.
            self.uses.append((place, str(head), self.depth == 1 and ".inputParameters" in place))


@dataclass
class Site:
    """One task, and where the file has it."""

    context: Context
    task: Task
    place: str
    is_steady: bool = False  # known once its input is compiled

    @property
    def ref(self) -> str:
        return self.task.task_reference_name

    def at(self, *path: str | int) -> str:
        return within(self.place, path)

    def problem(self, cause: str, *path: str | int) -> None:
        self.context.problems.add(self.at(*path), f"{cause} (task {self.ref!r})")

    def warn(self, text: str, *path: str | int) -> None:
        self.context.problems.warnings.append((self.at(*path), f"{text} (task {self.ref!r})"))

    def require_input(self, *keys: str) -> None:
        """One of these inputs must be written, unless it can still come from the branch or a task definition."""
        definition = self.task.task_definition
        written = self.task.input_parameters | (definition.input_template if definition else {})
        if not self.context.is_generated and all(written.get(key) in (None, "") for key in keys):
            self.problem(f"{self.task.type} needs the input {' or '.join(keys)}", "inputParameters")

    def literal_input(self, key: str) -> Json:
        """An input that is known at load, or None."""
        value = self.task.input_parameters.get(key)
        return None if has_reference(value) else value

    def children(self, tasks: list[Json], *path: str | int) -> Sequence:
        return self.context.sequence(self.context, tasks, self.at(*path))

    def expression(self, value: Json, *path: str | int) -> Expr[Json]:
        return self.context.expression(value, self.at(*path))[0]

    def input(
        self, *, url_keys: Collection[str] = (), is_call: bool = False, passed_on: Collection[str] = ()
    ) -> Expr[Json]:
        """A Call's may hold secrets, and is abridged. So may the keys that a fork has `passed_on` as written."""
        own, paths = self.context.expression(self.task.input_parameters, self.at("inputParameters"), url_keys)
        self.is_steady = all(map(facts.is_steady, paths))
        stored = {key: value for key, value in self.task.input_parameters.items() if key not in passed_on}
        if not is_call and any(map(facts.is_secret, paths_in(stored) if passed_on else paths)):
            self.problem(
                "a secret is never stored, so only a worker, HTTP or script task can read one", "inputParameters"
            )
        if not self.context.is_generated:
            return own
        return lambda scope: inputs.layered(
            inputs.layered(inputs.shared(scope, abridged=is_call), own(scope)), scope.branch.item
        )

    def identity(self) -> dict[str, Any]:
        """The fields of a Step that every task type has."""
        task = self.task
        # Conductor fails a loop on any failure inside it, even a permissive one.
        is_permissive = task.permissive and not self.context.loops
        tolerance = Tolerance.OPTIONAL if task.optional else Tolerance.PERMISSIVE if is_permissive else Tolerance.STRICT
        name = BRANCH_NAME if self.context.is_generated else self.ref
        return {"name": name, "kind": task.type, "title": task.name, "tolerance": tolerance}

    def defined(self, given: Expr[Json], name: Callable[[Scope, Json], Json] | None = None) -> dict[str, Any]:
        """The fields of a Step that a task definition can govern."""
        definition = task_definitions.Governed(self.task, name)
        return self.identity() | {"input": definition.with_template(given), "rules": definition.rules}
