"""Reading one run."""

from typing import Annotated

from fastapi import Query, Response

from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.server import answers, shaping
from orchestrator.server.routing import new_router

router = new_router("/api/workflow")


@router.get("/{run}")
def read(run: str, with_tasks: Annotated[bool, Query(alias="includeTasks")] = True) -> Response:
    return answers.json(shaping.read_run(run, with_tasks=with_tasks))


@router.get("/{run}/status")
def status(
    run: str,
    with_output: Annotated[bool, Query(alias="includeOutput")] = False,
    with_variables: Annotated[bool, Query(alias="includeVariables")] = False,
) -> Response:
    history = records.open_history(current_engine(), run)
    summary = history.summary()
    shaped = {"workflowId": summary.id, "correlationId": summary.correlation_id, "status": summary.status.value}
    if with_output:
        shaped["output"] = {} if history.is_live else shaping.as_object(history.output(), "result")
    if with_variables:
        shaped["variables"] = shaping.as_object(history.values(whole=not history.is_live).get("variables"), "variables")
    return answers.json(shaping.without_nulls(shaped))
