"""Starting or signalling a run, and answering once it has ended or blocked."""

import asyncio
import time
from typing import Annotated, Literal

from fastapi import Query, Response
from starlette.concurrency import run_in_threadpool

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import updates
from orchestrator.errors import NotFound, StoreUnavailable
from orchestrator.record import StepStatus
from orchestrator.server import answers, errors, shaping, starts, waiting
from orchestrator.server.routing import AnyBody, new_router
from orchestrator.server.shaping import Shape
from orchestrator.server.tasks import Status
from orchestrator.values import Json

router = new_router("/api")

Strategy = Annotated[
    Literal["TARGET_WORKFLOW", "BLOCKING_WORKFLOW", "BLOCKING_TASK", "BLOCKING_TASK_INPUT"],
    Query(alias="returnStrategy"),
]

_USUAL_SECONDS, _MOST_SECONDS = 10, 3600
_CATCH_UP_SECONDS = 2
_OF_A_RUN = ("workflowId", "correlationId", "status", "input", "output", "tasks", "variables", "priority")
_OF_A_TASK = ("taskId", "referenceTaskName", "taskType", "taskDefName", "status", "retryCount", "retriedTaskId")
_OF_EITHER = ("reasonForIncompletion", "createTime", "updateTime")


@router.post("/workflow/execute/{name}/{version}")
async def execute(
    name: str,
    version: str,
    request: starts.StartRequest | None = None,
    request_id: Annotated[str | None, Query(alias="requestId")] = None,
    until: Annotated[str, Query(alias="waitUntilTaskRef")] = "",
    seconds: Annotated[float, Query(alias="waitForSeconds", ge=0, le=_MOST_SECONDS)] = 0,
    strategy: Strategy = "TARGET_WORKFLOW",
) -> Response:
    named = {"name": name, "version": None if version == "0" else version}
    run = await run_in_threadpool(starts.start, (request or starts.StartRequest()).model_copy(update=named))
    references = [one.strip() for one in until.split(",") if one.strip()]
    standing = await waiting.until_blocked(run, references, seconds or _USUAL_SECONDS)
    return await run_in_threadpool(_answer, run, standing, strategy, request_id, is_starter=True)


@router.post("/tasks/{run}/{status}/signal")
async def signal(run: str, status: Status, output: AnyBody = None) -> Response:
    await _signal(run, status, output)
    return answers.empty()


@router.post("/tasks/{run}/{status}/signal/sync")
async def signal_and_wait(
    run: str,
    status: Status,
    output: AnyBody = None,
    milliseconds: Annotated[int, Query(alias="timeoutMillis", ge=0, le=_MOST_SECONDS * 1000)] = 5000,
    strategy: Strategy = "TARGET_WORKFLOW",
) -> Response:
    if not await _signal(run, status, output):
        raise NotFound(f"no WAIT is open in run {run}")
    standing = await waiting.until_blocked(run, (), milliseconds / 1000)
    return await run_in_threadpool(_answer, run, standing, strategy, None)


async def _signal(run: str, status: Status, output: Json) -> bool:
    """Upstream opens a WAIT before it answers the call that led there, so one that is about to open is waited for."""
    engine, patience = current_engine(), time.monotonic() + _CATCH_UP_SECONDS
    while True:
        _, step, is_moving = await run_in_threadpool(records.standing, engine, run, with_timers=True)
        if step:
            said = updates.Update(StepStatus(status), output if output is not None else {})
            if (await run_in_threadpool(updates.update, engine, step.task_id, said)).is_applied:
                return True
            patience = time.monotonic() + _CATCH_UP_SECONDS  # something else ended it first, so this is for the next
        elif not is_moving or time.monotonic() > patience:
            return False
        await asyncio.sleep(0.02)


def _answer(
    run: str, standing: records.Standing | None, strategy: str, request_id: str | None, *, is_starter: bool = False
) -> Response:
    step = standing.step if standing else None
    if strategy.startswith("BLOCKING_TASK") and not step:
        return answers.empty()
    try:
        if step and strategy.startswith("BLOCKING_TASK"):
            shaped, status = _of_task(step.run_id, step.key), _status_of(run)
        elif step and strategy == "BLOCKING_WORKFLOW" and step.run_id != run:
            shaped, status = _picked(shaping.read_run(step.run_id), _OF_A_RUN), _status_of(run)
        else:
            shaped = _picked(shaping.read_run(run), _OF_A_RUN)
            if (status := shaped["status"]) == "COMPLETED" and is_starter:  # who gets what `run.get()` would give
                output = records.open_history(current_engine(), run).output(masked=False)
                shaped["output"] = shaping.as_object(output, "result")
    except StoreUnavailable as error:  # whoever repeated the call would do it all twice
        return errors.body(503, f"run {run} goes on, but {error}", workflowId=run, retryable=False)
    about = {"responseType": strategy, "targetWorkflowId": run, "targetWorkflowStatus": status, "requestId": request_id}
    return answers.json(shaping.without_nulls(about | shaped | {"signalTimeout": standing is None}))


def _status_of(run: str) -> str:
    return records.open_history(current_engine(), run).status.value


def _of_task(run: str, key: str) -> Shape:
    history = records.open_history(current_engine(), run)
    step, summary = history.step(key, whole=True), history.summary()
    task = shaping.task(conductor_shape.listed_task(step, 0, summary))
    return _picked(task, _OF_A_TASK) | {
        "workflowId": run,
        "workflowType": summary.name,
        "correlationId": summary.correlation_id,
        "input": task["inputData"],
        "output": task["outputData"],
        "createTime": step.started,
    }


def _picked(shaped: Shape, keys: tuple[str, ...]) -> Shape:
    return {key: shaped.get(key) for key in (*keys, *_OF_EITHER)}
