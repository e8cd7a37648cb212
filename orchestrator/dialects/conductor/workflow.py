"""A Conductor definition as a plan."""

from collections.abc import Callable
from copy import deepcopy

from orchestrator.dialects.conductor import (
    calls,
    control,
    dynamic,
    facts,
    forks,
    keys,
    loops,
    run_keys,
    subworkflows,
    task_definitions,
    web,
)
from orchestrator.dialects.conductor.context import Context, TaskBuilder
from orchestrator.dialects.conductor.models import Definition, Task
from orchestrator.dialects.conductor.task_types import COMPOUND_TYPES, FORK_TYPES, SYSTEM_TYPES, WORKER_TYPES
from orchestrator.dialects.dialect import limit, within
from orchestrator.errors import InvalidDefinition, did_you_mean
from orchestrator.plan import Node, Pause, Sequence, Wait, Workflow
from orchestrator.settings import past_limit
from orchestrator.values import Json


def _with_inline_child(
    make: Callable[[TaskBuilder, Callable[[Json, str], None]], Node],
) -> Callable[[TaskBuilder], Node]:
    def build_task(builder: TaskBuilder) -> Node:
        def check(definition: Json, location: str) -> None:
            try:
                child = build(definition, location, is_inline=True)
            except InvalidDefinition as error:
                builder.problems.found += error.problems
            else:
                builder.context.requires |= child.requires
                builder.problems.warnings += child.warnings

        return make(builder, check)

    return build_task


_BY_TYPE: dict[str, Callable[[TaskBuilder], Node]] = {
    **dict.fromkeys(WORKER_TYPES, calls.simple),
    "DYNAMIC": lambda builder: dynamic.dynamic(builder, _BY_TYPE),
    "HTTP": web.http_call,
    "HTTP_POLL": web.http_poll,
    "INLINE": calls.inline,
    "LAMBDA": calls.lambda_,
    "JSON_JQ_TRANSFORM": calls.jq_transform,
    "SWITCH": control.switch,
    "DECISION": control.decision,
    "EXCLUSIVE_JOIN": control.exclusive_join,
    "SET_VARIABLE": control.set_variable,
    "NOOP": control.noop,
    "WAIT": control.wait,
    "HUMAN": control.human,
    "TERMINATE": control.terminate,
    "DO_WHILE": loops.do_while,
    "SUB_WORKFLOW": _with_inline_child(subworkflows.sub_workflow),
    "START_WORKFLOW": _with_inline_child(subworkflows.start_workflow),
}
_UNGOVERNED_TYPES = (*COMPOUND_TYPES, "START_WORKFLOW", "SET_VARIABLE", "NOOP", "TERMINATE")


def build(document: Json, location: str, *, is_inline: bool = False) -> Workflow:
    context = Context(_sequence, is_inline=is_inline)
    document = deepcopy(document)  # the builders rewrite parts of it
    definition = context.problems.parse(Definition, document, location)
    tasks = document.get("tasks") if isinstance(document, dict) else None
    body = _sequence(context, tasks if isinstance(tasks, list) else [], within(location, ["tasks"]))
    fields = run_keys.read(context, definition, location) if definition else {}
    _check_uses(context)
    context.problems.raise_any()
    return Workflow(
        **fields, body=body, requires=context.requires, warnings=list(dict.fromkeys(context.problems.warnings))
    )


def build_branch(task: Json) -> Workflow:
    context = Context(_sequence, is_generated=True, after_dynamic_fork=True)
    body = _sequence(context, [deepcopy(task)], "a generated task")
    if context.problems.found:
        raise InvalidDefinition(
            (location.replace("[0]", "", 1), cause) for location, cause, _ in context.problems.found
        )
    return Workflow(name=task["name"], body=body.steps[0], output=run_keys.last_output)


def _sequence(context: Context, written: list[Json], location: str) -> Sequence:
    if context.depth > limit("max_nesting"):
        context.problems.add(location, past_limit("the nesting of tasks", "max_nesting"))
        return Sequence(steps=[])
    context.depth += 1
    builders = [_parse(context, task, within(location, [index])) for index, task in enumerate(written)]
    steps: list[Node] = []
    joins: set[int] = set()
    for index, builder in enumerate(builders):
        if builder is None:
            continue
        _declare(builder)
        kind = builder.task.type
        if context.is_generated and kind in COMPOUND_TYPES:
            builder.problem(f"a dynamic fork cannot generate a {kind}; put it in a sub-workflow")
        elif kind in FORK_TYPES:
            joins.add(index + 1)
            steps += _delayed(builder, _fork(builder, builders[index + 1 : index + 2]))
        elif kind in _BY_TYPE:
            steps += _delayed(builder, _BY_TYPE[kind](builder))
        elif kind != "JOIN":
            builder.problem(f"we do not run the task type {kind!r}{_hint(kind)}", "type")
        elif index not in joins and not (index and _is_unreadable(builders[index - 1])):
            builder.problem("a JOIN must come right after a FORK_JOIN or a FORK_JOIN_DYNAMIC")
    context.depth -= 1
    return Sequence(steps=steps)


def _hint(kind: str) -> str:
    if kind in ("GET_WORKFLOW", "TERMINATE_WORKFLOW"):  # real types, not slips
        return ""
    meant = "FORK_JOIN_DYNAMIC" if kind == "DYNAMIC_FORK" else kind
    return did_you_mean(meant, (*WORKER_TYPES, *COMPOUND_TYPES, *SYSTEM_TYPES))


def _is_unreadable(builder: TaskBuilder | None) -> bool:
    """Such a task has been reported, and its neighbours are not blamed for it."""
    return builder is None or builder.task.type not in (*_BY_TYPE, *COMPOUND_TYPES)


def _parse(context: Context, written: Json, location: str) -> TaskBuilder | None:
    task = context.problems.parse(Task, written, location)
    if task is None:
        context.after_dynamic_fork = True  # its name is unknown, so no later reference can be judged
        return None
    keys.check(context.problems, "task", task, location)
    builder = TaskBuilder(context, task, location)
    if task.task_definition:
        task_definitions.check(context.problems, task.task_definition, builder.at("taskDefinition"))
        context.note_reads(facts.paths_in(task.task_definition.input_template))
    if task.type not in FORK_TYPES:
        for key in keys.POLICIES:
            if written.get(key) is not None:
                builder.problem(f"{key} belongs on a FORK_JOIN or a FORK_JOIN_DYNAMIC", key)
    else:
        for key in task.input_parameters.keys() & keys.POLICIES:
            builder.warn(f"has no effect among the inputs; write {key} on the task itself", "inputParameters", key)
    if task.type in _UNGOVERNED_TYPES and (task.task_definition or task.retry_count):
        hint = "; register one for the task of its branches" if task.type == "FORK_JOIN_DYNAMIC" else ""
        builder.warn(f"a task definition and retries have no effect on a {task.type}{hint}")
    if written.get("timeoutSeconds"):
        builder.warn("has no effect here; it belongs in a taskDefinition, or on the workflow", "timeoutSeconds")
    if task.async_complete and task.type in ("SUB_WORKFLOW", "START_WORKFLOW"):
        builder.problem(f"we do not run asyncComplete on a {task.type}", "asyncComplete")
    return builder


def _declare(builder: TaskBuilder) -> None:
    context = builder.context
    if builder.ref in context.tasks:
        context.problems.add(builder.at("taskReferenceName"), f"the reference name {builder.ref!r} is used twice")
    context.tasks[builder.ref] = builder.task
    context.declared.append(builder.ref)
    context.enclosing_loops[builder.ref] = list(context.loops)


def _fork(builder: TaskBuilder, following: list[TaskBuilder | None]) -> Node:
    join = following[0] if following else None
    if join is None or join.task.type != "JOIN":
        if not (following and _is_unreadable(join)):
            builder.problem(f"a {builder.task.type} must be followed by a JOIN")
        stand_in = {"name": "join", "taskReferenceName": "join", "type": "JOIN"}
        join = TaskBuilder(builder.context, Task.model_validate(stand_in), builder.location)
    return (forks.static if builder.task.type == "FORK_JOIN" else forks.dynamic)(builder, join)


def _delayed(builder: TaskBuilder, node: Node) -> list[Node]:
    seconds = builder.task.start_delay
    if not seconds:
        return [node]
    return [Sequence(steps=[Wait(pause=lambda scope, given: Pause(scope.now + seconds)), node])]


def _check_uses(context: Context) -> None:
    for location, name, is_binding in context.uses:
        if name not in context.tasks:
            cause = f"there is no task {name!r}{did_you_mean(name, [*context.tasks, 'workflow'])}"
            if is_binding:
                context.problems.add(location, cause)
            else:
                context.problems.warnings.append((location, cause))
