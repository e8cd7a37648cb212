"""The variables of a task, and what happens to its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from orchestrator.dialects.cells import pack
from orchestrator.dialects.serverless import expressions, models, state
from orchestrator.dialects.serverless.builder import TaskBuilder, context
from orchestrator.dialects.serverless.expressions import Keys, Path, Template, Variable
from orchestrator.dialects.serverless.zigflow import lists, store
from orchestrator.dialects.times import rfc3339
from orchestrator.plan import Ending, Expr, Fault, Jump, Node, RunStatus, Scope
from orchestrator.values import Json, as_text

_ENV_PREFIX = "ZIGGY_"
_RESULT = "result"  # of the task that ended last, before `output.as`
_ONLY_IN_SET = (*expressions.GENERATORS, "now", "env")
_ONLY_IN_THE_SPECIFICATION = (
    ("input", "from"),
    ("timeout",),
    ("catch", "errors"),
    ("catch", "when"),
    ("catch", "exceptWhen"),
    ("catch", "retry"),
    ("catch", "then"),
)

NOT_ZIGFLOW = "Zigflow does not have this; the header makes the file Zigflow's, unless --dialect serverless is given"


@dataclass
class ZigflowBuilder(TaskBuilder):
    callable_lists: Mapping[str, list[lists.Named]] = field(default_factory=dict)

    def variables(self) -> Mapping[str, Variable]:
        return {
            "context": context,
            "data": self.read_data,
            "env": _environment,
            "input": lambda scope, keys: scope.input,
            "output": lambda scope, keys: state.flowing(scope),
        }

    def read_data(self, scope: Scope, keys: Keys) -> dict[str, Json]:
        facts = {"workflow": self._workflow(scope)} if keys is None or "workflow" in keys else {}
        return facts | store.read(scope, keys) | {"task": {"name": self.name}}

    def _workflow(self, scope: Scope) -> Json:
        run, header = scope.run, self.file.definition.document
        parent = {"parent_workflow_execution_id": run.parent_id} if run.parent_id else {}
        return parent | {
            "attempt": 1,
            "now": rfc3339(scope.now, "seconds"),
            "task_queue_name": header.task_queue or header.namespace,
            "workflow_execution_id": run.id,
            "workflow_execution_run_id": run.id,
            "workflow_start_time": rfc3339(run.started / 1000, "seconds"),
            "workflow_type_name": run.name,
        }

    def problem_in(self, program: str, variables: Mapping[str, Variable], *, generates: bool) -> str | None:
        for function in () if generates else _ONLY_IN_SET:
            if expressions.calls(program, function):
                return f"{function} may be used only in a 'set' task; set a key there, and read it from $data"
        return super().problem_in(program, variables, generates=generates)

    def data(self, value: Json, *path: str | int, generates: bool = False, **extra: Variable) -> Template:
        return self.template(value, path, lambda scope: None, extra, generates=generates)

    def condition(self, value: Json, *path: str | int) -> Expr[bool]:
        template = self.data(value, *path)
        if isinstance(value, str) and not template.leaves and value.lower() not in ("true", "false", "1", "0"):
            self.warn("this is plain text, which is never true; write jq inside ${ }", *path)
        return self.converted(template, _truth, *path)

    def deliver(self, scope: Scope, result: Json) -> None:
        """Take the result of the task's body."""
        cell = pack(scope, result)
        slots = [state.VALUE] if self.task.output.as_ is None else []
        slots += [] if self.task.output.as_ is None and self.task.export.as_ is None else [_RESULT]
        state.put(scope, dict.fromkeys(slots, cell))

    def _shaping(self, given: models.Output, key: str, slot: str) -> Expr[None] | None:
        check = self.schema(given.schema_, key)
        shape = None if given.as_ is None else self.template(given.as_, (key, "as"), _result, {})
        if isinstance(given.as_, str) and shape and not shape.leaves:
            self.warn("this is plain text; write jq inside ${ }", key, "as")

        def apply(scope: Scope) -> None:
            value = shape(scope) if shape else state.read(scope, slot)
            if check:
                check(value)
            state.write(scope, slot, value)

        return apply if check or shape else None

    def conclusion(self, directive: str, *path: str | int) -> list[Node]:
        """All that follows the task's body."""
        output = self._shaping(self.task.output, "output", state.VALUE)
        export = self._shaping(self.task.export, "export", state.CONTEXT)
        return [*(self.aside(stage) for stage in (output, export) if stage), *self.follow(directive, *path)]

    def without_result(self) -> Node:
        """For a task that only steers, and so leaves `$output` as it is."""
        return self.aside(lambda scope: state.write(scope, _RESULT, None))

    def around(self, body: list[Node]) -> list[Node]:
        for path in _ONLY_IN_THE_SPECIFICATION:
            if lists.at(self.written, path) is not None:
                self.problem(NOT_ZIGFLOW, *path)
        check = self.schema(self.task.input.schema_, "input")
        nodes = [self.aside(lambda scope: check(scope.input)), *body] if check else body
        if not isinstance(self.task, models.Switch):  # each of its cases has a conclusion
            nodes += self.conclusion(self.task.then, "then")
        return self.unless_skipped(nodes)

    def in_line(self, builders: list[Self]) -> list[Self]:
        """A list that comes after a task of another kind runs only when it is called."""
        first = next(
            (at for at, builder in enumerate(builders) if models.kind_of(builder.written) != "do"), len(builders)
        )
        kept = builders[:first]
        for builder in builders[first:]:
            if models.kind_of(builder.written) == "do":
                builder.bare_list()  # for its problems
            else:
                kept.append(builder)
        return kept

    def bare_list(self) -> list[Node]:
        """A `do` task as a branch or a workflow, where nothing but its list counts."""
        task = self.parse(models.Do, self.written)
        if task is None or self.is_too_deep():
            return []
        for key in self.written:
            if key not in ("do", "metadata"):
                self.warn("Zigflow ignores this on a list that is a branch or a workflow of its own", key)
        return [self.sequence(task.do, "do")]

    def jump(self, name: str, path: Path) -> list[Node]:
        tasks, position = (self.siblings.tasks, self.siblings.position) if self.siblings else ([], 0)
        if pointer := next((pointer for sibling, pointer in tasks[position + 1 :] if sibling == name), None):
            return [Jump(to=pointer)]
        if name not in self.callable_lists and name not in dict(tasks):
            self.no_such_sibling(name, path)
        cause = f"'then' goes only forwards, and no later task of this list is named {name!r}"
        self.warn(f"the run fails here: {cause}", *path)

        def fail(scope: Scope) -> None:
            raise Fault(cause)

        return [self.aside(fail)]

    def ending(self, scope: Scope, given: Json) -> Ending:
        return Ending(RunStatus.COMPLETED, state.flowing(scope), outermost=bool(state.read(scope, store.CALLED)))


def _result(scope: Scope) -> Json:
    return state.read(scope, _RESULT)


def _environment(scope: Scope, keys: Keys) -> Json:
    variables = scope.environment().items()
    return {name.removeprefix(_ENV_PREFIX): value for name, value in variables if name.startswith(_ENV_PREFIX)}


def _truth(value: Json) -> bool:
    if isinstance(value, str):
        return value.lower() in ("true", "1")
    if not isinstance(value, bool):
        raise ValueError(f"should be true, false or text, and is {as_text(value)[:80]}")
    return value
