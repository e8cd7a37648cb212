"""Lanes and forks, which Lua alone writes. Their legal moves are in lua/lib/lanes.lua and forks.lua."""

from typing import Literal, Self

from msgspec import Struct

from orchestrator.store.format.ids import MAIN_LANE, NEVER, ROOT, ClaimId, LaneId, Millis, Position

LaneState = Literal[
    "ready", "running", "offered", "polled", "waiting", "throttled", "paused", "done", "deferred", "failed", "cancelled"
]
ForkState = Literal["open", "released", "closed", "broken"]

_RATE_MARGIN_MS = 50  # calls reach a provider a little unevenly, and its window is the one that counts


class Shared(Struct, omit_defaults=True, kw_only=True, forbid_unknown_fields=True):
    """Something that Lua reads too. It sees nil for a default, and may write no field that is not declared here."""


class Event(Shared):
    """What happened to a lane while nobody had it."""

    kind: Literal["deadline", "attempt_deadline", "fork", "cancel", "retry", "update"]
    position: str = ROOT  # the fork that failed, the lane or run to cancel, or the entry to update
    reason: str = ""


class Limiter(Shared):
    name: str
    concurrency: int = 0
    rate: int = 0
    period: int = 0  # milliseconds
    on_runs: bool = False  # it limits whole runs, and gives permits

    @classmethod
    def of_steps(cls, name: str, concurrency: int, rate: int, seconds: float) -> Self:
        return cls(name=name, concurrency=concurrency, rate=rate, period=int(seconds * 1000) + _RATE_MARGIN_MS)


class Alert(Shared):
    """Something to log if a lane has not moved on by then."""

    at: Millis
    text: str
    during: Literal["queued", "running"] | None = None


class Offer(Shared):
    """One attempt of a step, as it is offered to pollers. Spans are in milliseconds."""

    silence: int  # that its poller is allowed
    queue: str | None = None  # a step of a test run has none
    retries: int = 0
    priority: int = 0
    limiter: Limiter | None = None
    timeout: int = 0  # from its first poll
    alert: str = ""  # to log then, if its timeout does no more
    deadline: Millis = NEVER  # the lane's, but for its time in the queue
    # What has become of it.
    since: Millis = NEVER  # in the queue, where it keeps its place through a pause or a limit
    polls: int = 0
    worker: str = ""
    started: Millis = NEVER
    updated: Millis = NEVER
    due: Millis = NEVER  # while a poller has it: when that has been silent for too long
    callback: int = 0  # after which it is offered again, since it was handed back


class Lane(Shared):
    state: LaneState
    turn: int
    run: str = ""  # these two are not stored, and come only from a script
    id: LaneId = MAIN_LANE
    count: int = 0  # how many entries it has recorded
    born: Millis = NEVER
    since: Millis = NEVER  # in this state
    ended: Millis = NEVER
    events: list[Event] = []
    open_steps: list[tuple[str, Position]] = []  # the task and run of each, to count if the lane is cancelled
    # Its next message, or the one that it is running under.
    target: str = ""  # the position of a step or a fork, or at first the lane itself
    route: str = ""
    label: str = ""
    fetch: str = ""  # a field that comes with the claim
    resends: int = 0
    is_parked: bool = False  # it is ready, but in its route's backlog and without a message
    is_held_up: bool = False  # it counts in its wide fork's `held_up`
    claim: str = ""
    staged: int = 0
    has_queue_deadline: bool = False  # so its step cannot begin without one more commit
    interrupted: Millis = NEVER  # when the task began that it was taken from
    # Of a step for pollers.
    offer: Offer | None = None
    queue: str = ""  # that it is in, or was polled from
    # What it waits for.
    wake: Millis = NEVER
    awaits: Position = ROOT
    until_closed: bool = False
    awaits_orphan: bool = False
    signal: str = ""
    limiter: Limiter | None = None
    granted: str = ""  # the limiter that has room for it
    permits: dict[str, bool] = {}
    # Its timers.
    deadline: Millis = NEVER
    attempt_deadline: Millis = NEVER
    expires: Millis = NEVER
    alerts: list[Alert] = []
    alerted: Millis = NEVER
    has_timer: bool = False
    # How often its process has died; see lua/lib/deaths.lua.
    deaths: int = 0
    alone: int = 0
    room: int = 0

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "deferred", "failed", "cancelled")

    @property
    def worker_name(self) -> str:
        return ClaimId.parse(self.claim).worker_name

    @property
    def awaited_signal(self) -> str:
        """The name of the step that a signal would complete."""
        return self.signal.split(":", 2)[-1]


class StoredFork(Shared):
    position: Position
    width: int
    state: ForkState
    in_run: Position = ROOT
    # Its policy, which lua/lib/branches.lua applies.
    limit: int = 0
    compete: bool = False
    fail_fast: bool = False  # otherwise it closes with its failures, and joins.py decides what they mean
    max_failures: int | None = None  # before it fails fast
    awaited: dict[str, bool] | None = None  # the steps that have yet to end before the join is released early
    arrived: int | None = None  # counts such steps instead, for a join that decides for itself
    is_wide: bool = False  # it admits branches only as fast as they are taken
    # Its progress.
    opened: Millis = NEVER
    next: int = 0  # the first branch that was never admitted
    unreached: int = 0  # how many are counted as cancelled, since it was stopped before it had admitted them
    active: int = 0
    held_up: int = 0  # of a wide fork's active branches, those that are parked, throttled or paused
    done: int = 0
    failed: int = 0  # outright or deferred
    deferred: int = 0  # of those, the ones whose only failures were deferred
    failures: list[int] = []  # the first few
    had_optional_failure: bool = False
    tolerated: int = 0  # of those that are done, the ones that had such a failure
    retried: int = 0  # and the ones that had failed before a retry; Lua sees nil until there has been one
    awaited_step_failed: bool = False
    deciding_branch: int | None = None  # that won the race, or broke the fork
    retried_up_to: str | None = None  # how far a retry has got with admitting its stopped branches again

    @property
    def is_over(self) -> bool:
        return self.state in ("closed", "broken")

    @property
    def is_won(self) -> bool:
        """Whether it has succeeded without all of its branches, so that a retry leaves the others cancelled."""
        return self.compete and self.is_over and self.done > 0

    @property
    def admitted(self) -> int:
        """How many of its branches its limit has let start."""
        return self.next if self.limit else self.width


class Counts(Shared):
    """Of one run's steps that do work. Those that have not ended are the rest of the total."""

    total: int = 0
    completed: int = 0
    failed: int = 0
    cancelled: int = 0
    updated: Millis = NEVER  # of a child run
