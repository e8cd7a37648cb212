"""Conductor's JSON: workflows and task definitions, alone or in a list."""

from collections.abc import Sequence
from contextlib import nullcontext

from orchestrator.dialects.conductor import generated, keys, subworkflows, task_definitions, workflow
from orchestrator.dialects.conductor.models import TaskDefinition
from orchestrator.dialects.dialect import TASK_DEFINITION, Document, Problems, as_stored
from orchestrator.plan import Workflow
from orchestrator.values import Json

NAMES = ("conductor",)

_WORKFLOW_KEYS = frozenset({"tasks", "schemaVersion", "outputParameters", "failureWorkflow"})
_FIELDS = {field.alias for field in TaskDefinition.model_fields.values()}
_TASK_DEFINITION_KEYS = _FIELDS | {*keys.INERT["task definition"], *keys.REFUSED["task definition"]}
# One of these tells a task definition, whatever else it has.
_TELLING_KEYS = _FIELDS - {"name", "enforceSchema", "inputSchema", "outputSchema"}
_TELLING_KEYS |= {"inputKeys", "outputKeys", "responseTimeoutSeconds"}


def _is_task_definition(item: Json) -> bool:
    if not isinstance(item, dict) or not _WORKFLOW_KEYS.isdisjoint(item):
        return False
    return not _TELLING_KEYS.isdisjoint(item) or ("name" in item and item.keys() <= _TASK_DEFINITION_KEYS)


def recognise(document: Json) -> str | None:
    first = document[0] if isinstance(document, list) and document else document
    is_workflow = isinstance(first, dict) and not _WORKFLOW_KEYS.isdisjoint(first)
    return NAMES[0] if is_workflow or _is_task_definition(first) else None


def contents(name: str, document: Json) -> Sequence[str | Document]:
    problems = Problems()
    found: list[str | Document] = []
    for entry, item in enumerate(document) if isinstance(document, list) else [("", document)]:
        location = f"[{entry}]" if entry != "" else ""
        if not _is_task_definition(item):
            found.append(str(entry))
        elif definition := problems.parse(TaskDefinition, item, location):
            task_definitions.check(problems, definition, location)
            found.append(Document(TASK_DEFINITION, definition.name or "", item))
            if not definition.name:
                problems.add("name", "is required in a task definition")
    problems.raise_any()
    return found


def build(name: str, document: Json, entry: str) -> Workflow:
    if entry == generated.ENTRY:
        return workflow.build_branch(document)
    if entry in (subworkflows.WRITTEN, subworkflows.HANDED_OVER):
        with as_stored() if entry == subworkflows.WRITTEN else nullcontext():
            return workflow.build(document, "", is_inline=True)
    return workflow.build(document[int(entry)], f"[{entry}]") if entry else workflow.build(document, "")
