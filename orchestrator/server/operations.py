"""Pausing, resuming, terminating, retrying and removing a run."""

from typing import Annotated

from fastapi import Query, Response

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import arguments, child_retries
from orchestrator.errors import NotFound, Refused
from orchestrator.record import RunStatus
from orchestrator.server import answers
from orchestrator.server.errors import Conflict
from orchestrator.server.routing import new_router

router = new_router("/api/workflow")

Archives = Annotated[bool, Query(alias="archiveWorkflow")]
Resumes = Annotated[bool, Query(alias="resumeSubworkflowTasks")]

REASON = "terminated through the API"


def _status(run: str) -> RunStatus:
    return records.open_history(current_engine(), run).status


@router.put("/{run}/pause")
def pause(run: str) -> Response:
    if not orchestrator.pause(run) and not (status := _status(run)).is_live:
        raise Conflict(f"run {run} is {status}, and only one that is under way can be paused")
    return answers.empty()


@router.put("/{run}/resume")
def resume(run: str) -> Response:
    if not orchestrator.resume(run):
        raise Conflict(f"run {run} is {_status(run)}, not PAUSED")
    return answers.empty()


@router.delete("/{run}")
def terminate(run: str, reason: str = REASON) -> Response:
    if not orchestrator.cancel(run, reason) and _status(run) is RunStatus.COMPLETED:
        raise Conflict(f"run {run} is COMPLETED, and cannot be terminated")
    return answers.empty()


@router.post("/{run}/retry")
def retry(run: str, resume_children: Resumes = False, force: bool = False) -> Response:
    try:
        child_retries.retry(current_engine(), arguments.run_id(run), resume_children=resume_children, force=force)
    except Refused as refusal:
        raise Conflict(refusal) from None
    return answers.empty(204)


@router.delete("/{run}/remove")
def remove(run: str, archives: Archives = True) -> Response:
    """Nothing is archived. As upstream, that flag is what keeps a run that is under way from being removed."""
    if not archives:
        return terminate_and_remove(run)
    if not orchestrator.delete(run):
        raise NotFound(f"the run {run!r} was deleted")
    return answers.empty()


@router.delete("/{run}/terminate-remove")
def terminate_and_remove(run: str, reason: str = REASON) -> Response:
    if records.ID_SEPARATOR not in run:  # a child run cannot be removed, so it must not be ended for that
        orchestrator.cancel(run, reason)
    return remove(run)
