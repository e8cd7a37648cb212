"""A claimed lane in one process: the steps that it opens and closes, and what it may do next."""

from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.engine.interpreter import counting
from orchestrator.engine.interpreter.chains import Link, label_for
from orchestrator.engine.records import record_so_far
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.plans import RunPlans
from orchestrator.engine.runtime.routing import with_priority
from orchestrator.engine.state import branches
from orchestrator.engine.state.scope import RunScope
from orchestrator.engine.state.work import task_of
from orchestrator.errors import shortened
from orchestrator.plan import (
    BRANCH_NAME,
    Call,
    Fault,
    Fork,
    Loop,
    Node,
    PlanChanged,
    RunStatus,
    Step,
    StepStatus,
    Task,
    Workflow,
)
from orchestrator.plan.traversal import ended_by, is_aside
from orchestrator.record import Remedy
from orchestrator.settings import past_limit, settings
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import (
    FIRST_ATTEMPT,
    CallFrame,
    LoopFrame,
    Phase,
    ReplacementFrame,
    StepFrame,
    TryFrame,
    UndoableFrame,
)
from orchestrator.store.format.ids import NEVER, Millis
from orchestrator.store.format.records import Entry
from orchestrator.store.reader import RunReader
from orchestrator.store.requests import Claimed, Ended, Ready, Waiting
from orchestrator.values import Json, NotJson, serialize

M = TypeVar("M", Ready, Waiting)


class RunCall(Struct):
    """The lane has come to work that takes a slot. `move` sends it on, unless the driver does the work itself."""

    move: Ready
    node: Call
    frame: CallFrame
    work: Task | Callable[[], Json]
    input: bytes  # as it is stored


class Forked(NamedTuple):
    """The lane has opened a fork, and waits for it."""

    move: Waiting
    chains: dict[str, list[Link]]  # of each branch, by its lane


Next = Ready | Waiting | Ended | RunCall | Forked


class ActiveLane:
    def __init__(self, engine: Engine, reader: RunReader, plans: RunPlans, claimed: Claimed) -> None:
        self.claimed = claimed.lane  # as the claim found it
        self.id, self.deaths = claimed.lane.id, claimed.lane.deaths
        self.run_steps = claimed.steps  # as of the last answer from the store
        self.skips = claimed.skips  # how many steps an operator has skipped ahead
        self.lost_ids: list[str] = []  # of tasks that will never run, and whose results somebody may wait for
        self.engine, self.reader, self.now = engine, reader, engine.connection.now
        stored = reader.take(claimed)
        self.pending = reader.pending
        self._plans = plans
        plan_of = plans.__getitem__
        self.cursor = (
            reader.decode(fields.CURSOR, stored) if stored else branches.first_cursor(reader, self.id, plan_of)
        )
        self.scope = RunScope(engine, reader, self.id, self.cursor, record_so_far)

    def become(self, branch: ids.LaneId, item: bytes, run_steps: int, born: Millis) -> None:
        """Turn from a new branch with nothing pending into another of its fork, which is quicker than making one."""
        claimed, scope = self.claimed, self.scope
        self.id = claimed.id = claimed.target = scope.lane = self.pending.request.lane = branch
        claimed.born, claimed.since, self.run_steps = born, born, run_steps
        if self.reader.take_item(branch, item):  # so it starts where the last did
            self.cursor.pc.prefix = f"{branch}."
        else:
            self.cursor = scope.cursor = branches.first_cursor(self.reader, branch, self._plans.__getitem__)

    @property
    def plan(self) -> Workflow:
        """The plan that the lane is in, which is a generated branch's own or else its run's."""
        return self._plans[self.cursor.pc.plan]

    @property
    def run_plan(self) -> Workflow:
        return self._plans[self.cursor.pc.run.plan]

    @property
    def step(self) -> StepFrame:
        """The step that is open."""
        frames = self.cursor.frames
        if not (frames and isinstance(frame := frames[-1], StepFrame)):
            raise PlanChanged("no step is open")
        return frame

    def label(self, node: Node | None = None) -> str:
        return label_for(self.run_plan.name, node)

    def route(self, route: str | None = None) -> str:
        """A route with the run's priority; by default that of the engine's own work."""
        return with_priority(route or self.engine.router.route(), self.cursor.pc.run.priority)

    def move(self, kind: type[M], node: Step | None = None, route: str | None = None) -> M:
        """Stop here. The lane's next message names the open step, if its node is given."""
        return kind(target=self.step.position if node else self.id, route=self.route(route), label=self.label(node))

    def sleep(self, node: Step, wake: Millis, route: str | None = None) -> Waiting:
        move = self.move(Waiting, node, route)
        move.wake = wake
        return move

    def go(self, node: Node, phase: Phase = Phase.ENTER) -> None:
        pc = self.cursor.pc
        pc.node, pc.phase = node.id, phase

    def count_step(self) -> None:
        request = self.pending.request
        request.steps += 1
        steps, most = self.run_steps + request.steps, settings().max_steps
        if steps > most and not (self._is_undoing() and steps <= 2 * most):  # undos have an allowance of their own
            raise Fault(past_limit("the number of steps", "max_steps"), kind="limit", ends_run=RunStatus.FAILED)

    def _is_undoing(self) -> bool:
        return self.cursor.pc.prefix.startswith(ids.UNDO_PREFIX)

    def deeper(self) -> int:
        """The depth of a fork's branches or of a child run."""
        if self.cursor.pc.depth >= settings().max_nesting:
            raise Fault(past_limit("the nesting of forks, sub-workflows and replacements", "max_nesting"), kind="limit")
        return self.cursor.pc.depth + 1

    def name_of(self, step: Step) -> str:
        return self.reader.branch(self.id)[1] if step.name == BRANCH_NAME else (step.name or "") + self.cursor.pc.number

    def open(self, node: Step, shown_as: Step | None = None) -> StepFrame:
        """Put a step on top of the frames, and record it if it has a name."""
        pc, shown = self.cursor.pc, shown_as or node
        frame = StepFrame(node=node.id, position=pc.position_of(node.id), attempt=pc.attempt)
        if shown.name:
            frame.key, frame.entry = self._record(shown, StepStatus.IN_PROGRESS)
        self._push(node, frame)
        return frame

    def open_call(self, node: Call) -> CallFrame:
        """As `open`, for a step that is queued before it starts."""
        key, entry = self._record(node, StepStatus.SCHEDULED)
        frame = CallFrame(node=node.id, position=entry.position, key=key, entry=entry, attempt=self.cursor.pc.attempt)
        self._push(node, frame)
        return frame

    def new_entry(self, step: Step, status: StepStatus) -> Entry:
        pc, now = self.cursor.pc, self.now()
        name, started = self.name_of(step) + pc.suffix, NEVER if status is StepStatus.SCHEDULED else now
        entry = Entry(name, step.kind, pc.position_of(pc.node), status, now, started, title=step.title)
        entry.run, entry.retries, entry.iteration = pc.run.position, pc.attempt.number, pc.iteration
        return entry

    def _record(self, step: Step, status: StepStatus) -> tuple[ids.EntryKey, Entry]:
        entry, suffix = self.new_entry(step, status), self.cursor.pc.suffix
        key = self.pending.add_entry(entry)
        self.pending.put(fields.NEWEST, ids.in_run(entry.run, entry.name.removesuffix(suffix)), key)
        if suffix:
            self.pending.put(fields.NEWEST, ids.in_run(entry.run, entry.name), key)
        if self.cursor.frames:
            self.decide_undos(step, key, entry)
        return key, entry

    def decide_undos(self, step: Step, key: ids.EntryKey, entry: Entry, *, is_replaced: bool = False) -> None:
        """Note how far the undoable steps around an attempt have got. It is recorded before its task starts."""
        frames = self.cursor.frames
        if not any(type(frame) is UndoableFrame for frame in frames):
            return
        plan, ended = self.plan, set(() if is_replaced else ended_by(step))
        work = (entry.name, ids.place_of(entry.position)) if isinstance(step, Call | Loop | Fork) else None
        for frame in takewhile(lambda one: not (isinstance(one, LoopFrame) or is_aside(step)), reversed(frames)):
            if isinstance(frame, ReplacementFrame):
                is_last, plan = plan.body in ended, self.scope.plan_of(frame.caller.plan)
                ended = set(ended_by(plan.nodes[frame.caller.node]) if is_last else ())
            elif isinstance(frame, UndoableFrame) and frame.undo and (work or plan.nodes[frame.node] in ended):
                frame.undo.first, has_more = frame.undo.first or work, plan.nodes[frame.node] not in ended
                self.pending.put(fields.UNDO, frame.position, replace(frame.undo, entry=key, has_more=has_more))
                self.pending.list_undo(frame.position)

    def _push(self, node: Step, frame: StepFrame) -> None:
        frame.task = task_of(node)
        counting.opened(self.pending, self.cursor, frame)
        self.cursor.pc.phase, self.cursor.pc.attempt = Phase.RESUME, FIRST_ATTEMPT
        self.cursor.frames.append(frame)
        self.count_step()

    def read_input(self, node: Step, frame: StepFrame) -> Json:
        """Evaluate a step's input and rules, once: recovery runs the step with what is recorded here."""
        self.scope.has_read_secret = False
        given = self._corrected_input(node, frame) if frame.attempt.correction else node.input(self.scope)
        if frame.key:
            self.pending.put(fields.INPUT, frame.key, given)
        if node.rules:
            frame.rules = node.rules(self.scope, given)
        return given

    def _corrected_input(self, node: Step, frame: StepFrame) -> Json:
        with suppress(Fault, NotJson):  # which may be what it corrects
            node.input(self.scope)  # for whether it reads a secret
        if frame.entry:
            frame.entry.repair = Remedy.CORRECTED
        return self.reader.require(fields.REPAIR, frame.attempt.correction).value

    def limit_time(self, frame: StepFrame, *, is_begun: bool) -> None:
        """Give an open step the deadline of all its attempts, or once it has begun that of this one if sooner."""
        if rules := frame.rules:
            now, attempt = self.now(), frame.attempt
            own_timeout = rules.timeout if is_begun else 0
            limits = (attempt.first or now, rules.total_timeout), (max(now, attempt.wake), own_timeout)
            ends = [(ids.after(start, seconds), int(seconds * 1000)) for start, seconds in limits if seconds]
            frame.deadline, frame.span = min(ends, default=(NEVER, 0))

    def close(self, status: StepStatus, output: bytes | None = None, reason: str = "") -> StepFrame:
        """Take the top step off the frames, and record how it ended."""
        frame, pc = self.step, self.cursor.pc
        if isinstance(frame, LoopFrame):
            pc.suffix, pc.iteration = frame.outer_suffix, frame.outer_iteration
        elif isinstance(frame, TryFrame):  # no later step may take the id of an abandoned one
            pc.loop_count = max(pc.loop_count, frame.highest_loop_count)
        if entry := frame.entry:
            entry.status, entry.ended, entry.reason = status, self.now(), reason and shortened(reason)
            self.pending.put_entry(frame.key, entry)
            if entry.has_fork:  # the next step most likely reads it
                self.reader.remember(fields.NEWEST, ids.in_run(entry.run, entry.name), frame.key.encode())
            if output is not None:
                self.scope.record_output(frame, self.plan.node(frame.node, Step), output)
        self.cursor.frames.pop()
        counting.closed(self.pending, self.cursor, frame)
        return frame

    def complete(self, node: Step, output: Json, status: StepStatus = StepStatus.COMPLETED) -> None:
        """Close the top step with an output, and go past it."""
        encoded = serialize(output) if node.name else None
        if node.after:
            node.after(self.scope, output)
        self.go_past(node, self.close(status, encoded))

    def go_past(self, node: Step, closed: StepFrame) -> None:
        pc = self.cursor.pc
        pc.node, pc.phase = node.id, Phase.LEAVE
        if closed.key and not (isinstance(closed, LoopFrame) and closed.passes):
            pc.last_entry = closed.key
        if pc.watched and closed.entry:
            name = self.name_of(node)
            self.pending.tell_joins(pc.watched.get(name, ()), name, not closed.entry.status.is_successful)
