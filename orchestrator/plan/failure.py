"""How steps and runs end."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from orchestrator.values import Json

_TRAIL_SHOWN = 6


class RunStatus(StrEnum):
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED_OUT"
    TERMINATED = "TERMINATED"


class StepStatus(StrEnum):
    SCHEDULED = "SCHEDULED"
    IN_PROGRESS = "IN_PROGRESS"
    COMPLETED = "COMPLETED"
    COMPLETED_WITH_ERRORS = "COMPLETED_WITH_ERRORS"
    FAILED = "FAILED"
    FAILED_WITH_TERMINAL_ERROR = "FAILED_WITH_TERMINAL_ERROR"
    TIMED_OUT = "TIMED_OUT"
    CANCELED = "CANCELED"

    @property
    def is_open(self) -> bool:
        return self in (StepStatus.SCHEDULED, StepStatus.IN_PROGRESS)

    @property
    def is_successful(self) -> bool:
        return self in (StepStatus.COMPLETED, StepStatus.COMPLETED_WITH_ERRORS)


class Ending(Struct, frozen=True, omit_defaults=True):
    """An end of the run that a workflow asks for, from any depth."""

    status: RunStatus
    output: Json
    reason: str = ""
    outermost: bool = False  # also ends every run above this one


class Failure(Struct, frozen=True, omit_defaults=True):
    """What travels outwards from a step that did not succeed, until something handles it."""

    message: str
    kind: str = "error"  # or http, timeout, expression, script, limit, died, cancelled, or a dialect's own
    status: StepStatus = StepStatus.FAILED  # only FAILED and TIMED_OUT are retried
    output: Json = None
    detail: Json = None  # for the dialect's own handlers
    retry_after: float = 0
    trail: tuple[str, ...] = ()  # the names of the steps that it passed, outermost first
    origin: str = ""  # `Node.origin` of the node that raised it
    ends_run: RunStatus | None = None  # passes every retry, catch and tolerance inside its run
    ending: Ending | None = None

    @property
    def run_status(self) -> RunStatus:
        by_step = {StepStatus.TIMED_OUT: RunStatus.TIMED_OUT, StepStatus.CANCELED: RunStatus.TERMINATED}
        return self.ends_run or by_step.get(self.status, RunStatus.FAILED)

    @property
    def reason(self) -> str:
        trail = self.trail if len(self.trail) <= _TRAIL_SHOWN else (*self.trail[:2], "...", *self.trail[-3:])
        return f"{' > '.join(trail)}: {self.message}" if trail else self.message


class Fault(Exception):
    """Raised by an action or an expression to fail the step that it serves."""

    def __init__(self, failure: str | Failure, **fields: Any) -> None:
        self.failure = Failure(failure, **fields) if isinstance(failure, str) else failure
        super().__init__(self.failure.message)
