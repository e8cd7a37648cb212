"""What the builders of the task types share while one definition is compiled."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from orchestrator.dialects.conductor import facts, inputs
from orchestrator.dialects.conductor.contracts import Contract
from orchestrator.dialects.conductor.models import InputExpression, Task
from orchestrator.dialects.conductor.task_definitions import Governed
from orchestrator.dialects.dialect import Problems, Reporter, is_stored
from orchestrator.dialects.paths import Path
from orchestrator.dialects.references import References, has_reference
from orchestrator.errors import did_you_mean
from orchestrator.plan import BRANCH_NAME, Expr, Fault, Scope, Sequence, StepStatus, Tolerance
from orchestrator.spelling import Slip, misspelling
from orchestrator.values import Json, as_text


@dataclass
class Context:
    sequence: Callable[["Context", list[Json], str], Sequence]
    problems: Problems = field(default_factory=Problems)
    is_generated: bool = False  # one task of a dynamic fork, whose name and part of whose input come with its branch
    is_inline: bool = False  # a child that is part of another definition or of its data
    contract: Contract = field(default_factory=Contract)
    depth: int = 0
    loops: list[str] = field(default_factory=list)  # the enclosing ones
    after_dynamic_fork: bool = False
    beside_dynamic_fork: bool = False  # an earlier branch of a static fork around here has one

    tasks: dict[str, Task] = field(default_factory=dict)  # by reference name
    requires: set[tuple[str, str | None]] = field(default_factory=set)  # for `Workflow.requires`
    inputs_read: set[str] = field(default_factory=set)  # keys of the workflow's input
    declared: list[str] = field(default_factory=list)
    enclosing_loops: dict[str, list[str]] = field(default_factory=dict)
    # The reference names in use: the location, the name, and whether an unknown one is a problem or only a warning.
    uses: list[tuple[str, str, bool]] = field(default_factory=list)

    def expression(
        self, value: Json, location: str, url_keys: Collection[str] = ()
    ) -> tuple[Expr[Json], list[Path | None]]:
        references = References(facts.lookup, self.problems)
        expr = references.compile(facts.with_quoted_tasks(value), location, url_keys)
        self.note_reads(path for _, path in references.seen)
        for where, path in references.seen:
            if path and not self.after_dynamic_fork:
                self._note_use(where, path)
        return expr, [path for _, path in references.seen]

    def note_reads(self, paths: Iterable[Path | None]) -> None:
        for path in paths:
            if path and path.steps[:2] == (facts.WORKFLOW, "input") and isinstance(key := path.step(2), str):
                self.inputs_read.add(key)

    def _note_use(self, location: str, path: Path) -> None:
        head = path.step(0)
        if head == facts.WORKFLOW:
            if path.step(1) not in (None, *facts.WORKFLOW_KEYS):
                hint = did_you_mean(str(path.step(1)), facts.WORKFLOW_KEYS)
                self.problems.warnings.append((location, f"workflow has no {path.step(1)!r}{hint}"))
        elif head != facts.TASK_ID and head is not None:
            # Conductor checks only the inputs of top-level tasks, so only those can be refused.
            is_binding = self.depth == 1 and ".inputParameters" in location and not self.is_inline
            is_binding &= not (path.is_inner and is_stored.get())
            self.uses.append((location, str(head), is_binding))


@dataclass
class TaskBuilder(Reporter):
    """One task, and where the file has it."""

    context: Context
    task: Task
    location: str
    is_static: bool = False  # known once its input is compiled
    _own_input: Expr[Json] = field(init=False)

    def __post_init__(self) -> None:
        self.problems, self.after = self.context.problems, f" (task {self.ref!r})"

    @property
    def ref(self) -> str:
        return self.task.task_reference_name

    @property
    def is_open_ended(self) -> bool:
        """Whether it can get inputs that are not written."""
        return self.context.is_generated or bool(self.selection)

    def require_input(self, *keys: str) -> None:
        """One of these inputs must be written, unless it can still come from the branch or a task definition."""
        definition = self.task.task_definition
        written = self.task.input_parameters | (definition.input_template if definition else {})
        if not self.is_open_ended and all(written.get(key) in (None, "") for key in keys):
            self.problem(f"{self.task.type} needs the input {' or '.join(keys)}", "inputParameters")

    def literal_input(self, key: str) -> Json:
        """An input that is known at load, or None."""
        value = self.task.input_parameters.get(key)
        return None if has_reference(value) else value

    def children(self, tasks: list[Json], *path: str | int) -> Sequence:
        return self.context.sequence(self.context, tasks, self.at(*path))

    def expression(self, value: Json, *path: str | int) -> Expr[Json]:
        return self.context.expression(value, self.at(*path))[0]

    @cached_property
    def selection(self) -> str:
        """The path that `inputExpression` selects the whole input by, if any."""
        with self.problems.unless_stored():
            written = self.problems.parse(InputExpression, self.task.input_expression or {}, self.at("inputExpression"))
            if written and written.expression and self.task.input_parameters:
                self.problem("a task takes inputParameters or inputExpression, not both", "inputExpression")
        return written.expression if written and not self.task.input_parameters else ""

    def input(
        self, *, url_keys: Collection[str] = (), is_call: bool = False, passed_on: Collection[str] = ()
    ) -> Expr[Json]:
        """A Call's may read secrets, and so may the keys that a fork has `passed_on` to its branches as written."""
        if self.selection:
            with self.problems.unless_stored():
                own = self._selected()
        else:
            written = self.task.input_parameters
            own, paths = self.context.expression(written, self.at("inputParameters"), url_keys)
            self.is_static = all(map(facts.is_static, paths))
            if not is_call:
                self._refuse_secrets({key: written[key] for key in written if key not in passed_on}, "inputParameters")
        self._own_input = own
        if not self.context.is_generated:
            return own

        def of_branch(scope: Scope) -> Json:
            if not self.has_layers(scope):
                return scope.branch.item
            return inputs.layered(inputs.layered(inputs.shared(scope, abridged=is_call), own(scope)), scope.branch.item)

        return of_branch

    def has_layers(self, scope: Scope) -> bool:
        """Whether it is a generated task whose input is more than its branch's item. Most are not."""
        return self.context.is_generated and bool(scope.data or self.task.input_parameters or self.selection)

    def slips(self, scope: Scope, given: Json, governed: Governed) -> tuple[Slip, ...]:
        """The keys of its input that resemble a default, which is one of its template or of its fork."""
        template, is_generated = governed.template(scope, given), self.context.is_generated
        if not (template or self.has_layers(scope)):
            return ()
        shared = inputs.shared(scope, abridged=True) if is_generated else {}
        defaults = template | shared | self.task.input_parameters if is_generated else template
        if not (defaults and misspelling(given, defaults)):  # which spares nearly every step a second evaluation
            return ()
        return inputs.slips(template, shared, self._own_input(scope), scope.branch.item if is_generated else {})

    def _selected(self) -> Expr[Json]:
        reference = self.selection if has_reference(self.selection) else f"${{{self.selection}}}"
        find = self.expression(reference, "inputExpression")
        if any(map(facts.is_secret, facts.paths_in(reference))):
            self.problem("a secret is never stored, so it cannot be a whole input", "inputExpression")

        def select(scope: Scope) -> Json:
            if isinstance(found := find(scope), dict):
                return found
            cause = f"the inputExpression {self.selection!r} should select an object, and gives {as_text(found)[:100]}"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)

        return select

    def _refuse_secrets(self, written: Json, key: str) -> None:
        secrets = [path for path in facts.paths_in(written) if path and facts.is_secret(path)]
        if any(not (path.is_inner and is_stored.get()) for path in secrets):
            self.problem("a secret is never stored, so only a worker, HTTP or script task can read one", key)

    def identity(self) -> dict[str, Any]:
        """The fields of a Step that every task type has."""
        task = self.task
        # Conductor fails a loop on any failure inside it, even a permissive one.
        is_permissive = task.permissive and not self.context.loops
        tolerance = Tolerance.OPTIONAL if task.optional else Tolerance.PERMISSIVE if is_permissive else Tolerance.STRICT
        name = BRANCH_NAME if self.context.is_generated else self.ref
        return {"name": name, "kind": task.type, "title": task.name, "tolerance": tolerance}

    def defined(self, given: Expr[Json], governed: Governed | None = None) -> dict[str, Any]:
        """The fields of a Step that a task definition can govern. A Call brings its own, and checks its input later."""
        own = governed or Governed(self.task)
        rules = own.rules if governed else own.check_and_rules
        return self.identity() | {"input": own.with_template(given), "rules": rules, "after": own.check_output}
