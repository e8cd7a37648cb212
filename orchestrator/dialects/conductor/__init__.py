"""Conductor's JSON: workflows and task definitions, alone or in a list."""

from collections.abc import Sequence

from orchestrator.dialects.conductor import generated, workflow
from orchestrator.dialects.conductor.models import TaskDefinition
from orchestrator.dialects.dialect import TASK_DEFINITION, Document, Problems
from orchestrator.plan import Workflow
from orchestrator.values import Json

NAMES = ("conductor",)

_WORKFLOW_KEYS = frozenset({"tasks", "schemaVersion", "outputParameters", "failureWorkflow"})
_TASK_DEFINITION_KEYS = {field.alias for field in TaskDefinition.model_fields.values()} - {"name"}
_TASK_DEFINITION_KEYS |= {"inputKeys", "outputKeys", "responseTimeoutSeconds"}


def _is_task_definition(item: Json) -> bool:
    return isinstance(item, dict) and _WORKFLOW_KEYS.isdisjoint(item) and not _TASK_DEFINITION_KEYS.isdisjoint(item)


def recognise(document: Json) -> str | None:
    first = document[0] if isinstance(document, list) and document else document
    is_workflow = isinstance(first, dict) and not _WORKFLOW_KEYS.isdisjoint(first)
    return NAMES[0] if is_workflow or _is_task_definition(first) else None


def contents(name: str, document: Json) -> Sequence[str | Document]:
    problems = Problems()
    found: list[str | Document] = []
    for entry, item in enumerate(document) if isinstance(document, list) else [("", document)]:
        if not _is_task_definition(item):
            found.append(str(entry))
        elif definition := problems.parse(TaskDefinition, item, f"[{entry}]" if entry != "" else ""):
            found.append(Document(TASK_DEFINITION, definition.name or "", item))
            if not definition.name:
                problems.add("name", "is required in a task definition")
    problems.raise_any()
    return found


def build(name: str, document: Json, entry: str) -> Workflow:
    if entry == generated.ENTRY:
        return workflow.build_branch(document)
    return workflow.build(document[int(entry)], f"[{entry}]") if entry else workflow.build(document, "")
