"""Records in the shape of Conductor's API, which is what `get_run`, `list_runs` and `--json` give."""

from math import ceil

from msgspec import UNSET

from orchestrator.record import LateOutcome, RunRecord, RunSummary, StepFailure, StepRecord, StepStatus
from orchestrator.values import Json

_FAILED = (StepStatus.FAILED, StepStatus.FAILED_WITH_TERMINAL_ERROR)


def summary(run: RunSummary) -> dict[str, Json]:
    """A run as a list shows it."""
    shaped = {
        "workflowId": run.id,
        "workflowName": run.name,
        "workflowVersion": int(run.version) if run.version.isdecimal() else run.version,
        "status": run.status.value,
        "createTime": run.started,
        "startTime": run.started,
        "updateTime": run.updated,
        "endTime": run.ended,
        "reasonForIncompletion": run.reason or None,
        "correlationId": run.correlation_id,
        "parentWorkflowId": run.parent_id,
        "parentWorkflowTaskId": run.parent_step_id,
        "taskToDomain": run.domains or None,
        "priority": run.priority or None,
    }
    return {key: value for key, value in shaped.items() if value is not None}


def failed_names(steps: list[StepRecord]) -> tuple[list[str], list[str]]:
    """The reference names of those that failed, and the names of their tasks."""
    failed = [step for step in steps if step.status in _FAILED]
    return list(dict.fromkeys(step.name for step in failed)), list(dict.fromkeys(step.title for step in failed))


def run(record: RunRecord, *, with_tasks: bool = True) -> dict[str, Json]:
    """A whole run, which must have been read with its values."""
    references, names = failed_names(record.steps)
    shaped = summary(record.summary) | {
        "tasks": [
            listed_task(step, seq, record.summary) for seq, step in enumerate(record.steps if with_tasks else (), 1)
        ],
        "failedReferenceTaskNames": references,
        "failedTaskNames": names,
        "input": record.input,
        "output": record.output,
        "variables": record.variables,
        "workflowDefinition": record.definition,
    }
    return shaped | {"maskedFields": sorted(record.masked_keys)} if record.masked_keys else shaped


def task(step: StepRecord) -> dict[str, Json]:
    """A step by itself, without its input and output."""
    shaped = {
        "taskId": step.task_id,
        "referenceTaskName": step.name,
        "taskType": step.kind,
        "taskDefName": step.title,
        "status": step.status.value,
        "retryCount": step.retries,
        "iteration": step.iteration,
        "loopOverTask": step.iteration > 0,
        "scheduledTime": step.scheduled,
        "startTime": step.started,
        "updateTime": step.ended or step.started or step.scheduled,
        "endTime": step.ended,
        "queueWaitTime": max(0, step.started - step.scheduled),
        "pollCount": int(step.started > 0),
        "callbackAfterSeconds": 0,
        "workflowInstanceId": step.run_id,
        "lane": step.lane,
    }
    if step.reason:
        shaped["reasonForIncompletion"] = step.reason
    if step.traceback:
        shaped["traceback"] = step.traceback
    if step.worker:
        shaped["workerId"] = step.worker
    if polls := step.polls:
        shaped["pollCount"], shaped["updateTime"] = polls.total, step.ended or polls.updated or step.scheduled
        shaped["responseTimeoutSeconds"] = ceil(polls.response_timeout)
        shaped["callbackAfterSeconds"] = ceil(polls.callback)
        if polls.domain:
            shaped["domain"] = polls.domain
        if polls.retried_id:
            shaped["retriedTaskId"] = polls.retried_id
    if step.repair:
        shaped["repair"] = step.repair.value
    if step.child_id:
        shaped["subWorkflowId"] = step.child_id
    return shaped


def listed_task(step: StepRecord, seq: int, run: RunSummary) -> dict[str, Json]:
    """A step as its run lists it, at the number `seq`."""
    shaped = task(step)
    shaped["seq"], shaped["outline"], shaped["workflowType"] = seq, step.outline, run.name
    if fork := step.fork:
        shaped["fork"] = {
            "place": fork.position,
            "branches": fork.branches,
            "completed": fork.completed,
            "failed": fork.failed,
            "cancelled": fork.cancelled,
            "underWay": fork.under_way,
            "pending": fork.pending,
            "maxParallelism": fork.max_parallelism,
            "folded": fork.is_folded,
        }
    shaped["retried"], shaped["inputData"] = step.is_retried, step.input
    if step.output is not UNSET:
        shaped["outputData"] = step.output
    if step.late:
        shaped["lateOutcome"] = late_outcome(step.late)
    return shaped


def failure(failed: StepFailure) -> dict[str, Json]:
    """A step that a retry would run again."""
    ours = {"step": failed.step, "inputData": failed.input, "reasonForIncompletion": failed.error}
    return task(failed.attempt) | ours


def late_outcome(late: LateOutcome) -> dict[str, Json]:
    """What a task did after its step had ended."""
    outcome = {"reason": late.reason} if late.reason else {"outputData": late.output}
    return {"status": late.status.value, "endTime": late.ended, **outcome}
