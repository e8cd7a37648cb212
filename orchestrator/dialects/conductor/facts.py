"""What a `${...}` can read. Only the part that a path names is fetched."""

import os
import re
from collections.abc import Callable

from orchestrator import conductor_shape
from orchestrator.dialects.dialect import Problems
from orchestrator.dialects.paths import Path
from orchestrator.dialects.references import References, with_texts
from orchestrator.plan import Scope, StepFacts
from orchestrator.values import NOTHING, Json, find_key, loads

WORKFLOW = "workflow"
TASK_ID = "CPEWF_TASK_ID"

_PASSES = re.compile(r"(__\d+)+$")

_FAILED_TASKS = (WORKFLOW, "input", "failedWorkflow", "tasks")
_BARE_FAILED_TASK = re.compile(r"(?<!\$)(\$\{workflow\.input\.failedWorkflow\.tasks)\[([^\W\d][\w-]*)]")

_WORKFLOW_FACTS: dict[str, Callable[[Scope], Json]] = {
    "input": lambda scope: scope.input,
    "output": lambda scope: {},
    "variables": lambda scope: scope.variables(),
    "status": lambda scope: scope.run.status.value,
    "workflowId": lambda scope: scope.run.id,
    "workflowType": lambda scope: scope.run.name,
    "version": lambda scope: int(scope.run.version),
    "createTime": lambda scope: scope.run.started,
    "correlationId": lambda scope: scope.run.correlation_id,
    "parentWorkflowId": lambda scope: scope.run.parent_id,
    "parentWorkflowTaskId": lambda scope: scope.run.parent_step_id,
    "reasonForIncompletion": lambda scope: scope.run.reason or None,
    "schemaVersion": lambda scope: 2,
}
WORKFLOW_KEYS = (*_WORKFLOW_FACTS, "env", "secrets")


def lookup(scope: Scope, path: Path) -> Json:
    head = path.step(0)
    if head is None:
        return path.find(_everything(scope) if path.reads_value else None)
    if head == WORKFLOW:
        return _of_workflow(scope, path)
    if head == TASK_ID:
        return scope.step_id
    step = scope.step(head) if isinstance(head, str) else None
    return _of_step(scope, step, path) if step else path.find(NOTHING, 1)


def with_quoted_tasks(value: Json) -> Json:
    """Conductor's guide writes `failedWorkflow.tasks[ref]`, with no quotes around the name."""
    return with_texts(value, lambda text: _BARE_FAILED_TASK.sub(r"\1['\2']", text))


def paths_in(value: Json) -> list[Path | None]:
    references = References(lookup, Problems())
    references.compile(value, "")
    return [path for _, path in references.seen]


def hides_secrets(scope: Scope) -> bool:
    """True but for the moment at which a Call gets the input that it runs with."""
    return scope.secret("", "hidden") is not None


def is_secret(path: Path | None) -> bool:
    return path is not None and path.steps[:2] == (WORKFLOW, "secrets")


def is_of_one_task(path: Path | None) -> bool:
    """Whether it may give what only the task that runs with it should read: its id, or a secret."""
    return path is None or is_secret(path) or path.step(0) == TASK_ID


def is_static(path: Path | None) -> bool:
    return path is not None and path.steps[:2] == (WORKFLOW, "input")


def _workflow(scope: Scope) -> Json:
    return {key: read(scope) for key, read in _WORKFLOW_FACTS.items()}


def _whole(step: StepFacts) -> Json:
    return conductor_shape.task(step.record()) | {"input": step.input, "output": step.output}


def _everything(scope: Scope) -> Json:
    """For a path that names no task, such as `$..id`."""
    names = dict.fromkeys(_PASSES.sub("", step.name) for step in scope.record().steps)
    return {WORKFLOW: _workflow(scope)} | {name: _whole(step) for name in names if (step := scope.step(name))}


def _of_workflow(scope: Scope, path: Path) -> Json:
    fact, name = path.step(1), path.step(2)
    if fact is None:
        return path.find(_workflow(scope), 1)
    if path.steps[:4] == _FAILED_TASKS and isinstance(path.step(4), str):
        return _of_failed_task(scope, path)
    if fact == "variables" and isinstance(name, str):
        return path.find(scope.variable(name), 3)
    if fact == "env" and name:
        text = scope.environment().get(f"CONDUCTOR_ENV_{name}")
        return NOTHING if text is None else _part_of(text, path)
    if fact == "secrets" and name:
        variable = f"CONDUCTOR_SECRET_{name}"
        found = scope.secret(variable, f"${{{path.text}}}", lambda text: _part_of(text, path))
        return NOTHING if found is None and variable not in os.environ else found
    read = _WORKFLOW_FACTS.get(str(fact))
    return path.find(read(scope) if read else NOTHING, 2)


def _of_failed_task(scope: Scope, path: Path) -> Json:
    """The record's tasks are a list, in which a name finds its newest attempt."""
    tasks = Path("", _FAILED_TASKS).find(scope.input, 2)
    if not isinstance(tasks, list):
        return path.find(scope.input, 2)
    for task in reversed(tasks):
        name = str(task.get("referenceTaskName")) if isinstance(task, dict) else None
        if name and path.step(4) in (name, _PASSES.sub("", name)):
            return path.find(task | {"input": task.get("inputData"), "output": task.get("outputData")}, 5)
    return path.find(NOTHING, 5)


def _part_of(text: str, path: Path) -> Json:
    """An environment variable is text, unless the path goes on into it as JSON."""
    if len(path.steps) == 3 and path.query is None:
        return text
    try:
        return path.find(loads(text), 3)
    except (ValueError, RecursionError):
        return NOTHING


def _of_step(scope: Scope, step: StepFacts, path: Path) -> Json:
    fact, key = path.step(1), path.step(2)
    if fact == "input":
        return path.find(step.input, 2)
    if fact != "output":
        return path.find(_whole(step) if fact is None else conductor_shape.task(step.record()), 1)
    # A join's or a loop's whole output is not assembled to read one key of it.
    if isinstance(key, str) and step.kind == "JOIN" and is_joined(step.memo, key) and "added" not in step.memo:
        return path.find(scope.outputs([key]).get(key) or NOTHING, 3)
    if step.kind == "DO_WHILE" and key in ("iteration", "loopItem", "loopIndex"):
        return path.find(step.memo, 2)
    if step.kind == "DO_WHILE" and key == "item":
        return path.find(find_key(step.memo, "loopItem"), 3)
    return path.find(step.output, 2)


def joined_names(memo: Json) -> list[str]:
    """A JOIN's memo lists its tasks, or holds the pattern of their generated names."""
    if "prefix" in memo:
        return [f"{memo['prefix']}{index}{memo['suffix']}" for index in range(memo["count"])]
    return list(memo.get("names", ()))


def is_joined(memo: Json, name: str) -> bool:
    if "prefix" in memo:
        return (
            name.startswith(memo["prefix"])
            and name.removeprefix(memo["prefix"]).removesuffix(memo["suffix"]).isdecimal()
        )
    return name in memo.get("names", ())
