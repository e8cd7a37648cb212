"""What Python asks of the Lua scripts, and what they answer."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

from orchestrator.store.format.ids import NEVER, ROOT, LaneId, Millis, Position
from orchestrator.store.format.states import Alert, Lane, Limiter, Offer, Shared, StoredFork

T = TypeVar("T")


class _Onward(Shared):
    """The lane's next message."""

    target: LaneId | Position
    route: str
    label: str
    fetch: str = ""  # a field to return with its claim
    queue_deadline: Millis = NEVER  # holds until its step runs
    offer: Offer | None = None  # its step goes to pollers, so there will be no message


class Ready(_Onward, tag="ready"):
    keeps_events: bool = False


class Running(_Onward, tag="running"):
    """The caller keeps the lane, to run the step at `target`, unless the limiter throttles it."""

    limiter: Limiter | None = None
    timeout: int = 0  # milliseconds


class Waiting(_Onward, tag="waiting"):
    wake: Millis = NEVER
    signals: list[str] = []  # the fields where one would be; the first has the step's name
    awaits: Position = ROOT  # a fork
    until_closed: bool = False  # rather than just released
    awaits_orphan: bool = False  # the end of the task that the lane was taken from
    seen: int = 0  # the fork's `arrived` that the join has looked at


class RunEnding(Shared):
    workflow: str
    status: str
    undos_seen: int | None = None  # of a run that fails: how long its list of undos was


class Ended(Shared, tag="ended"):
    outcome: Literal["done", "deferred", "failed"]
    ending: RunEnding | None = None  # of the main lane
    is_fatal: bool = False  # breaks the fork whatever its policy
    had_optional_failure: bool = False


Move = Ready | Running | Waiting | Ended  # where a commit leaves its lane


class NewRun(Shared):
    run: str
    names: list[str]
    fingerprint: str
    result_key: str
    route: str
    label: str
    writes: int
    deadline: Millis = NEVER
    wake: Millis = NEVER
    expires: Millis = NEVER
    alerts: list[Alert] = []
    handles_failure: bool = False
    key: str = ""  # the one of its names that is a start key
    shares_ended_key: bool = False  # only a live run that has the key keeps it from starting


class Commit(Shared):
    """The request of commit.lua."""

    run: str
    lane: LaneId
    turn: int = -1
    claim: str = ""
    move: Move | None = None
    count: int = 0
    deaths: int = 0
    deadline: Millis = NEVER
    alerts: list[Alert] = []
    permits: list[Limiter] = []  # that its open runs need; it is throttled until it has them
    resumes: bool = False  # its run, if that is paused
    stops_short: bool = False  # it has entered no step that a pause would hold back
    skips: int = 0  # that it knows of
    # What it has done.
    steps: int = 0
    writes: int = 0
    staged: int = 0  # how many parts were stored ahead
    drops: list[str] = []
    variables: list[tuple[str, str, str]] = []
    undos: list[Position] = []  # to add to the run's list
    starts: list[NewRun] = []
    children: list[str] = []  # the workflows of the child runs that it has begun
    opens: StoredFork | None = None
    reopens: list[Position] = []
    cancels: list[Position] = []
    arrivals: list[tuple[Position, str, bool]] = []  # a fork, a step that its join names, and whether that failed
    # Of its steps that do work.
    ended_steps: list[tuple[str, str, int]] = []  # the task, status and milliseconds, which are -1 if it never started
    open_steps: list[tuple[str, Position]] = []
    progress: dict[Position, dict[str, int]] = {}  # by run, what to add to its Counts
    # If it lets go of its lane.
    take: str = ""  # a route, from which the claim will run another lane in place
    yields: bool = False  # and that is to be the one whose turn it is, rather than one near its last


class Claimed(Struct, tag="claimed"):
    """The caller has this lane."""

    lane: Lane
    steps: int = 0  # of the whole run
    fork: StoredFork | None = None  # that the lane awaits
    payloads: list[bytes] = []  # its cursor, what it asked to fetch and its fork's template, each of which may be empty
    skips: int = 0


class StillRunning(Struct, tag="running"):
    turn: int
    steps: int = 0


class Finished(Struct, tag="finished"):
    """The caller has no lane: it has let go, or its message was stale."""


class ClaimLost(Struct, tag="lost"):
    """The lane was taken from the caller, who must abandon its claim."""


class Crowded(Struct, tag="crowded"):
    """The worker is kept emptier for a suspect, so the claim must be made again."""


class Unstaged(Struct, tag="unstaged"):
    """Redis has lost a part that was stored ahead of the commit."""


Result = Claimed | StillRunning | Finished | ClaimLost | Crowded | Unstaged


class Send(Struct):
    """A message that is recorded as sent, and is now to be published."""

    run: str
    target: Position  # or a lane
    route: str
    label: str
    is_urgent: bool = False
    is_parked: bool = False  # so not to be published; it is told to a driver with no claim, which may take it on
    is_unsized: bool = False  # the store has yet to be told its route's window


class Findings(Struct):
    """What a sweep is to look into."""

    routes: list[str] = []  # on which lanes are ready
    claims: list[str] = []  # of its own worker, with those that it is kept emptier for
    has_offers: bool = False


class Reply(Struct, Generic[T]):
    now: Millis
    result: T | None = None
    sends: list[Send] = []
    has_more: bool = False  # the work was bounded, and some is left
    is_idle: bool = False  # no timer is due soon, and one that is set will raise the alarm
    has_ended: bool = False  # this call has ended the run
    is_paused: bool = False  # the commit was refused for that or for a skip, and the caller has its lane as it was
    payloads: list[bytes] = []  # unless the result is one lane, which has them
