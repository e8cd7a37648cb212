"""A cursor is all that a lane needs to go on, from any process: where it is, and a frame for each open thing."""

from enum import StrEnum, auto
from typing import ClassVar, TypeVar

from msgspec import Struct, field

from orchestrator.plan import Failure, OnTimeout, Rules
from orchestrator.store.format.ids import NEVER, NO_ENTRY, EntryKey, Millis, Position
from orchestrator.store.format.records import Entry, Undo
from orchestrator.store.format.states import Alert, Limiter
from orchestrator.values import Json

F = TypeVar("F", bound="StepFrame")


class Phase(StrEnum):
    ENTER = auto()  # the node is next
    RESUME = auto()  # the node is the open step on top of the frames
    LEAVE = auto()  # the node has ended


class RunRef(Struct, array_like=True, frozen=True, omit_defaults=True):
    position: Position
    plan: str
    generation: int  # of the catalog
    born: Millis  # of the root run, which tells it from an expired run of the same id
    priority: int | None = None  # that it was started with
    has_headers: bool = False
    version: int = 0  # when a child run started, which tells it from one that a failover has undone
    has_polling: bool = False  # in its header
    is_test: bool = False
    inherited_masks: tuple[str, ...] = ()  # the masked keys of the runs that led to it

    def masked_keys(self, own: frozenset[str]) -> frozenset[str]:
        return own.union(self.inherited_masks)


class Attempt(Struct, omit_defaults=True, frozen=True):
    number: int = 0
    used: int = 0  # of the retry budget, which an operator's retry renews
    first: Millis = NEVER  # when the first attempt was scheduled
    wake: Millis = NEVER
    arguments: tuple[list[Json], dict[str, Json]] | None = None  # from `self.retry(args, kwargs)`
    prior: EntryKey = NO_ENTRY  # an interrupted attempt, whose task may have finished anyway
    awaits_prior: bool = False
    correction: str = ""  # the repair that has its input
    corrections: int = 0


FIRST_ATTEMPT = Attempt()


class ProgramCounter(Struct, omit_defaults=True):
    """Where a lane is in one run, with what flows along from step to step."""

    run: RunRef
    plan: str  # the run's own, or that of a generated branch
    prefix: str  # of the positions here
    node: int = 0
    phase: Phase = Phase.ENTER
    loop_count: int = field(default=0, name="lap")
    block_retries: int = field(default=0, name="round")
    depth: int = 0
    suffix: str = ""
    iteration: int = 0
    data: Json = None
    last_entry: EntryKey = field(default=NO_ENTRY, name="last")
    attempt: Attempt = FIRST_ATTEMPT  # of the node that is entered next
    watched: dict[str, list[Position]] = {}  # the forks whose joins name each step
    had_optional_failure: bool = field(default=False, name="flawed")
    arguments: str = ""  # the key under which the plan's are kept; a fork's member has its item instead
    number: str = ""  # added to the names of steps by the members that it is in
    replacements: int = 0  # how many tasks in a row have been replaced on the way here

    def position_of(self, node: int) -> Position:
        loops, retries = self.loop_count and f"-{self.loop_count}", self.block_retries and f"r{self.block_retries}"
        corrections = self.attempt.corrections and node == self.node and f"c{self.attempt.corrections}"
        return Position(f"{self.prefix}{node}{loops or ''}{retries or ''}{corrections or ''}")


class StepFrame(Struct, omit_defaults=True, kw_only=True, tag="open"):
    """A step that has been opened. One that comes to have state of its own becomes one of the kinds below."""

    has_own_positions: ClassVar[bool] = False  # there are steps inside it, so a retry needs new ones

    node: int
    position: Position
    key: EntryKey = NO_ENTRY  # a step with no name has no entry
    entry: Entry | None = None
    attempt: Attempt = FIRST_ATTEMPT
    rules: Rules | None = None
    deadline: Millis = NEVER
    span: int = 0  # the milliseconds that `deadline` allowed
    task: str | None = None  # of a step that does work, and so is counted; empty until its input names one

    @property
    def only_alerts(self) -> bool:
        """Whether its deadlines are no more than times to log an error."""
        return self.rules is not None and self.rules.on_timeout is OnTimeout.ALERT


class CallFrame(StepFrame, tag="call"):
    entry: Entry
    queue_deadline: Millis = NEVER
    has_secret: bool = False
    polls: int = 0


class PauseFrame(StepFrame, tag="pause"):
    wake: Millis = NEVER
    output: Json = None  # what it completes with, if no signal brings another
    has_worked: bool = False  # so a retry of the run only goes on waiting


class LoopFrame(StepFrame, tag="loop"):
    has_own_positions = True
    outer_suffix: str = ""
    outer_iteration: int = 0
    total: int | None = None
    passes: int = 0


class Passing(Struct):
    """A failure that goes on outwards once something has been done about it."""

    failure: Failure
    retry_point: "Cursor"


class TryFrame(StepFrame, tag="try"):
    has_own_positions = True
    first: Millis = NEVER
    wake: Millis = NEVER
    loop_count: int = 0  # as the body began
    highest_loop_count: int = 0
    retries: int = 0
    is_handling: bool = False
    counted: dict[str, int] = {}  # of the steps in its body, which a retry of the body takes back
    passing: Passing | None = None


class UndoableFrame(StepFrame, tag="undoable"):
    has_own_positions = True
    undo: Undo | None = None  # None once that has run, and a forced retry has only the step's callbacks left


class ForkFrame(StepFrame, tag="fork"):
    has_own_positions = True
    opener: EntryKey = NO_ENTRY


class ChildFrame(StepFrame, tag="child"):
    """Its child run is the frame above it."""

    has_own_positions = True


class RunFrame(Struct, omit_defaults=True, tag="run"):
    """A run that is open. A child run takes over the lane of the step that started it."""

    position: Position = field(name="place")
    caller: ProgramCounter | None = None
    deadline: Millis = NEVER
    span: int = 0
    alert: Alert | None = None
    limiter: Limiter | None = None


class DetourFrame(Struct, omit_defaults=True):
    """The lane has gone elsewhere in its run, and comes back to `caller` afterwards."""

    caller: ProgramCounter


class RerunFrame(DetourFrame, tag="amends"):
    """A retry is running the step of a deferred failure again."""

    node: int


class ReplacementFrame(DetourFrame, tag="replacement"):
    """What a task was replaced with is running, in a plan of its own."""


class UndoFrame(DetourFrame, tag="undo"):
    """The run has failed, and is undoing its steps."""

    passing: Passing
    awaited: list[Position] | None = None  # the undoable steps whose tasks were running at the last look
    looks: int = 0


_Steps = StepFrame | CallFrame | PauseFrame | LoopFrame | TryFrame | UndoableFrame | ForkFrame | ChildFrame
Frame = _Steps | RunFrame | RerunFrame | ReplacementFrame | UndoFrame


def deadline_of(frame: Frame) -> Millis:
    """When a frame times out. A deadline that only alerts does not count."""
    if isinstance(frame, DetourFrame) or (isinstance(frame, StepFrame) and frame.only_alerts):
        return NEVER
    return frame.deadline


class UnfinishedFork(Struct, array_like=True):
    """A fork that was joined while it had branches under way, or branches with deferred failures."""

    run: Position
    position: Position


class DeferredFailure(Struct):
    """The failure of a permissive step, which lets its lane go on and fails its run at the end."""

    run: Position
    failure: Failure
    manual_retries: int = field(name="epoch")
    retry_point: "Cursor" = field(name="scene")


class Cursor(Struct, omit_defaults=True):
    pc: ProgramCounter = field(name="spot")
    frames: list[Frame] = []
    unfinished_forks: list[UnfinishedFork] = field(default_factory=list, name="loose")
    deferred_failures: list[DeferredFailure] = field(default_factory=list, name="debts")
    manual_retries: int = field(default=0, name="epoch")
    is_wide: bool = False  # in a wide fork, steps follow each other without a message

    @property
    def top(self) -> Frame | None:
        return self.frames[-1] if self.frames else None

    @property
    def runs_undos(self) -> bool:
        return isinstance(self.top, ForkFrame) and any(isinstance(frame, UndoFrame) for frame in self.frames)

    def retry_point(self) -> "Cursor":
        """Itself, or while a failure is being dealt with, the cursor as that failure found it. But undos that fail
        come first."""
        if self.runs_undos:
            return self
        passing = (frame.passing for frame in self.frames if isinstance(frame, TryFrame | UndoFrame))
        return next((one.retry_point for one in passing if one), self)

    def deadline(self) -> Millis:
        return min(filter(None, map(deadline_of, self.frames)), default=NEVER)

    def limiters(self) -> list[Limiter]:
        """Those whose permits the open runs need."""
        return [frame.limiter for frame in self.frames if type(frame) is RunFrame and frame.limiter]

    def turn_into(self, frame: StepFrame, kind: type[F]) -> F:
        """Replace the top frame with one of another kind for the same step."""
        turned = self.frames[-1] = kind(**{name: getattr(frame, name) for name in StepFrame.__struct_fields__})
        return turned
