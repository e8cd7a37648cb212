"""An operation on many runs at once."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Body, Response
from starlette.exceptions import HTTPException

from orchestrator.engine.records import UNREADABLE
from orchestrator.errors import OrchestratorError, StoreUnavailable
from orchestrator.server import answers, operations
from orchestrator.server.routing import new_router

router = new_router("/api/workflow/bulk")

Ids = Annotated[list[str], Body(max_length=1000)]


def each(ids: list[str], operation: Callable[[str], object]) -> Response:
    """One run's failure does not stop the others. Once Redis is gone, the rest are not waited for one by one."""
    done, failed, outage = [], {}, ""
    for run in dict.fromkeys(ids):
        if outage:
            failed[run] = f"not tried: {outage}"
            continue
        try:
            operation(run)
            done.append(run)
        except HTTPException as error:
            failed[run] = error.detail
        except StoreUnavailable as error:
            failed[run] = outage = str(error)
        except (OrchestratorError, *UNREADABLE) as error:
            failed[run] = str(error)
    return answers.json({"bulkSuccessfulResults": done, "bulkErrorResults": failed})


@router.put("/pause")
def pause(ids: Ids) -> Response:
    return each(ids, operations.pause)


@router.put("/resume")
def resume(ids: Ids) -> Response:
    return each(ids, operations.resume)


@router.post("/retry")
def retry(ids: Ids, resume_children: operations.Resumes = False) -> Response:
    return each(ids, lambda run: operations.retry(run, resume_children))


@router.post("/terminate")
def terminate(ids: Ids, reason: str = operations.REASON) -> Response:
    return each(ids, lambda run: operations.terminate(run, reason))


@router.delete("/remove")
def remove(ids: Ids, archives: operations.Archives = True) -> Response:
    return each(ids, lambda run: operations.remove(run, archives))


@router.delete("/terminate-remove")
def terminate_and_remove(ids: Ids, reason: str = operations.REASON) -> Response:
    return each(ids, lambda run: operations.terminate_and_remove(run, reason))
