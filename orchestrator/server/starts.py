"""Starting runs."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import Field

from orchestrator.api import current_engine, start_workflow
from orchestrator.engine.client import arguments
from orchestrator.engine.client.start_options import StartKey
from orchestrator.engine.execution.onward import drive_on
from orchestrator.errors import KeyInUse, Refused, StoreUnavailable
from orchestrator.plan import Polling, Source
from orchestrator.server import answers, definitions
from orchestrator.server.errors import Conflict
from orchestrator.server.routing import AnyBody, Model, new_router
from orchestrator.settings import past_limit, settings
from orchestrator.start_types import AllKeywords
from orchestrator.values import NOTHING, Json, dumps

router = new_router("/api/workflow")


class StartRequest(Model):
    name: str = ""
    version: str | None = None
    input: Json = None
    correlation_id: str | None = None
    priority: Annotated[int, Field(ge=0, le=99)] = 0
    workflow_def: dict[str, Json] | None = None
    task_to_domain: dict[str, str] = Field(default_factory=dict)
    idempotency_key: str = ""
    idempotency_strategy: Literal["FAIL", "RETURN_EXISTING", "FAIL_ON_RUNNING"] = "FAIL"
    external_input_payload_storage_path: str = ""


def start(request: StartRequest, performed: tuple[str, ...] | None = None) -> str:
    """Every route that starts a run does so here. Returns its id. See `Polling` for what is `performed`."""
    if request.external_input_payload_storage_path:
        raise Refused("we do not run externalInputPayloadStoragePath; send the input itself")
    workflow, version = _workflow_of(request)
    given = NOTHING if request.input in (None, {}) else request.input  # the SDKs send {} for none; a canvas can tell
    options: AllKeywords = {"version": version, "correlation_id": request.correlation_id or None}
    polling, strategy = Polling(request.task_to_domain, request.priority, performed), request.idempotency_strategy
    has_key = request.idempotency_key and performed is None  # a test must neither find a real run nor stand for one
    key = StartKey(request.idempotency_key, strategy == "FAIL_ON_RUNNING") if has_key else None
    try:
        run = start_workflow.apply_async(
            (workflow, given), options, priority=request.priority or None, polling=polling, start_key=key
        )
    except KeyInUse as used:
        if strategy != "RETURN_EXISTING":
            raise Conflict(used) from None
        return used.run_id
    with suppress(StoreUnavailable):  # the run is recorded, and the sweep will send it on
        drive_on(current_engine(), run.id)
    return run.id


def _workflow_of(request: StartRequest) -> tuple[str | Source, str | None]:
    """A `workflowDef` is Conductor's, whatever else its keys may look like."""
    if request.workflow_def:
        document = arguments.value(request.workflow_def, "the definition")
        if len(dumps(document)) > settings().max_definition_bytes:
            raise Refused(past_limit("the definition", "max_definition_bytes"))
        return Source("conductor", document), None
    if not request.name:
        raise Refused("a start needs a name or a workflowDef")
    return request.name, definitions.version_meant(request.name, request.version)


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
