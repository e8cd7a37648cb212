"""`POST /workflow/test`: a real run whose tasks are never sent anywhere, and end as their mocks say."""

import asyncio
import time
from typing import Annotated

from fastapi import Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import updates
from orchestrator.engine.client.updates import Update
from orchestrator.record import Cause, StepRecord, StepStatus
from orchestrator.server import answers, shaping, starts
from orchestrator.server.routing import Model, new_router
from orchestrator.server.tasks import Status
from orchestrator.values import Json

router = new_router("/api/workflow")

Span = Annotated[int, Field(ge=0, le=10**12)]  # milliseconds

_PERFORMED = ("INLINE", "LAMBDA", "JSON_JQ_TRANSFORM", "NOOP", "SET_VARIABLE", "START_WORKFLOW")
_WAITS = ("WAIT", "HUMAN")
_PASSING = (Cause.RUNNING, Cause.QUEUED, Cause.UNREAD)
_LONGEST_SECONDS = 30
_PAUSE_SECONDS = 0.01


class Mock(Model):
    status: Status = "COMPLETED"
    output: dict[str, Json] = Field(default_factory=dict)
    execution_time: Span = 0
    queue_wait_time: Span = 0


class Mocks(Model):
    task_ref_to_mock_output: dict[str, list[Mock]] = Field(default_factory=dict)
    sub_workflow_test_request: dict[str, "Mocks"] = Field(default_factory=dict)


class MockedStart(starts.StartRequest, Mocks):
    pass


@router.post("/test")
async def run_with_mocks(request: MockedStart) -> Response:
    """It answers when the run has ended, or can get no further on the mocks that are left."""
    run = await run_in_threadpool(starts.start, request, _PERFORMED)
    ends, quiet_looks = time.monotonic() + _LONGEST_SECONDS, 0
    while quiet_looks < 2 and time.monotonic() < ends:  # one look is several reads, which a lane could slip between
        is_moving = await run_in_threadpool(_is_moving, run)
        if await run_in_threadpool(_use_mocks, run, request):
            quiet_looks = 0
        else:
            quiet_looks = 0 if is_moving else quiet_looks + 1
            await asyncio.sleep(_PAUSE_SECONDS)
    return answers.json(await run_in_threadpool(shaping.read_run, run))


def _is_moving(run: str) -> bool:
    history = records.open_history(current_engine(), run)
    causes = [waiting.cause for waiting in history.waiting_for()]
    return history.is_live and (not causes or any(cause in _PASSING for cause in causes))


def _use_mocks(run: str, mocks: Mocks) -> bool:
    """Give each waiting step of a run, and of its child runs, its next mock. Returns whether any had one."""
    steps = records.open_history(current_engine(), run).record(values=False).steps
    return sum(_use_mock(step, mocks) for step in steps if step.status.is_open) > 0


def _use_mock(step: StepRecord, mocks: Mocks) -> bool:
    names = (step.name, shaping.as_written(step.name))
    if step.child_id:
        own = next(filter(None, map(mocks.sub_workflow_test_request.get, names)), None)
        return own is not None and _use_mocks(step.child_id, own)
    left = next(filter(None, map(mocks.task_ref_to_mock_output.get, names)), None)
    if not left or not (step.polls or (step.kind in _WAITS and step.started)):
        return False
    mock = left.pop(0)
    said = Update(StepStatus(mock.status), mock.output, waited=mock.queue_wait_time, took=mock.execution_time)
    updates.update(current_engine(), step.task_id, said)
    return True
