"""What can be read of a run. Times are epoch milliseconds, and 0 until they are known.

A value that was not read, or is not there, is UNSET, since None is a value that a step may return.
"""

from enum import StrEnum
from typing import NamedTuple

from msgspec import UNSET, Struct

from orchestrator.values import Json


class RunStatus(StrEnum):
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED_OUT"
    TERMINATED = "TERMINATED"

    @property
    def is_live(self) -> bool:
        return self in (RunStatus.RUNNING, RunStatus.PAUSED)


class StepStatus(StrEnum):
    SCHEDULED = "SCHEDULED"
    IN_PROGRESS = "IN_PROGRESS"
    COMPLETED = "COMPLETED"
    COMPLETED_WITH_ERRORS = "COMPLETED_WITH_ERRORS"
    FAILED = "FAILED"
    FAILED_WITH_TERMINAL_ERROR = "FAILED_WITH_TERMINAL_ERROR"
    TIMED_OUT = "TIMED_OUT"
    CANCELED = "CANCELED"
    SKIPPED = "SKIPPED"

    @property
    def is_open(self) -> bool:
        return self in _OPEN

    @property
    def is_successful(self) -> bool:
        return self in _SUCCESSFUL


_OPEN = (StepStatus.SCHEDULED, StepStatus.IN_PROGRESS)
_SUCCESSFUL = (StepStatus.COMPLETED, StepStatus.COMPLETED_WITH_ERRORS, StepStatus.SKIPPED)


class Setback(Struct, array_like=True, frozen=True):
    """An end of a run, or of a step that has others inside it, from which an operator's retry went on."""

    status: str
    ended: int
    resumed: int
    reason: str = ""


class Remedy(StrEnum):
    """What an operator's retry has done with a step, other than run it again as it was."""

    SKIPPED = "skipped"
    SETTLED = "settled"  # given its output by hand
    CORRECTED = "corrected"  # given another input


class TaskQueue(NamedTuple):
    """Where the steps of one task wait for pollers."""

    task: str
    domain: str = ""

    def __str__(self) -> str:
        return f"{self.domain}:{self.task}" if self.domain else self.task


class PollData(NamedTuple):
    """The last poll of a queue."""

    queue: TaskQueue
    worker: str
    time: int


class LogLine(NamedTuple):
    time: int
    text: str


class Polls(NamedTuple):
    """Of an attempt that was offered to pollers."""

    total: int
    domain: str
    response_timeout: float  # seconds
    callback: float  # the seconds that it was handed back for, until it is polled again
    updated: int
    retried_id: str  # the task id of the attempt before


class RunSummary(Struct, kw_only=True):
    """A root run or a child run, without its steps and values."""

    id: str
    root_id: str
    name: str
    version: str
    status: RunStatus
    started: int
    updated: int
    ended: int
    reason: str
    failure_kind: str  # the `Failure.kind` of what ended it
    correlation_id: Json
    parent_id: str | None
    parent_step_id: str | None
    # Of its polled tasks.
    domains: dict[str, str] = {}
    priority: int = 0

    @property
    def is_live(self) -> bool:
        return self.status.is_live


class ForkCounts(Struct, kw_only=True):
    """How far the branches of a fork have got."""

    position: str
    branches: int
    admitted: int  # those that `max_parallelism` has let start
    completed: int
    tolerated: int  # of those, the ones in which an optional step failed
    retried: int  # and the ones that had failed before an operator's retry
    failed: int
    cancelled: int
    under_way: int
    pending: int
    max_parallelism: int
    is_race: bool
    is_folded: bool  # it is too wide for its branches to be listed


class LateOutcome(Struct):
    """How a task ended after its step had been cancelled or had timed out."""

    status: StepStatus
    ended: int
    output: Json
    reason: str


class StepRecord(Struct, kw_only=True, gc=False):  # a wide fork has many, and they make no cycles
    """One attempt of a step."""

    id: str  # the same for every attempt
    task_id: str  # its `id`, unless it was offered to pollers
    key: str  # of this attempt alone
    run_id: str
    name: str
    kind: str
    title: str
    status: StepStatus
    retries: int
    iteration: int
    scheduled: int
    started: int
    ended: int
    reason: str
    worker: str
    position: str
    lane: str
    parent_fork: str  # the position of the fork that its lane is a branch of, or ""
    child_id: str | None
    has_assembled_output: bool  # it is put together when it is read, as a join's is
    is_unrecorded: bool = False  # a lane's first step, which only the plan knows of until it ends
    repair: Remedy | None = None
    traceback: str = ""  # it is read with the values
    is_retried: bool = False  # a later attempt follows
    outline: int = 0  # its number when steps are listed branch by branch, each join after its branches
    fork: ForkCounts | None = None  # of a join
    late: LateOutcome | None = None
    polls: Polls | None = None
    setbacks: tuple[Setback, ...] = ()
    item: Json = UNSET  # of the pass of the loop that it is in
    input: Json = UNSET
    output: Json = UNSET

    @property
    def is_first(self) -> bool:
        """Whether its lane began with it."""
        return self.key == f"{self.lane}#0"


class StepFailure(NamedTuple):
    """A step that a retry would run again."""

    step: str  # a name that `retry` takes for it; empty if its branch or run failed between steps
    input: Json
    error: str
    traceback: str  # empty unless a task raised
    attempt: StepRecord


class RunRecord(Struct):
    """A run with its steps."""

    summary: RunSummary
    steps: list[StepRecord]
    input: Json = UNSET
    output: Json = UNSET
    variables: Json = UNSET
    definition: Json = UNSET
    masked_keys: frozenset[str] = frozenset()  # of a record that is not masked: what its receiver must hide


class LargeValue(Struct):
    """Stands in a preview for a value that was too large to read."""

    size: int


class Outcome(StrEnum):
    """What came of a branch in which something failed."""

    FAILED = "failed"
    TOLERATED = "tolerated"
    RETRIED = "retried"  # and so it completed


class FailureGroup(NamedTuple):
    """The branches of a fork that failed with one message, but for ids and the like."""

    message: str
    branches: list[int]
    steps: list[str]  # the failed step of each of those branches
    outcome: Outcome


class ForkRecord(NamedTuple):
    """A fork without its branches."""

    name: str
    counts: ForkCounts
    failures: list[FailureGroup]


class Cause(StrEnum):
    """Why a step has not ended, in words that have room for the worker, queue, limit, time or signal."""

    RUNNING = "running on {}"
    QUEUED = "queued on {!r}"
    NO_WORKER = "queued on {!r}, which no live worker consumes"
    OFFERED = "waiting for a poller of {}"
    NO_POLLER = "waiting for a poller, or a Celery worker, that has {}"
    MOCK = "waiting for an update, since a test run does no work"
    THROTTLED = "held back by the limits of {!r}"
    TIMER = "waiting until {}"
    RETRY = "failed, and will be tried again at {}"
    CALLBACK = "handed back by its poller until {}"
    ORPHAN = "waiting for its cancelled attempt to end"
    SIGNAL = "waiting for a signal to {!r}"
    PAUSED = "held until the run is resumed"
    UNREAD = "also under way, but too many to look at"


class Waiting(NamedTuple):
    """Some steps that wait for the same thing."""

    cause: Cause
    subject: str
    steps: str
    total: int
    until: tuple[int, ...] = ()  # the time in the subject, or the first and the last
    first: tuple[str, str] | None = None  # the run and key of the first step, if a signal would complete it

    @property
    def who(self) -> str:
        return f"{self.total:,} x {self.steps}" if self.total > 1 else self.steps

    def __str__(self) -> str:
        return f"{self.who}: {self.cause.format(self.subject)}"


class WorkflowSummary(NamedTuple):
    """A registered workflow, as one of its versions describes it."""

    name: str
    version: str
    versions: list[str]  # lowest first
    description: str
    inputs: list[str]  # the keys that it declares, or else those that it reads


class Progress(NamedTuple):
    """A run's steps that do work. The total is the sum of the others, and grows as steps are reached."""

    total: int
    completed: int  # or skipped, or tolerated
    failed: int
    running: int  # on a worker's slot now, or with a poller
    waiting: int  # for anything: a worker, a limit, a time, a signal or a resume
    cancelled: int


class Ends(NamedTuple):
    """How the runs of one workflow, or the attempts of one task, have ended."""

    statuses: dict[str, int]
    durations: dict[float, int]  # by each bound in seconds, how many took longer than the one before and up to it
    seconds: float  # that they took together


class QueueLoad(NamedTuple):
    waiting: int
    running: int
    longest_wait: float  # seconds
    slots: int  # of the live workers that consume it


class PolledLoad(NamedTuple):
    waiting: int
    running: int
    longest_wait: float  # seconds, of the first in line
    last_poll: float | None  # how many seconds ago


class UnderWay(NamedTuple):
    runs: int
    oldest: float  # seconds


class Measurements(NamedTuple):
    """Of the whole fleet."""

    runs: dict[str, Ends]  # by workflow
    steps: dict[str, Ends]  # by task
    queues: dict[str, QueueLoad]
    under_way: dict[tuple[str, RunStatus], UnderWay]  # by workflow and status
    workers: int
    polled: dict[TaskQueue, PolledLoad]
