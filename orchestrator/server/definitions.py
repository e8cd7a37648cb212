"""Workflow and task definitions."""

from typing import Annotated

from fastapi import Body, Response

from orchestrator import api, dialects
from orchestrator.api import current_engine
from orchestrator.server import answers
from orchestrator.server.routing import new_router
from orchestrator.values import Json

router = new_router("/api/metadata")


@router.post("/workflow")
def create_workflow(definition: dict[str, Json]) -> Response:
    api.store(current_engine(), dialects.load([definition], "conductor"))
    return answers.empty()


@router.put("/workflow")
@router.post("/taskdefs")
def replace(definitions: Annotated[list[dict[str, Json]], Body()]) -> Response:
    loaded = dialects.load(definitions, "conductor")
    api.store(current_engine(), loaded)
    return answers.json({"bulkSuccessfulResults": [one.name for one in loaded], "bulkErrorResults": {}})
