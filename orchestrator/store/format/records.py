"""What a run stores of itself and its steps."""

from msgspec import Struct

from orchestrator.plan import Polling, Replacement, RunStatus, StepStatus
from orchestrator.record import LogLine, Remedy, Setback
from orchestrator.store.format.ids import NEVER, NO_ENTRY, ROOT, EntryKey, LaneId, Millis, Position
from orchestrator.values import Json


class Header(Struct, omit_defaults=True):
    """A root run or a child run."""

    name: str
    version: str
    plan: str
    started: Millis
    lane: LaneId
    first_entry: int = 0
    end_entry: int | None = None
    status: RunStatus = RunStatus.RUNNING
    ended: Millis = NEVER
    reason: str = ""
    correlation_id: str | None = None
    parent: Position | None = None
    masked_keys: list[str] | None = None  # the plan's, which the record must hide even if the plan is lost
    failure_kind: str = ""  # the `Failure.kind` of what ended it
    exception: Json = None  # and its `Failure.exception`
    setbacks: tuple[Setback, ...] = ()
    polling: Polling | None = None


class View(Struct, array_like=True):
    """Where to find the function that assembles an output."""

    plan: str
    node: int


class Polled(Struct, array_like=True, omit_defaults=True, frozen=True):
    """Of an attempt that was offered to pollers."""

    domain: str
    response_timeout: float
    retried: str  # the task id of the attempt before
    has_secret: bool
    polls: int = 0
    updated: Millis = NEVER
    callback: int = 0  # milliseconds


class Entry(Struct, array_like=True, omit_defaults=True):
    """One attempt of a step. It is stored as an array, so new fields go last."""

    name: str
    kind: str
    position: Position
    status: StepStatus
    scheduled: Millis
    started: Millis = NEVER
    ended: Millis = NEVER
    worker: str = ""
    title: str = ""
    run: Position = ROOT
    retries: int = 0
    iteration: int = 0
    reason: str = ""
    has_fork: bool = False
    has_child: bool = False
    view: View | None = None
    setbacks: tuple[Setback, ...] = ()
    repair: Remedy | None = None
    polled: Polled | None = None


class Repair(Struct, omit_defaults=True):
    """What an operator has decided for a step that did not succeed."""

    remedy: Remedy | None = None  # None runs it as it was, whatever an earlier retry had decided
    value: Json = None  # its output, or its input
    starts_anew: bool = False  # its child run, which would otherwise go on


class Update(Struct, omit_defaults=True):
    """What is said of an open step from outside."""

    status: StepStatus
    output: Json = None
    reason: str = ""
    worker: str = ""
    log: list[LogLine] = []
    # Of a mock: the milliseconds that it is to have waited in its queue, and then taken.
    waited: int = 0
    took: int = 0


class Undo(Struct, omit_defaults=True):
    """What undoes a step that has begun, if that succeeds."""

    plan: str
    node: int
    number: str
    arguments: Json
    entry: EntryKey = NO_ENTRY  # its newest attempt, whose outcome is the step's
    has_more: bool = False  # unless this says that more of the step comes after that
    first: tuple[str, str] | None = None  # the name and the place of its first work


class Late(Struct, omit_defaults=True):
    """How a task ended after its step had been cancelled or had timed out."""

    status: StepStatus
    ended: Millis
    output: Json = None
    reason: str = ""
    replacement: Replacement | None = None  # that the task asked for, which a retry goes on with
