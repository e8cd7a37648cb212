"""A Twinit definition as a plan."""

from typing import NamedTuple

from orchestrator.dialects import about
from orchestrator.dialects.dialect import Problems, limit, within
from orchestrator.dialects.keys import refuse_unknown
from orchestrator.dialects.paths import Path
from orchestrator.dialects.references import References, has_reference
from orchestrator.dialects.twinit import lookups, scripts
from orchestrator.dialects.twinit.lookups import Position
from orchestrator.dialects.twinit.models import INERT, Definition, Model, Task
from orchestrator.errors import did_you_mean
from orchestrator.plan import Call, Expr, Fanout, Fork, Gathered, Node, Sequence, Workflow
from orchestrator.settings import past_limit
from orchestrator.values import Json

_SCRIPT, _FORK = "SCRIPT_EXECUTION", "FORK_JOIN"


class _Placed(NamedTuple):
    task: Task
    location: str


def build(document: Json) -> Workflow:
    problems = Problems()
    definition = problems.parse(Definition, document, "")
    if definition:
        _check_keys(problems, definition, "")
    written = document.get("_taskDefs") if isinstance(document, dict) else None
    builder = _Builder(problems)
    body = builder.sequence(written if isinstance(written, list) else [], "_taskDefs", ())
    builder.check_references()
    problems.raise_any()
    assert definition
    alias = definition.user_type
    return Workflow(
        name=definition.name,
        aliases=(alias,) if alias and alias != definition.name else (),
        description=about.description(document, "_description"),
        body=body,
        output=lambda scope: scope.last_output,
        timeout=definition.timeout_seconds or 0,
        warnings=problems.warnings,
    )


def _check_keys(problems: Problems, model: Model, location: str) -> None:
    absent = [str(field.alias) for name, field in type(model).model_fields.items() if getattr(model, name) is None]
    refuse_unknown(problems, location, model.model_extra or {}, INERT, absent)


class _Builder:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._positions: dict[str, Position] = {}
        self._reads: list[tuple[str, Path, Position]] = []
        self._knows_every_task = True

    def sequence(self, written: list[Json], location: str, outer: Position) -> Sequence:
        parsed = [self._parse(task, within(location, [index])) for index, task in enumerate(written)]
        tasks = [one for one in parsed if one]
        if len(tasks) == len(parsed):
            self._check_numbers(tasks, is_branch=bool(outer))
        tasks.sort(key=lambda one: one.task.sequenceno or 0)
        nodes = [self._node(task, at, (*outer, index)) for index, (task, at) in enumerate(tasks)]
        return Sequence(steps=[node for node in nodes if node])

    def check_references(self) -> None:
        for location, path, reader in self._reads if self._knows_every_task else ():
            lookups.check(self._problems, location, path, reader, self._positions)

    def _parse(self, written: Json, location: str) -> _Placed | None:
        if task := self._problems.parse(Task, written, location):
            _check_keys(self._problems, task, location)
            return _Placed(task, location)
        self._knows_every_task = False
        return None

    def _check_numbers(self, tasks: list[_Placed], *, is_branch: bool) -> None:
        if not is_branch and all(task.sequenceno is None for task, _ in tasks):
            return
        rule = "number the tasks of each branch from 1" if is_branch else "number every task of _taskDefs from 1"
        numbered: dict[int, _Placed] = {}
        for one in tasks:
            name, number = one.task.name, one.task.sequenceno
            if number is None:
                self._problems.add(one.location, f"{name!r} needs a _sequenceno; {rule}")
            elif (first := numbered.setdefault(number, one)) is not one:
                self._problems.add(one.location, f"{first.task.name!r} and {name!r} share _sequenceno {number}; {rule}")
        if is_branch and len(numbered) == len(tasks) and (lowest := min(numbered, default=1)) != 1:
            task, location = numbered[lowest]
            self._problems.add(location, f"{task.name!r} starts its branch with _sequenceno {lowest}; {rule}")

    def _node(self, task: Task, location: str, position: Position) -> Node | None:
        if task.name == lookups.WORKFLOW:
            self._problems.add(
                f"{location}._name", "in references 'workflow' means the run; give the task another name"
            )
        elif self._positions.setdefault(task.name, position) != position:
            self._problems.add(
                f"{location}._name", f"{task.name!r} is used twice; names are unique across all branches"
            )
        if task.type == _SCRIPT:
            return self._script(task, location, position)
        if task.type == _FORK:
            return self._fork(task, location, position)
        hint = did_you_mean(task.type, (_SCRIPT, _FORK)) or f"; we run {_SCRIPT} and {_FORK}"
        self._problems.add(f"{location}._type", f"we do not run the type {task.type!r} of {task.name!r}{hint}")
        self._knows_every_task = False  # it may hold others
        return None

    def _input(self, task: Task, location: str, position: Position) -> Expr[Json]:
        references = References(lookups.lookup, self._problems)
        expression = references.compile(task.input_params or {}, f"{location}._inputParams")
        self._reads += [(at, path, position) for at, path in references.seen if path]
        return expression

    def _script(self, task: Task, location: str, position: Position) -> Call:
        params = task.input_params or {}
        if cause := scripts.selection_error(params):
            self._problems.add(f"{location}._inputParams", f"{task.name!r} {cause}")
        if task.fork_tasks:
            self._problems.add(f"{location}._forkTasks", f"belongs on a {_FORK}, and {task.name!r} is a {_SCRIPT}")
        name = params.get(scripts.FUNCTION)
        return Call(
            name=task.name,
            kind=_SCRIPT,
            title=str(name),
            origin=location,
            input=self._input(task, location, position),
            task=None if params.get(scripts.FILE) or has_reference(name) else name,
            work=scripts.work,
            output=lambda result: {"scriptOutput": result},
        )

    def _fork(self, task: Task, location: str, position: Position) -> Fork | None:
        if task.input_params is None:
            self._problems.add(location, f'the {_FORK} {task.name!r} needs _inputParams; add "_inputParams": {{}}')
        if not task.fork_tasks:
            self._problems.add(location, f"the {_FORK} {task.name!r} needs _forkTasks, a list of branches")
        if len(position) // 2 >= limit("max_nesting"):
            self._problems.add(location, past_limit("the nesting of forks", "max_nesting"))
            self._knows_every_task = False
            return None
        branches: list[Node] = []
        for index, written in enumerate(task.fork_tasks or ()):
            at = within(location, ["_forkTasks", index])
            if not isinstance(written, list):
                self._problems.add(at, "a branch is a list of tasks; put [ ] around a single one")
                self._knows_every_task = False
                continue
            if not written:
                self._problems.warnings.append((at, "the branch has no tasks"))
            branches.append(self.sequence(written, at, (*position, index)))
        return Fork(
            name=task.name,
            kind=_FORK,
            title=task.name,
            origin=location,
            input=self._input(task, location, position),
            branches=branches,
            fanout=lambda scope, given: Fanout(),
            gather=lambda scope, joined: Gathered({}),
        )
