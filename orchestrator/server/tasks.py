"""Polling for tasks, updating them, and reading them."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import polling, updates
from orchestrator.engine.client.polling import PolledTask
from orchestrator.engine.client.updates import Update, Updated
from orchestrator.errors import NotFound, Refused
from orchestrator.record import LogLine, StepStatus, TaskQueue
from orchestrator.server import answers, shaping
from orchestrator.server.long_polls import long_polls
from orchestrator.server.routing import AnyBody, Model, new_router
from orchestrator.values import Json

of_workers = new_router("/api/tasks")  # most of all requests, so these routes are tried first
router = new_router("/api/tasks")

_LONGEST_WORKER_ID = 1000

Status = Literal["IN_PROGRESS", "COMPLETED", "FAILED", "FAILED_WITH_TERMINAL_ERROR", "CANCELED"]
Worker = Annotated[str, Query(alias="workerid", max_length=_LONGEST_WORKER_ID)]

_POLL_MS = 100
_MOST_TASKS = 256
_LONGEST_POLL_MS = 5000


class Logged(Model):
    log: str = ""
    created_time: Annotated[float, Field(ge=0, lt=1e14)] = 0


class TaskResult(Model):
    task_id: Annotated[str, Field(min_length=1)]
    status: Status = "IN_PROGRESS"
    output_data: dict[str, Json] = Field(default_factory=dict)
    reason_for_incompletion: str = ""
    callback_after_seconds: Annotated[float, Field(allow_inf_nan=False)] = 0
    worker_id: Annotated[str, Field(max_length=_LONGEST_WORKER_ID)] = ""
    extend_lease: bool = False
    logs: list[Logged] = Field(default_factory=list)
    external_output_payload_storage_path: str = ""


def _shaped(task: PolledTask) -> dict[str, Json]:
    step = task.step
    shaped = conductor_shape.task(step)
    shaped |= {"inputData": step.input, "outputData": step.output, "workflowType": task.workflow}
    return shaped if task.correlation_id is None else shaped | {"correlationId": task.correlation_id}


@of_workers.get("/poll/batch/{name}")
async def poll_batch(
    request: Request,
    name: str,
    worker: Worker = "",
    domain: str = "",
    count: Annotated[int, Query(ge=0)] = 1,
    timeout: Annotated[int, Query(le=_LONGEST_POLL_MS)] = _POLL_MS,
) -> Response:
    queue, most = TaskQueue(name, domain), min(count, _MOST_TASKS)
    tasks = await long_polls.poll(queue, worker, most, timeout / 1000, request.is_disconnected) if count else []
    return answers.json(list(map(_shaped, tasks)))


@of_workers.get("/poll/{name}")
async def poll(request: Request, name: str, worker: Worker = "", domain: str = "") -> Response:
    tasks = await long_polls.poll(TaskQueue(name, domain), worker, 1, _POLL_MS / 1000, request.is_disconnected)
    return answers.json(_shaped(tasks[0])) if tasks else answers.empty(204)


def _record(result: TaskResult) -> Updated:
    engine = current_engine()
    if result.external_output_payload_storage_path:
        raise Refused("we do not run externalOutputPayloadStoragePath; send the output itself")
    if result.extend_lease:
        updates.extend_lease(engine, result.task_id)
        return Updated(False, None)
    log = [LogLine(int(line.created_time) or engine.connection.now(), line.log) for line in result.logs]
    said = Update(StepStatus(result.status), result.output_data, result.reason_for_incompletion, result.worker_id, log)
    return updates.update(engine, result.task_id, said, result.callback_after_seconds)


@of_workers.post("")
def update(result: TaskResult) -> Response:
    _record(result)
    return answers.text(result.task_id)


@of_workers.post("/update-v2")
def update_and_poll(result: TaskResult) -> Response:
    has_ended, queue, _ = _record(result)
    if has_ended and queue:
        is_noted = long_polls.takes_note(queue)
        for task in polling.poll(current_engine(), queue, result.worker_id, 1, is_noted=is_noted).tasks:
            return answers.json(_shaped(task))
    return answers.empty(204)


def _update_by_reference(run: str, reference: str, status: Status, worker: str, output: Json) -> str | None:
    said = Update(StepStatus(status), shaping.as_object(output, "result"), worker=worker)
    return updates.update_by_name(current_engine(), run, reference, said)


@router.post("/{run}/{reference}/{status}")
def update_by_reference(
    run: str, reference: str, status: Status, worker: Worker = "", output: AnyBody = None
) -> Response:
    return answers.text(_update_by_reference(run, reference, status, worker, output) or "")


@router.post("/{run}/{reference}/{status}/sync")
def update_and_read(run: str, reference: str, status: Status, worker: Worker = "", output: AnyBody = None) -> Response:
    if not _update_by_reference(run, reference, status, worker, output):
        raise NotFound(f"run {run} has no open task {reference!r}")
    return answers.json(shaping.read_run(run))


@router.post("/{task_id}/log")
async def add_log(request: Request, task_id: str) -> Response:
    text = (await request.body()).decode(errors="replace")
    await run_in_threadpool(updates.add_log, current_engine(), task_id, text)
    return answers.empty()


@router.get("/{task_id}/log")
def read_log(task_id: str) -> Response:
    lines = records.read_log(current_engine(), task_id)
    shaped = [{"log": line.text, "taskId": task_id, "createdTime": line.time} for line in lines]
    return answers.json(shaped) if shaped else answers.empty(204)


@router.get("/{task_id}")
def read(task_id: str) -> Response:
    run, step = records.read_attempt(current_engine(), task_id)
    shaped = shaping.task(conductor_shape.listed_task(step, 0, run))
    return answers.json({key: value for key, value in shaped.items() if key not in ("seq", "outline", "retried")})
