"""The types of what `get_run` and `list_runs` give, so that a type checker knows their keys."""

from typing import Any, Literal, NotRequired, TypedDict

RunStatusName = Literal["RUNNING", "PAUSED", "COMPLETED", "FAILED", "TIMED_OUT", "TERMINATED"]
TaskStatusName = Literal[
    "SCHEDULED",
    "IN_PROGRESS",
    "COMPLETED",
    "COMPLETED_WITH_ERRORS",
    "FAILED",
    "FAILED_WITH_TERMINAL_ERROR",
    "TIMED_OUT",
    "CANCELED",
    "SKIPPED",
]


class ListedRun(TypedDict):
    workflowId: str
    workflowName: str
    workflowVersion: int | str
    status: RunStatusName
    createTime: int
    startTime: int
    updateTime: int
    endTime: int
    reasonForIncompletion: NotRequired[str]
    correlationId: NotRequired[str]
    parentWorkflowId: NotRequired[str]
    parentWorkflowTaskId: NotRequired[str]
    priority: NotRequired[int]
    taskToDomain: NotRequired[dict[str, str]]


class Branches(TypedDict):
    place: str
    branches: int
    completed: int
    failed: int
    cancelled: int
    underWay: int
    pending: int
    maxParallelism: int
    folded: bool


class LateEnd(TypedDict):
    status: TaskStatusName
    endTime: int
    reason: NotRequired[str]
    outputData: NotRequired[Any]


class RunTask(TypedDict):
    taskId: str
    referenceTaskName: str
    taskType: str
    taskDefName: str
    status: TaskStatusName
    retryCount: int
    iteration: int
    loopOverTask: bool
    scheduledTime: int
    startTime: int
    updateTime: int
    endTime: int
    queueWaitTime: int
    pollCount: int
    callbackAfterSeconds: int
    workflowInstanceId: str
    workflowType: str
    lane: str
    seq: int
    outline: int
    retried: bool
    inputData: Any
    outputData: NotRequired[Any]
    reasonForIncompletion: NotRequired[str]
    traceback: NotRequired[str]
    workerId: NotRequired[str]
    domain: NotRequired[str]
    retriedTaskId: NotRequired[str]
    responseTimeoutSeconds: NotRequired[int]
    subWorkflowId: NotRequired[str]
    repair: NotRequired[Literal["skipped", "settled", "corrected"]]
    fork: NotRequired[Branches]
    lateOutcome: NotRequired[LateEnd]


class Run(ListedRun):
    tasks: list[RunTask]
    failedReferenceTaskNames: list[str]
    failedTaskNames: list[str]
    input: Any
    output: Any
    variables: dict[str, Any]
    workflowDefinition: Any
