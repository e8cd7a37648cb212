"""All that a lane needs to go on, from any process. It is stored with every commit, so it is part of the format."""

from enum import StrEnum, auto

from msgspec import Struct

from orchestrator.plan import Failure, OnTimeout, Rules
from orchestrator.store.records import Entry
from orchestrator.store.shapes import Alert, Gate
from orchestrator.values import Json, deserializer


class Phase(StrEnum):
    ENTER = auto()  # the node is next
    RESUME = auto()  # the node is the open step on top of the frames
    LEAVE = auto()  # the node has ended


class RunRef(Struct, array_like=True, frozen=True, omit_defaults=True):
    place: str  # "" for the root run
    plan: str
    generation: int  # of the catalog
    born: int  # of the root run, which tells it from an expired run of the same id
    priority: int | None = None  # that it was started with
    has_headers: bool = False


class Attempt(Struct, omit_defaults=True, frozen=True):
    number: int = 0
    used: int = 0  # of the retry budget, which an operator's retry renews
    first: int = 0  # when the first attempt was scheduled
    wake: int = 0
    arguments: tuple[list[Json], dict[str, Json]] | None = None  # from `self.retry(args, kwargs)`
    prior: str = ""  # an interrupted attempt, whose task may have finished anyway
    awaits_prior: bool = False


FIRST_ATTEMPT = Attempt()


class Spot(Struct, omit_defaults=True):
    """A position in one run."""

    run: RunRef
    plan: str  # the run's own, or that of a generated branch
    prefix: str  # of the places here
    node: int = 0
    phase: Phase = Phase.ENTER
    lap: int = 0
    round: int = 0
    depth: int = 0
    suffix: str = ""
    iteration: int = 0
    data: Json = None
    last: str = ""  # the entry of the step that ended last
    attempt: Attempt = FIRST_ATTEMPT  # of the node that is entered next
    watched: dict[str, list[str]] = {}  # the forks that each step name releases
    flawed: bool = False

    def place_of(self, node: int) -> str:
        lap = f"-{self.lap}" if self.lap else ""
        return f"{self.prefix}{node}{lap}r{self.round}" if self.round else f"{self.prefix}{node}{lap}"


class LoopState(Struct, omit_defaults=True):
    outer_suffix: str
    outer_iteration: int
    total: int | None = None
    passes: int = 0


class TryState(Struct, omit_defaults=True):
    first: int
    lap: int
    highest_lap: int = 0
    retries: int = 0
    is_handling: bool = False


class StepFrame(Struct, omit_defaults=True, tag="step"):
    """A step that is open."""

    node: int
    place: str
    key: str = ""  # of its entry; a step with no name has none
    entry: Entry | None = None
    attempt: Attempt = FIRST_ATTEMPT
    rules: Rules | None = None
    begun: bool = False  # it has state of its own, so a retry goes on with it instead of entering it again
    wake: int = 0
    deadline: int = 0
    span: int = 0  # the time that `deadline` allowed
    queue_deadline: int = 0
    has_secret: bool = False
    awaits_signal: bool = False
    output: Json = None  # what it completes with, if it is waiting and no signal brings another
    opener: str = ""  # the entry of a fork's opener
    loop: LoopState | None = None
    guard: TryState | None = None
    polls: int = 0

    @property
    def only_alerts(self) -> bool:
        """Whether its deadlines are no more than times to log an error."""
        return self.rules is not None and self.rules.on_timeout is OnTimeout.ALERT


class RunFrame(Struct, omit_defaults=True, tag="run"):
    """A run that is open. A child run takes over the lane of the step that started it."""

    place: str
    caller: Spot | None = None
    deadline: int = 0
    span: int = 0
    alert: Alert | None = None
    limit: Gate | None = None


class AmendsFrame(Struct, tag="amends"):
    """A retry is running a permissive step again, and comes back to `caller` afterwards."""

    node: int
    caller: Spot


Frame = StepFrame | RunFrame | AmendsFrame


class LooseFork(Struct, array_like=True):
    """A fork that was joined while it had branches under way, or branches with permissive failures."""

    run: str
    place: str


class Debt(Struct):
    """A permissive failure, with the scene that a retry goes back to."""

    run: str
    failure: Failure
    epoch: int
    scene: "Cursor"


class Cursor(Struct, omit_defaults=True):
    spot: Spot
    frames: list[Frame] = []
    loose: list[LooseFork] = []
    debts: list[Debt] = []
    epoch: int = 0  # how many times an operator's retry has revived it
    is_wide: bool = False  # in a wide fork, steps follow each other without a message


decode_cursor = deserializer(Cursor)
