"""A Conductor definition as a plan."""

from collections.abc import Callable
from copy import deepcopy

from orchestrator.dialects.conductor import (
    calls,
    control,
    dynamic,
    forks,
    keys,
    loops,
    run_keys,
    subworkflows,
    task_definitions,
    web,
)
from orchestrator.dialects.conductor.context import Context, Site
from orchestrator.dialects.conductor.models import Definition, Task
from orchestrator.dialects.conductor.task_types import COMPOUND_TYPES, FORK_TYPES, SYSTEM_TYPES, WORKER_TYPES
from orchestrator.dialects.dialect import limit, within
from orchestrator.errors import InvalidDefinition, did_you_mean
from orchestrator.plan import Node, Pause, Sequence, Wait, Workflow
from orchestrator.settings import past_limit
from orchestrator.values import Json


def _with_inline_child(builder: Callable[[Site, Callable[[Json, str], None]], Node]) -> Callable[[Site], Node]:
    def build_task(site: Site) -> Node:
        def check(definition: Json, place: str) -> None:
            try:
                child = build(definition, place, is_inline=True)
            except InvalidDefinition as error:
                site.context.problems.found += error.problems
            else:
                site.context.requires |= child.requires
                site.context.problems.warnings += child.warnings

        return builder(site, check)

    return build_task


_BUILDERS: dict[str, Callable[[Site], Node]] = {
    **dict.fromkeys(WORKER_TYPES, calls.simple),
    "DYNAMIC": lambda site: dynamic.dynamic(site, _BUILDERS),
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


def build(document: Json, place: str, *, is_inline: bool = False) -> Workflow:
    context = Context(_sequence, is_inline=is_inline)
    document = deepcopy(document)  # the builders rewrite parts of it
    definition = context.problems.parse(Definition, document, place)
    tasks = document.get("tasks") if isinstance(document, dict) else None
    body = _sequence(context, tasks if isinstance(tasks, list) else [], within(place, ["tasks"]))
    fields = run_keys.read(context, definition, place) if definition else {}
    _check_uses(context)
    context.problems.raise_any()
    return Workflow(
        **fields, body=body, requires=context.requires, warnings=list(dict.fromkeys(context.problems.warnings))
    )


def build_branch(task: Json) -> Workflow:
    context = Context(_sequence, is_generated=True, after_dynamic_fork=True)
    body = _sequence(context, [deepcopy(task)], "a generated task")
    if context.problems.found:
        raise InvalidDefinition((place.replace("[0]", "", 1), cause) for place, cause, _ in context.problems.found)
    return Workflow(name=task["name"], body=body.steps[0], output=run_keys.last_output)


def _sequence(context: Context, written: list[Json], place: str) -> Sequence:
    if context.depth > limit("max_nesting"):
        context.problems.add(place, past_limit("the nesting of tasks", "max_nesting"))
        return Sequence(steps=[])
    context.depth += 1
    sites = [_parse(context, task, within(place, [index])) for index, task in enumerate(written)]
    steps: list[Node] = []
    joins: set[int] = set()
    for index, site in enumerate(sites):
        if site is None:
            continue
        _declare(site)
        kind = site.task.type
        if context.is_generated and kind in COMPOUND_TYPES:
            site.problem(f"a dynamic fork cannot generate a {kind}; put it in a sub-workflow")
        elif kind in FORK_TYPES:
            joins.add(index + 1)
            steps += _delayed(site, _fork(site, sites[index + 1 : index + 2]))
        elif kind in _BUILDERS:
            steps += _delayed(site, _BUILDERS[kind](site))
        elif kind != "JOIN":
            site.problem(f"we do not run the task type {kind!r}{_hint(kind)}", "type")
        elif index not in joins and not (index and _is_unreadable(sites[index - 1])):
            site.problem("a JOIN must come right after a FORK_JOIN or a FORK_JOIN_DYNAMIC")
    context.depth -= 1
    return Sequence(steps=steps)


def _hint(kind: str) -> str:
    if kind in ("GET_WORKFLOW", "TERMINATE_WORKFLOW"):  # real types, not slips
        return ""
    meant = "FORK_JOIN_DYNAMIC" if kind == "DYNAMIC_FORK" else kind
    return did_you_mean(meant, (*WORKER_TYPES, *COMPOUND_TYPES, *SYSTEM_TYPES))


def _is_unreadable(site: Site | None) -> bool:
    """Such a task has been reported, and its neighbours are not blamed for it."""
    return site is None or site.task.type not in (*_BUILDERS, *COMPOUND_TYPES)


def _parse(context: Context, written: Json, place: str) -> Site | None:
    task = context.problems.parse(Task, written, place)
    if task is None:
        context.after_dynamic_fork = True  # its name is unknown, so no later reference can be judged
        return None
    keys.check(context.problems, "task", task, place)
    site = Site(context, task, place)
    if task.task_definition:
        task_definitions.check(context.problems, task.task_definition, site.at("taskDefinition"))
    if task.type not in FORK_TYPES:
        for key in keys.POLICIES:
            if written.get(key) is not None:
                site.problem(f"{key} belongs on a FORK_JOIN or a FORK_JOIN_DYNAMIC", key)
    else:
        for key in task.input_parameters.keys() & keys.POLICIES:
            site.warn(f"has no effect among the inputs; write {key} on the task itself", "inputParameters", key)
    if task.type in _UNGOVERNED_TYPES and (task.task_definition or task.retry_count):
        hint = "; register one for the task of its branches" if task.type == "FORK_JOIN_DYNAMIC" else ""
        site.warn(f"a task definition and retries have no effect on a {task.type}{hint}")
    if written.get("timeoutSeconds"):
        site.warn("has no effect here; it belongs in a taskDefinition, or on the workflow", "timeoutSeconds")
    if task.async_complete and task.type in ("SUB_WORKFLOW", "START_WORKFLOW"):
        site.problem(f"we do not run asyncComplete on a {task.type}", "asyncComplete")
    return site


def _declare(site: Site) -> None:
    context = site.context
    if site.ref in context.tasks:
        context.problems.add(site.at("taskReferenceName"), f"the reference name {site.ref!r} is used twice")
    context.tasks[site.ref] = site.task
    context.declared.append(site.ref)
    context.enclosing_loops[site.ref] = list(context.loops)


def _fork(site: Site, following: list[Site | None]) -> Node:
    join = following[0] if following else None
    if join is None or join.task.type != "JOIN":
        if not (following and _is_unreadable(join)):
            site.problem(f"a {site.task.type} must be followed by a JOIN")
        stand_in = {"name": "join", "taskReferenceName": "join", "type": "JOIN"}
        join = Site(site.context, Task.model_validate(stand_in), site.place)
    return (forks.static if site.task.type == "FORK_JOIN" else forks.dynamic)(site, join)


def _delayed(site: Site, node: Node) -> list[Node]:
    seconds = site.task.start_delay
    if not seconds:
        return [node]
    return [Sequence(steps=[Wait(pause=lambda scope, given: Pause(scope.now + seconds)), node])]


def _check_uses(context: Context) -> None:
    for place, name, is_binding in context.uses:
        if name not in context.tasks:
            cause = f"there is no task {name!r}{did_you_mean(name, [*context.tasks, 'workflow'])}"
            if is_binding:
                context.problems.add(place, cause)
            else:
                context.problems.warnings.append((place, cause))
