"""Reading one run."""

from typing import Annotated

from fastapi import Query, Response

from orchestrator.server import answers, shaping
from orchestrator.server.routing import new_router

router = new_router("/api/workflow")


@router.get("/{run}")
def read(run: str, with_tasks: Annotated[bool, Query(alias="includeTasks")] = True) -> Response:
    return answers.json(shaping.read_run(run, with_tasks=with_tasks))
