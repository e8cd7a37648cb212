"""The branches of a FORK_JOIN_DYNAMIC, in its three forms. Items and inputs are data; only tasks are definitions."""

from collections import Counter
from collections.abc import Callable
from itertools import count

from orchestrator.dialects.conductor import facts, inputs, keys
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.dialects.conductor.models import Task
from orchestrator.dialects.conductor.task_types import HTTP_TYPES, SYSTEM_TYPES, URL_KEYS
from orchestrator.dialects.references import with_texts
from orchestrator.plan import Branch, Expr, Fault, Lazily, Many, Scope, Source
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, as_text, serialize

ENTRY = "branch"
PLACEHOLDER = "generated"

_FIRST_FORK = ""  # no task can have this name, so reserving it tells the first dynamic fork of a run
_ITEMS = "forkTaskInputs"
_OWN_INPUTS = (_ITEMS, "forkTaskName", "forkTaskType", "forkTaskWorkflow", "forkTaskWorkflowVersion", *keys.POLICIES)

Generated = tuple[Many[Branch], Json]  # and the JOIN's memo


def generator(builder: TaskBuilder) -> tuple[Expr[Json], Callable[[Scope, Json], Generated]]:
    """The fork's input, and what makes its branches from that."""
    task = builder.task
    listed, legacy = task.dynamic_fork_tasks_param, task.dynamic_fork_join_tasks_param
    written = task.input_parameters
    if not (listed or legacy or _ITEMS in written or builder.selection):
        builder.problem(
            "FORK_JOIN_DYNAMIC needs the input forkTaskInputs, or dynamicForkTasksParam, or dynamicForkJoinTasksParam"
        )
    elif not (listed or legacy):
        builder.require_input("forkTaskName", "forkTaskWorkflow", "forkTaskType")
    elif listed and not task.dynamic_fork_tasks_input_param_name:
        builder.problem("dynamicForkTasksParam needs dynamicForkTasksInputParamName beside it")
    if isinstance(written.get(listed), list):
        written[listed] = list(map(_with_inputs_escaped, written[listed]))

    may_be_first = not builder.context.beside_dynamic_fork  # or a race between branches would decide the names
    own = {*_OWN_INPUTS, listed, legacy, task.dynamic_fork_tasks_input_param_name}
    late = {key: value for key, value in written.items() if key not in own and _is_resolved_by_branch(key, value)}

    def generate(scope: Scope, given: Json) -> Generated:
        others = {key: value for key, value in given.items() if key not in own and key not in late}
        inputs.share(scope, builder.ref, others)
        is_first = may_be_first and not scope.reserve([_FIRST_FORK])
        if isinstance(given.get(_ITEMS), list):
            return _per_item(builder, scope, given, late, is_first)
        if listed:
            overlays = _input(given, task.dynamic_fork_tasks_input_param_name, dict)
            return _per_task(builder, scope, _input(given, listed, list), overlays, late)
        if legacy:
            return _per_task(builder, scope, *_from_legacy(_input(given, legacy, dict)), late)
        found = as_text(given.get(_ITEMS))[:100]
        raise Fault(f"the input {_ITEMS!r} should be a list, and {as_text(written[_ITEMS])[:100]} is {found}")

    return builder.input(url_keys=_url_keys(task), passed_on=() if written.get("forkTaskWorkflow") else late), generate


def _is_resolved_by_branch(key: str, value: Json) -> bool:
    """A shared input is resolved once, unless it reads a secret or the task's id, or may be a URL to guard."""
    paths = facts.paths_in(value)
    return any(map(facts.is_of_one_task, paths)) or (bool(paths) and key in ("uri", "http_request"))


def _url_keys(task: Task) -> list[str]:
    """The fork fills in the URLs of HTTP inputs that are written out, so it must guard them as the task would."""
    written, locations = task.input_parameters, []
    items, listed = written.get(_ITEMS), written.get(task.dynamic_fork_tasks_param)
    if isinstance(items, list) and any(written.get(key) in HTTP_TYPES for key in ("forkTaskName", "forkTaskType")):
        locations = [f"{_ITEMS}.{index}" for index in range(len(items))]
    elif isinstance(listed, list):
        refs = (
            one.get("taskReferenceName") for one in listed if isinstance(one, dict) and one.get("type") in HTTP_TYPES
        )
        locations = [f"{task.dynamic_fork_tasks_input_param_name}.{ref}" for ref in refs]
    return [f"{one}.{key}" for one in locations for key in URL_KEYS]


def _escaped(value: Json) -> Json:
    return with_texts(value, lambda text: text.replace("${", "$${"))


def _with_inputs_escaped(task: Json) -> Json:
    """A task that is written out in the fork resolves its own inputs, so the fork must not do it first."""

    is_written_out = isinstance(task, dict) and isinstance(task.get("inputParameters"), dict)
    return task | {"inputParameters": _escaped(task["inputParameters"])} if is_written_out else task


def _input(given: Json, key: str, kind: type) -> Json:
    if not isinstance(value := given.get(key), kind):
        raise Fault(
            f"the input {key!r} should be {'a list' if kind is list else 'an object'}, and is {as_text(value)[:100]}"
        )
    if isinstance(value, list):
        _check_width(value)
    return value


def _check_width(items: list[Json]) -> None:
    if len(items) > settings().max_branches:
        raise Fault(past_limit(f"a fork of {len(items):,} branches", "max_branches"), kind="limit")


def _source(task: dict[str, Json], late: dict[str, Json]) -> Source:
    if late and isinstance(own := task.get("inputParameters") or {}, dict):
        task = task | {"inputParameters": inputs.layered(late, own)}
    return Source("conductor", task | {"taskReferenceName": PLACEHOLDER}, ENTRY)


def _per_item(builder: TaskBuilder, scope: Scope, given: Json, late: dict[str, Json], is_first: bool) -> Generated:
    items, name, kind, workflow = (
        given.get(key) for key in (_ITEMS, "forkTaskName", "forkTaskType", "forkTaskWorkflow")
    )
    _check_width(items)
    task = {"name": name or kind, "type": kind or (name if name in SYSTEM_TYPES else "SIMPLE")}
    if task["type"] == "SIMPLE" and name in SYSTEM_TYPES:
        task["type"] = name
    if workflow:
        target = _escaped({"name": as_text(workflow), "version": given.get("forkTaskWorkflowVersion")})
        task = {"name": name or workflow, "type": "SUB_WORKFLOW", "subWorkflowParam": target}
    elif not name and kind not in SYSTEM_TYPES:
        raise Fault("one of the inputs forkTaskName and forkTaskWorkflow must name what to run")
    source = _source(task | {"optional": builder.task.optional, "permissive": builder.task.permissive}, late)
    stem = name or (kind if kind in SYSTEM_TYPES and not workflow else builder.ref)
    prefix = _free_prefix(builder, scope, f"_{stem}_" if is_first else f"_{builder.ref}_{stem}_")
    branches = (
        Branch(
            source,
            f"{prefix}{index}",
            {**item, "__index": index} if isinstance(item, dict) else {"input": item, "__index": index},
        )
        for index, item in enumerate(items)
    )
    return Lazily(len(items), branches), {"prefix": prefix, "count": len(items), "suffix": scope.suffix}


def _pattern_of(name: str) -> str:
    """What the names of one `_per_item` fork have in common, where the name could be one of them."""
    stem = name.rstrip("0123456789")
    return f"{stem}*" if stem != name and stem.startswith("_") and stem.endswith("_") else ""


def _free_prefix(builder: TaskBuilder, scope: Scope, wanted: str) -> str:
    written = {_pattern_of(name) for name in builder.context.tasks}
    candidates = (f"{wanted}{'_' * extra}" for extra in count())
    return next(one for one in candidates if f"{one}*" not in written and not scope.reserve([f"{one}*{scope.suffix}"]))


def _from_legacy(given: Json) -> tuple[list[Json], dict[str, Json]]:
    listed = _input(given, "dynamicTasks", list)
    if not all(isinstance(one, dict) for one in listed):
        raise Fault("every entry of dynamicTasks should be an object")
    tasks = [
        {"name": one.get("taskName"), "taskReferenceName": one.get("referenceName"), "type": one.get("type")}
        for one in listed
    ]
    return tasks, {as_text(one.get("referenceName")): one.get("input") for one in listed}


def _per_task(
    builder: TaskBuilder, scope: Scope, tasks: list[Json], overlays: dict[str, Json], late: dict[str, Json]
) -> Generated:
    sources: dict[bytes, Source] = {}
    branches = []
    for position, task in enumerate(tasks):
        ref = task.get("taskReferenceName") if isinstance(task, dict) else None
        if not (isinstance(ref, str) and ref):
            raise Fault(f"generated task {position} should be an object with a taskReferenceName")
        overlay = overlays.get(ref) or {}
        if not isinstance(overlay, dict):
            raise Fault(f"the input of the generated task {ref!r} should be an object")
        source = _source(task, late)
        branches.append(Branch(sources.setdefault(serialize(source.document), source), ref, overlay))
    refs = [branch.name for branch in branches]
    names = [ref + scope.suffix for ref in refs]
    taken = [ref for ref, uses in Counter(refs).items() if uses > 1 or ref in builder.context.tasks]
    patterns = sorted({_pattern_of(ref) + scope.suffix for ref in refs if _pattern_of(ref)})
    if taken := taken or scope.reserve(names + patterns):
        raise Fault(f"the generated task {taken[0]!r} has the reference name of another task")
    return branches, {"names": names}
