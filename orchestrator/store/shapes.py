"""What passes between Python and the Lua scripts. Times are epoch milliseconds on Redis's clock."""

from typing import Literal

from msgspec import Struct

from orchestrator.values import Json

LaneState = Literal["ready", "running", "waiting", "held", "done", "owing", "failed", "cancelled"]


class Shape(Struct, omit_defaults=True, kw_only=True):
    """Defaults are left out, so that Lua sees nil for them."""


class Event(Shape):
    """Why a lane was interrupted."""

    kind: Literal["deadline", "cutoff", "fork", "cancel", "retry"]
    place: str = ""  # the fork that failed, or the step or child run to cancel
    reason: Json = ""  # text, unless format 1 stored something else


class Gate(Shape):
    name: str
    concurrency: int = 0
    rate: int = 0
    period: int = 0
    on_runs: bool = False  # it limits whole runs, and gives permits


class Alert(Shape):
    """Something to log if a lane has not moved on by then."""

    at: int
    text: str
    during: Literal["queued", "running"] | None = None


class Lane(Shape):
    state: LaneState
    turn: int
    run: str = ""
    id: str = ""
    at: str = ""  # what its message names: the place of a step or a fork, or at first the lane itself
    route: str = ""
    label: str = ""
    count: int = 0  # how many entries it has recorded
    born: int = 0
    since: int = 0
    ended: int = 0
    interrupted: int = 0  # when the task began that it was taken from
    holder: str = ""
    deaths: int = 0
    alone: int = 0  # how many of the last deaths in a row it had no company in
    wake: float = 0  # format 1 could store these two as floats
    deadline: float = 0
    awaits: str = ""
    signal: str = ""
    fetch: str = ""
    gate: Gate | None = None
    permits: dict[str, bool] = {}
    events: list[Event] = []

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "owing", "failed", "cancelled")


class ForkState(Shape):
    place: str
    width: int
    limit: int = 0
    compete: bool = False
    fail_fast: bool = False
    awaited: dict[str, bool] | None = None  # the steps that release the join early
    arrived: int | None = None  # counts such steps instead, for a join that decides for itself
    slots: dict[str, int] | None = None  # of a wide fork: the live slots on each route that its branches use

    opened: int = 0
    next: int = 0  # the first branch that was never admitted
    active: int = 0
    done: int = 0
    failed: int = 0
    owing: int = 0  # of those, the ones whose only failures were permissive
    failures: list[int] = []
    flawed: bool = False
    released: bool = False
    closed: bool = False
    redo: str | None = None  # how far a retry has got with admitting its stopped branches again
    decider: int | None = None  # the branch that closed it early
    broken: bool = False  # and that branch failed


class Move(Shape):
    """Where a commit leaves its lane."""

    state: LaneState
    count: int = 0
    deaths: int = 0
    at: str = ""
    route: str = ""
    label: str = ""
    fetch: str = ""  # a field to return with the next claim
    deadline: int = 0
    queue_deadline: int = 0  # holds only until it runs
    alerts: list[Alert] = []
    permits: list[Gate] = []  # that its open runs need; it is held until it has them
    keeps_events: bool = False
    # running
    timeout: int = 0
    gate: Gate | None = None
    # waiting
    wake: int = 0
    awaits: str = ""
    drains: bool = False  # until the fork has closed, not just been released
    seen: int = 0  # the fork's `arrived` that the join has looked at
    signals: list[str] = []  # the fields where one would be; the first has the step's name
    # over
    fatal: bool = False  # breaks the fork whatever its policy
    flawed: bool = False


class Birth(Shape):
    run: str
    names: list[str]
    fingerprint: str
    result_key: str
    route: str
    label: str
    writes: int
    deadline: int = 0
    wake: int = 0
    expires: int = 0
    alerts: list[Alert] = []
    handles_failure: bool = False


class RunEnding(Shape):
    status: str
    retention: int


class Commit(Shape):
    """The request of commit.lua."""

    run: str
    lane: str = ""
    turn: int = -1
    holder: str = ""
    move: Move | None = None
    writes: int = 0
    steps: int = 0
    staged: int = 0  # how many parts were stored ahead
    drops: list[str] = []
    variables: list[tuple[str, str, str]] = []
    opens: ForkState | None = None
    reopens: list[str] = []
    cuts: list[str] = []
    arrivals: list[tuple[str, str, bool]] = []  # a fork, a step that its join names, and whether that failed
    births: list[Birth] = []
    ending: RunEnding | None = None
    take: bool = False  # the holder will run the next branch of a wide fork in place
    take_if_alone: str = ""  # or will if no other run is waiting on this route
    slots: tuple[str, int] | None = None


class Send(Shape):
    """A message that is recorded as sent, and is now to be published."""

    run: str
    at: str
    route: str
    label: str
    urgent: bool = False


class Reply(Shape):
    now: int
    sends: list[Send] = []
    turn: int = 0  # the caller goes on holding its lane, under this turn
    held: Lane | None = None  # or is given this one, with the payloads below
    fork: ForkState | None = None  # that `held` awaits
    dispossessed: bool = False
    is_crowded: bool = False  # the worker is kept emptier for a suspect, so the claim must be made again
    must_stage: bool = False  # Redis has lost a part that was stored ahead
    steps: int = 0
    reaping: bool = False
    more: bool = False
    is_done: bool = False
    alerts: list[tuple[str, str]] = []  # each with its run
    probes: list[str] = []
    payloads: list[bytes] = []
