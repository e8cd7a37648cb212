"""How steps and runs end."""

from typing import Any

from msgspec import Struct

from orchestrator.record import RunStatus, StepStatus
from orchestrator.values import Json

_TRAIL_SHOWN = 6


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
    entry: str = ""  # the key of the attempt in which it began
    exception: Json = None  # that a task raised, as Celery stores one
    traceback: str = ""  # until that attempt has recorded it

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
