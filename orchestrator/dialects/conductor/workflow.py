"""A Conductor definition as a plan."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from difflib import get_close_matches

from pydantic import BaseModel

from orchestrator.dialects.conductor import calls, control, forks, inputs, loops, policies, subworkflows
from orchestrator.dialects.conductor.context import Context, Site
from orchestrator.dialects.conductor.models import Definition, Task
from orchestrator.dialects.conductor.task_types import COMPOUND_TYPES, FORK_TYPES, SYSTEM_TYPES, WORKER_TYPES
from orchestrator.dialects.dialect import limit, within
from orchestrator.errors import InvalidDefinition, did_you_mean
from orchestrator.plan import Node, Pause, Scope, Sequence, Wait, Workflow
from orchestrator.settings import past_limit
from orchestrator.values import Json


def _sub_workflow(site: Site) -> Node:
    def check(definition: Json, place: str) -> None:
        try:
            site.context.requires |= build(definition, place).requires
        except InvalidDefinition as error:
            site.context.problems.found += error.problems

    return subworkflows.sub_workflow(site, check)


_BUILDERS: dict[str, Callable[[Site], Node]] = {
    **dict.fromkeys(WORKER_TYPES, calls.simple),
    "DYNAMIC": calls.dynamic,
    "HTTP": calls.http_call,
    "INLINE": calls.inline,
    "LAMBDA": calls.lambda_,
    "JSON_JQ_TRANSFORM": calls.jq_transform,
    "SWITCH": control.switch,
    "DECISION": control.decision,
    "EXCLUSIVE_JOIN": control.exclusive_join,
    "SET_VARIABLE": control.set_variable,
    "NOOP": control.noop,
    "WAIT": control.wait,
    "TERMINATE": control.terminate,
    "DO_WHILE": loops.do_while,
    "SUB_WORKFLOW": _sub_workflow,
    "START_WORKFLOW": subworkflows.start_workflow,
}
_UNGOVERNED_TYPES = (*COMPOUND_TYPES, "START_WORKFLOW", "SET_VARIABLE", "NOOP", "TERMINATE")


def build(document: Json, place: str) -> Workflow:
    context = Context(_sequence)
    document = deepcopy(document)  # the builders rewrite parts of it
    definition = context.problems.parse(Definition, document, place)
    tasks = document.get("tasks") if isinstance(document, dict) else None
    body = _sequence(context, tasks if isinstance(tasks, list) else [], within(place, ["tasks"]))
    output, on_failure = _last_output, None
    if definition:
        _check_keys(context, definition, place)
        if definition.timeout_seconds and "timeout_policy" not in definition.model_fields_set:
            text = 'stops nothing without "timeoutPolicy": "TIME_OUT_WF"'
            context.problems.warnings.append((within(place, ["timeoutSeconds"]), text))
        if definition.output_parameters:
            output = context.expression(definition.output_parameters, within(place, ["outputParameters"]))[0]  # type: ignore[assignment]
        if definition.failure_workflow:
            on_failure = subworkflows.failure_handler(context, definition, within(place, ["failureWorkflow"]))
    _check_uses(context)
    context.problems.raise_any()
    assert definition
    return Workflow(
        name=definition.name,
        version=str(definition.version),
        body=body,
        output=output,
        failed_output=output if definition.output_parameters else None,
        on_failure=on_failure,
        requires=context.requires,
        inputs=_names(definition.input_parameters),
        fill_input=_filler(definition.input_template) if definition.input_template else None,
        variables=definition.variables,
        timeout=definition.timeout_seconds if definition.timeout_policy == "TIME_OUT_WF" else 0,
        warnings=context.problems.warnings,
    )


def build_branch(task: Json) -> Workflow:
    context = Context(_sequence, is_generated=True, after_dynamic_fork=True)
    body = _sequence(context, [deepcopy(task)], "a generated task")
    if context.problems.found:
        raise InvalidDefinition((place.replace("[0]", "", 1), cause) for place, cause, _ in context.problems.found)
    return Workflow(name=task["name"], body=body.steps[0], output=_last_output)


def _names(listed: Json) -> tuple[str, ...]:
    return tuple(one for one in listed if isinstance(one, str)) if isinstance(listed, list) else ()


def _last_output(scope: Scope) -> Json:
    return scope.last_output


def _filler(template: dict[str, Json]) -> Callable[[Json], Json]:
    def fill(given: Json) -> Json:
        return inputs.with_template(given, template) if isinstance(given, dict) else given

    return fill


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
            known = (*WORKER_TYPES, *COMPOUND_TYPES, *SYSTEM_TYPES)
            hint = "; did you mean 'FORK_JOIN_DYNAMIC'?" if kind == "DYNAMIC_FORK" else did_you_mean(kind, known)
            site.problem(f"we do not run the task type {kind!r}{hint}", "type")
        elif index not in joins and not (index and _is_unreadable(sites[index - 1])):
            site.problem("a JOIN must come right after a FORK_JOIN or a FORK_JOIN_DYNAMIC")
    context.depth -= 1
    return Sequence(steps=steps)


def _is_unreadable(site: Site | None) -> bool:
    """Such a task has been reported, and its neighbours are not blamed for it."""
    return site is None or site.task.type not in (*_BUILDERS, *COMPOUND_TYPES)


def _parse(context: Context, written: Json, place: str) -> Site | None:
    task = context.problems.parse(Task, written, place)
    if task is None:
        context.after_dynamic_fork = True  # its name is unknown, so no later reference can be judged
        return None
    _check_keys(context, task, place)
    site = Site(context, task, place)
    if task.type not in FORK_TYPES:
        for key in policies.KEYS:
            if written.get(key) is not None:
                site.problem(f"{key} belongs on a FORK_JOIN or a FORK_JOIN_DYNAMIC", key)
    else:
        for key in task.input_parameters.keys() & policies.KEYS:
            site.warn(f"has no effect among the inputs; write {key} on the task itself", "inputParameters", key)
    if task.type in _UNGOVERNED_TYPES and (task.task_definition or task.retry_count):
        hint = "; register one for the task of its branches" if task.type == "FORK_JOIN_DYNAMIC" else ""
        site.warn(f"a task definition and retries have no effect on a {task.type}{hint}")
    if written.get("timeoutSeconds"):
        site.warn("has no effect here; it belongs in a taskDefinition, or on the workflow", "timeoutSeconds")
    if task.async_complete and _BUILDERS.get(task.type) in (_sub_workflow, subworkflows.start_workflow):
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


def _check_keys(context: Context, model: BaseModel, place: str) -> None:
    """Conductor ignores unknown keys, so a near miss is a warning. One of our policies is too costly to miss."""
    known = [field.alias or name for name, field in type(model).model_fields.items()]
    for key in model.model_extra or ():
        if key not in _HARMLESS_KEYS and (close := get_close_matches(key, known, n=1, cutoff=0.8)):
            cause = f"unknown key; did you mean {close[0]!r}?"
            if close[0] in policies.KEYS:
                context.problems.add(within(place, [key]), cause)
            else:
                context.problems.warnings.append((within(place, [key]), cause))


_HARMLESS_KEYS: Iterable[str] = frozenset(
    {"description", "inputParameters", "ownerEmail", "restartable", "joinMode", "onStateChange", "rateLimited"}
    | {"scriptExpression", "workflowStatusListenerEnabled", "completed", "complete"}
)


def _check_uses(context: Context) -> None:
    for place, name, is_binding in context.uses:
        if name not in context.tasks:
            cause = f"there is no task {name!r}{did_you_mean(name, [*context.tasks, 'workflow'])}"
            if is_binding:
                context.problems.add(place, cause)
            else:
                context.problems.warnings.append((place, cause))
