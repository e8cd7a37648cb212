"""The variables of a task, and the stages that its data passes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import version

from msgspec import structs

from orchestrator import plan
from orchestrator.dialects.serverless import durations, expressions, models, state
from orchestrator.dialects.serverless.builder import TaskBuilder, context
from orchestrator.dialects.serverless.expressions import Keys, Path, Template, Variable
from orchestrator.dialects.times import rfc3339
from orchestrator.errors import did_you_mean
from orchestrator.plan import Ending, Expr, Failure, Fault, Jump, Node, Rules, RunStatus, Scope
from orchestrator.values import Json


@dataclass
class SpecificationBuilder(TaskBuilder):
    bound: Mapping[str, str] = field(default_factory=dict)  # the slots of loop and catch variables, by name
    functions: tuple[str, ...] = ()  # those that it is inside
    scheme: str | None = None  # of its HTTP authentication
    workflow_output: Expr[Json] = state.flowing
    error_types: str = ""  # how the types of standard errors begin

    def variables(self) -> Mapping[str, Variable]:
        variables: dict[str, Variable] = {"context": context, "workflow": self._workflow, "runtime": _runtime}
        if self.task:
            variables |= {"input": _in_slot(self.slot("input")), "task": self._task}
            variables["authorization"] = lambda scope, keys: self.scheme and {"scheme": self.scheme}
        return variables | {name: _in_slot(slot) for name, slot in self.bound.items()}

    def _workflow(self, scope: Scope, keys: Keys) -> Json:
        run = scope.run
        facts = {"id": run.id, "definition": self.file.document, "input": scope.input}
        return facts | {"startedAt": _moment(run.started / 1000)}

    def _task(self, scope: Scope, keys: Keys) -> Json:
        return {
            "name": self.name,
            "reference": self.pointer,
            "definition": self.written,
            "input": state.read(scope, self.slot("raw input")),
            "output": state.read(scope, self.slot("raw output")),
            "startedAt": _moment(state.read(scope, self.slot("start"))),
        }

    def problem_in(self, program: str, variables: Mapping[str, Variable], *, generates: bool) -> str | None:
        cause = super().problem_in(program, variables, generates=generates)
        named = {name: keys for name, keys in expressions.variables_in(program).items() if name not in self.bound}
        if cause and cause.startswith("$secrets "):
            return "$secrets would be stored here; it works only in the 'with' of an HTTP call or a worker task"
        if "secrets" in variables and named.get("secrets", ()) is None:
            return "name the secret that is meant, as in $secrets.API_KEY"
        if "authorization" in named and named["authorization"] != frozenset({"scheme"}):
            return "of $authorization, only .scheme is supported, since the credential would be stored"
        return cause

    def binding(self, *names: str) -> "SpecificationBuilder":
        """The same builder, with variables whose values are in its slots of those names."""
        return replace(self, bound={**self.bound, **{name: self.slot(f"${name}") for name in names}})

    def data(self, value: Json, *path: str | int, **extra: Variable) -> Template:
        return self.template(value, path, state.flowing, extra)

    def filter(self, value: Json, *path: str | int, **extra: Variable) -> Template:
        """Like `data`, but text is jq with or without `${ }`."""
        is_bare = isinstance(value, str) and expressions.program_in(value) is None
        return self.data(f"${{{value}}}" if is_bare else value, *path, **extra)

    def condition(self, value: Json, *path: str | int, dot: Expr[Json] = state.flowing) -> Expr[bool]:
        evaluate = replace(self.filter(value, *path), dot=dot)
        return lambda scope: (result := evaluate(scope)) is not False and result is not None

    def component(self, kind: str, value: Json, *path: str | int) -> tuple["SpecificationBuilder", Json, Path]:
        """What a value stands for, which is in `use` if it is a name, and where to report its problems."""
        if not isinstance(value, str):
            return self, value, path
        defined = getattr(self.file.definition.use, kind)
        if value not in defined:
            self.problem(f"use.{kind} has no {value!r}{did_you_mean(value, defined)}", *path)
        return replace(self, location=f"use.{kind}"), defined.get(value), (value,)

    def timeout(self) -> Expr[float] | None:
        builder, value, path = self.component("timeouts", self.task.timeout, "timeout")
        if value is None or not (timeout := builder.parse(models.Timeout, value, *path)):
            return None
        seconds = builder.duration(builder.data(timeout.after, *path, "after"), *path, "after")
        return lambda scope: max(seconds(scope), durations.SHORTEST_TIMEOUT)

    def reshaping(self, given: models.Input) -> Expr[None] | None:
        """`input.schema`, then `input.from`."""
        check = self.schema(given.schema_, "input")
        shape = None if given.from_ is None else self.filter(given.from_, "input", "from")

        def reshape(scope: Scope) -> None:
            if check:
                check(state.flowing(scope))
            if shape:
                state.hand_on(scope, shape(scope))
                state.copy(scope, state.VALUE, self.slot("input"))

        return reshape if check or shape else None

    def result(self, given: models.Output, key: str, **extra: Variable) -> Expr[Json] | None:
        """`as`, then `schema`, of an output or an export."""
        check = self.schema(given.schema_, key)
        unchanged = state.flowing if key == "output" else lambda scope: state.read(scope, state.CONTEXT)
        shape = unchanged if given.as_ is None else self.filter(given.as_, key, "as", **extra)

        def evaluate(scope: Scope) -> Json:
            value = shape(scope)
            if check:
                check(value)
            return value

        return evaluate if check or given.as_ is not None else None

    def conclusion(self, directive: str, *path: str | int) -> list[Node]:
        """All that follows the task's body."""
        output = self.result(self.task.output, "output")
        export = self.result(self.task.export, "export", output=_in_slot(state.VALUE))

        # A stage each, so that retrying a failed export does not filter the output a second time.
        stages: list[Expr[None]] = []
        if "task" in self.named:
            stages.append(lambda scope: state.copy(scope, state.VALUE, self.slot("raw output")))
        if output:
            stages.append(lambda scope: state.hand_on(scope, output(scope)))
        if export:
            stages.append(lambda scope: state.write(scope, state.CONTEXT, export(scope)))
        return [*map(self.aside, stages), *self._onwards(self.follow(directive, *path))]

    def _onwards(self, usual: list[Node]) -> list[Node]:
        """A `catch` that has handled an error may lead elsewhere."""
        if not isinstance(self.task, models.Try) or self.task.catch.then is None:
            return usual
        caught, handled = self.slot("caught"), self.follow(self.task.catch.then, "catch", "then")
        return [
            plan.Choice(
                origin=self.pointer,
                choose=lambda scope, given: (1 if state.read(scope, caught) else 0, None),
                cases=[plan.Sequence(steps=usual), plan.Sequence(steps=handled)],
                case_names=("nothing caught", "caught"),
            )
        ]

    def around(self, body: list[Node]) -> list[Node]:
        reshape = self.reshaping(self.task.input)
        nodes = [self.aside(reshape)] if reshape else []
        if isinstance(self.task, models.Switch):  # each of its cases has a conclusion, and it takes no time
            nodes += body
        else:
            nodes += [*self._timed(body), *self.conclusion(self.task.then, "then")]
        nodes = self.unless_skipped(nodes)
        return [self.aside(self._remember), *nodes] if self.named & {"input", "task"} else nodes

    def _remember(self, scope: Scope) -> None:
        given = state.cell(scope, state.VALUE)
        cells = {"input": given}
        if "task" in self.named:
            cells |= {"raw input": given, "raw output": [None], "start": [scope.now]}
        state.put(scope, {self.slot(purpose): cell for purpose, cell in cells.items()})

    def _timed(self, body: list[Node]) -> list[Node]:
        seconds = self.timeout()
        if seconds is None:
            return body
        if len(body) == 1 and isinstance(step := body[0], plan.Call | plan.Wait | plan.Child) and not step.rules:
            step.rules = lambda scope, given: Rules(total_timeout=seconds(scope))
            return body

        def name_the_task(scope: Scope, failure: Failure, retries: int, elapsed: float) -> None:
            if not failure.trail:
                raise Fault(structs.replace(failure, trail=(self.name,)))

        inside = plan.Sequence(steps=body)
        return [plan.Try(origin=self.pointer, body=inside, timeout=self.blamed(seconds), catch=name_the_task)]

    def jump(self, name: str, path: Path) -> list[Node]:
        found = [pointer for sibling, pointer in (self.siblings.tasks if self.siblings else ()) if sibling == name]
        if not found:
            self.no_such_sibling(name, path)
        elif len(found) > 1:
            self.problem(f"{len(found)} tasks in this list are named {name!r}", *path)
        return [Jump(to=pointer) for pointer in found]

    def ending(self, scope: Scope, given: Json) -> Ending:
        return Ending(RunStatus.COMPLETED, self.workflow_output(scope))


def _in_slot(slot: str) -> Variable:
    return lambda scope, keys: state.read(scope, slot)


def _runtime(scope: Scope, keys: Keys) -> Json:
    return {"name": "celery-orchestrator", "version": version("celery-orchestrator"), "metadata": {}}


def _moment(seconds: float) -> Json:
    epoch = {"seconds": int(seconds), "milliseconds": round(seconds * 1000)}
    return {"iso8601": rfc3339(seconds), "epoch": epoch}
