"""Starting runs."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from orchestrator.api import start_workflow
from orchestrator.errors import Refused
from orchestrator.plan import Source
from orchestrator.server import answers
from orchestrator.server.routing import AnyBody, Model, new_router
from orchestrator.start_types import AllKeywords
from orchestrator.values import Json

router = new_router("/api/workflow")


class StartRequest(Model):
    name: str = ""
    version: str | None = None
    input: Json = None
    correlation_id: str | None = None
    priority: Annotated[int, Field(ge=0, le=99)] = 0
    workflow_def: dict[str, Json] | None = None


def start(request: StartRequest) -> str:
    """Every route that starts a run does so here. Returns its id."""
    if not (request.name or request.workflow_def):
        raise Refused("a start needs a name or a workflowDef")
    workflow = Source("conductor", request.workflow_def) if request.workflow_def else request.name
    options: AllKeywords = {"version": request.version, "correlation_id": request.correlation_id or None}
    return start_workflow.apply_async((workflow, request.input), options, priority=request.priority or None).id


@router.post("")
def start_by_request(request: StartRequest) -> Response:
    return answers.text(start(request))


@router.post("/{name}")
def start_by_name(
    name: str,
    given: AnyBody = None,
    version: str | None = None,
    correlation_id: Annotated[str | None, Query(alias="correlationId")] = None,
    priority: Annotated[int, Query(ge=0, le=99)] = 0,
) -> Response:
    fields = {"name": name, "input": given, "version": version, "correlationId": correlation_id, "priority": priority}
    return answers.text(start(StartRequest.model_validate(fields)))
