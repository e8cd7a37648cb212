"""Workflow and task definitions. They are read back as they were sent, unmasked, so that one can be edited."""

from contextlib import suppress
from typing import Annotated

from fastapi import Body, Response

from orchestrator import api, dialects
from orchestrator.api import current_engine
from orchestrator.dialects.conductor.models import TaskDefinition
from orchestrator.dialects.dialect import TASK_DEFINITION, Document
from orchestrator.dialects.refusals import refusal
from orchestrator.engine import records
from orchestrator.engine.client import registry
from orchestrator.errors import NotFound
from orchestrator.server import answers, shaping
from orchestrator.server.errors import Conflict
from orchestrator.server.routing import new_router
from orchestrator.values import Json

router = new_router("/api/metadata")

One = Annotated[dict[str, Json], Body()]
Many = Annotated[list[dict[str, Json]], Body()]

_TASK_DEFAULTS = TaskDefinition().model_dump(by_alias=True, exclude_none=True)


def version_meant(name: str, number: str | None) -> str | None:
    """The SDKs know only whole numbers, so 1 stands for the highest 1.x.y where there is no version 1."""
    if number is None:
        return None
    versions = records.versions_of(current_engine(), name)
    alike = [one for one in versions if str(shaping.version_number(one)) == number]
    return alike[-1] if alike and number not in versions else number


def _workflows(definitions: list[dict[str, Json]]) -> list[dialects.Loaded]:
    if any("tasks" not in one for one in definitions):  # or it could pass for a task definition
        raise refusal("is required", "tasks")
    return dialects.load(definitions, "conductor")


def _task_definitions(definitions: list[dict[str, Json]]) -> list[dialects.Loaded]:
    """A file's keys must tell what it is. Here the route does, so each is given a telling key."""
    loaded = dialects.load([{"retryCount": _TASK_DEFAULTS["retryCount"]} | one for one in definitions], "conductor")
    if not all(isinstance(one, Document) for one in loaded):
        raise refusal("this is a workflow, not a task definition")
    return loaded


@router.post("/workflow")
def create_workflow(definition: One, overwrite: bool = False) -> Response:
    if not api.store(current_engine(), _workflows([definition]), only_new=not overwrite):
        named = f"version {definition.get('version') or 1} of {definition['name']!r}"
        raise Conflict(f"{named} exists already; overwrite=true replaces it")
    return answers.empty()


@router.put("/workflow")
def replace_workflows(definitions: Many) -> Response:
    api.store(current_engine(), loaded := _workflows(definitions))
    return answers.json({"bulkSuccessfulResults": [one.name for one in loaded], "bulkErrorResults": {}})


@router.get("/workflow")
def list_workflows() -> Response:
    engine, found = current_engine(), []
    for name, versions in records.workflow_versions(engine).items():
        for version in versions:
            with suppress(NotFound):  # it has just been removed
                found.append(shaping.definition(*records.workflow_document(engine, name, version)))
    return answers.json(found)


@router.get("/workflow/{name}")
def read_workflow(name: str, version: str | None = None) -> Response:
    found = records.workflow_document(current_engine(), name, version_meant(name, version))
    return answers.json(shaping.definition(*found))


@router.delete("/workflow/{name}/{version}")
def remove_workflow(name: str, version: str) -> Response:
    if not registry.unregister(current_engine(), name, version_meant(name, version)):
        raise NotFound(f"the workflow {name!r} has no version {version}")
    return answers.empty()


@router.post("/taskdefs")
def replace_task_definitions(definitions: Many) -> Response:
    api.store(current_engine(), _task_definitions(definitions))
    return answers.empty()


@router.put("/taskdefs")
def update_task_definition(definition: One) -> Response:
    [loaded] = _task_definitions([definition])
    read_task_definition(loaded.name)
    api.store(current_engine(), [loaded])
    return answers.empty()


@router.get("/taskdefs")
def list_task_definitions() -> Response:
    return answers.json(list(map(_with_defaults, records.documents(current_engine(), TASK_DEFINITION))))


@router.get("/taskdefs/{name}")
def read_task_definition(name: str) -> Response:
    engine = current_engine()
    if (found := engine.plans.document(engine.catalog.generation(), TASK_DEFINITION, name)) is None:
        raise NotFound(f"no task definition named {name!r} is registered")
    return answers.json(_with_defaults(found))


@router.delete("/taskdefs/{name}")
def remove_task_definition(name: str) -> Response:
    read_task_definition(name)
    current_engine().catalog.withdraw([(TASK_DEFINITION, name, "")])
    return answers.empty()


def _with_defaults(definition: dict[str, Json]) -> dict[str, Json]:
    return _TASK_DEFAULTS | {key: value for key, value in definition.items() if value is not None}
