"""One lane in one process, between two commits: the steps that it opens and closes, and where it comes to rest."""

from collections.abc import Callable
from typing import NamedTuple

from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import FIRST_ATTEMPT, AmendsFrame, Cursor, Frame, Phase, StepFrame
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.routing import with_priority
from orchestrator.engine.scope import RunScope
from orchestrator.engine.stretches import Link, label_for
from orchestrator.errors import shortened
from orchestrator.plan import BRANCH_NAME, Call, Child, Fault, Node, RunStatus, Step, StepStatus, Task, Wait, Workflow
from orchestrator.settings import past_limit, settings
from orchestrator.store import fields, records
from orchestrator.store.records import Entry
from orchestrator.store.shapes import ForkState, Lane, LaneState, Move
from orchestrator.values import Json, serialize


def deadline_of(frame: Frame) -> int:
    if isinstance(frame, AmendsFrame) or (isinstance(frame, StepFrame) and frame.only_alerts):
        return 0
    return frame.deadline


class Job(NamedTuple):
    """The Call at which a lane has come to rest."""

    node: Call
    frame: StepFrame
    work: Task | Callable[[], Json]
    input: bytes  # as it is stored


class Walk(RunScope):
    def __init__(self, engine: Engine, ledger: Ledger, held: Lane, cursor: Cursor, steps: int) -> None:
        super().__init__(engine, ledger, held.id, cursor)
        self.held = held
        self.count = held.count
        self.deaths = held.deaths
        self.steps = steps  # of the whole run, as of the last answer from the store
        self.awaited: ForkState | None = None  # as the claim found it
        self.move: Move | None = None
        self.job: Job | None = None
        self.scene: bytes | None = None  # stored instead of the cursor when the lane fails, for a retry
        self.members: dict[str, list[Link]] = {}  # the first stretch of each branch that it has just opened

    @property
    def plan(self) -> Workflow:
        return self.plan_of(self.cursor.spot.plan)

    @property
    def top(self) -> StepFrame:
        frame = self.cursor.frames[-1]
        assert isinstance(frame, StepFrame)
        return frame

    def clock(self) -> int:
        return self.engine.connection.now()

    def label(self, node: Node | None = None) -> str:
        return label_for(self.plan_of(self.cursor.spot.run.plan).name, node)

    def go(self, node: Node, phase: Phase = Phase.ENTER) -> None:
        spot = self.cursor.spot
        spot.node, spot.phase = node.id, phase

    def rest(self, state: LaneState, node: Node | None = None, at: str = "", **details: Json) -> None:
        """End this walk. The lane's next message is the engine's own, unless `details` has a route."""
        details["route"] = self.prioritized(details.get("route") or self.engine.router.route())
        self.move = Move(state=state, at=at or self.lane, label=self.label(node), **details)

    def prioritized(self, route: str) -> str:
        return with_priority(route, self.cursor.spot.run.priority)

    def count_step(self) -> None:
        self.ledger.commit.steps += 1
        if self.steps + self.ledger.commit.steps > settings().max_steps:
            raise Fault(past_limit("the number of steps", "max_steps"), kind="limit", ends_run=RunStatus.FAILED)

    def deeper(self) -> int:
        """The depth of a fork's branches or of a child run."""
        if self.spot.depth >= settings().max_nesting:
            raise Fault(past_limit("the nesting of forks and sub-workflows", "max_nesting"), kind="limit")
        return self.spot.depth + 1

    def name_of(self, step: Step) -> str:
        return self.branch.name if step.name == BRANCH_NAME else step.name or ""

    def open(self, node: Step, shown_as: Step | None = None) -> StepFrame:
        """Put a step on top of the frames, and record it if it has a name."""
        spot, shown = self.cursor.spot, shown_as or node
        frame = StepFrame(node.id, spot.place_of(node.id), attempt=spot.attempt)
        spot.phase, spot.attempt = Phase.RESUME, FIRST_ATTEMPT
        self.cursor.frames.append(frame)
        if shown.name:
            name, now = self.name_of(shown), self.clock()
            frame.key = f"{self.lane}#{self.count}"
            self.count += 1
            is_queued = type(node) is Call
            frame.entry = self.ledger.entries[frame.key] = Entry(
                name + spot.suffix,
                shown.kind,
                frame.place,
                StepStatus.SCHEDULED if is_queued else StepStatus.IN_PROGRESS,
                scheduled=now,
                started=0 if is_queued else now,
                title=shown.title,
                run=spot.run.place,
                retries=frame.attempt.number,
                iteration=spot.iteration,
            )
            newest, key = self.field(fields.NAME, name), frame.key.encode()
            self.ledger.writes[newest] = key
            if spot.suffix:
                self.ledger.writes[newest + spot.suffix] = key
        self.count_step()
        return frame

    def read_input(self, node: Step, frame: StepFrame) -> Json:
        """Evaluate a step's input and rules, once: recovery runs the step with what is recorded here."""
        self.touched_secret = False
        given = node.input(self)
        frame.has_secret = self.touched_secret
        if frame.has_secret and isinstance(node, Wait | Child):  # as from a task definition, which is not known at load
            cause = "a secret is never stored, so only a worker, HTTP or script task can read one"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
        if frame.key:
            self.ledger.writes[fields.INPUT + frame.key] = serialize(given)
        if node.rules:
            frame.rules = node.rules(self, given)
        return given

    def close(self, status: StepStatus, output: bytes | None = None, reason: str = "") -> StepFrame:
        """Take the top step off the frames, and record how it ended."""
        frame, spot = self.top, self.cursor.spot
        if frame.loop:
            spot.suffix, spot.iteration = frame.loop.outer_suffix, frame.loop.outer_iteration
        if frame.guard:
            spot.lap = max(spot.lap, frame.guard.highest_lap)  # no later step may take the id of an abandoned one
        if entry := frame.entry:
            entry.status, entry.ended, entry.reason = status, self.clock(), reason and shortened(reason)
            self.ledger.entries[frame.key] = entry
            if entry.has_fork:  # the next step most likely reads it
                self.ledger.known[self.field(fields.NAME, entry.name)] = frame.key.encode()
            if output is not None:
                self.record_output(frame, output)
        self.cursor.frames.pop()
        return frame

    def complete(self, node: Step, output: Json, status: StepStatus = StepStatus.COMPLETED) -> None:
        encoded = serialize(output) if node.name else None
        if node.after:
            node.after(self, output)
        self.go_past(node, self.close(status, encoded))

    def go_past(self, node: Step, closed: StepFrame) -> None:
        spot = self.cursor.spot
        spot.node, spot.phase = node.id, Phase.LEAVE
        if closed.key and not (closed.loop and closed.loop.passes):
            spot.last = closed.key
        if spot.watched and closed.entry:
            self.arrive(self.name_of(node), has_failed=not closed.entry.status.is_successful)

    def arrive(self, name: str, *, has_failed: bool = False) -> None:
        self.ledger.commit.arrivals += [(fork, name, has_failed) for fork in self.spot.watched.get(name, ())]

    def save_header(self, place: str, header: records.Header) -> None:
        self.ledger.writes[fields.HEADER + place] = records.encode(header)

    def next_deadline(self) -> int:
        return min(filter(None, map(deadline_of, self.cursor.frames)), default=0)
