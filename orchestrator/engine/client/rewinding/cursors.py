"""Making the cursors of the lanes on a path, from the plan and from what a draft has kept."""

from collections.abc import Mapping
from itertools import count, islice, takewhile

from msgspec.structs import replace

from orchestrator.engine.client.rewinding import beginnings
from orchestrator.engine.client.rewinding.path import Path, Recorded
from orchestrator.engine.interpreter import run_limits
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import branches, new_run
from orchestrator.engine.state.scope import RunScope
from orchestrator.engine.state.work import task_of
from orchestrator.errors import Refused
from orchestrator.plan import Failure, Fork, Loop, Pass, Step, StepStatus, Tolerance
from orchestrator.plan.traversal import ancestors
from orchestrator.record import Remedy
from orchestrator.store.draft import Draft
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import (
    Attempt,
    ChildFrame,
    Cursor,
    DeferredFailure,
    ForkFrame,
    LoopFrame,
    Phase,
    ProgramCounter,
    StepFrame,
    UnfinishedFork,
)
from orchestrator.store.format.ids import MAIN_LANE, NEVER, ROOT, LaneId, Millis, Position
from orchestrator.store.format.records import Entry, Repair
from orchestrator.store.format.states import Lane, LaneState, StoredFork
from orchestrator.values import NOTHING, Json, serialize


class Rewinder:
    """Goes down a path as its lanes once did, and opens each step on it again."""

    def __init__(
        self, engine: Engine, draft: Draft, path: Path, first: ProgramCounter, ended: Mapping[LaneId, Lane]
    ) -> None:
        self._engine, self._draft, self._path, self._ended = engine, draft, path, ended
        self._reset = draft.require(fields.RESETS)
        self._lane, self._cursor = MAIN_LANE, Cursor(replace(first), manual_retries=1)
        self._forks: list[tuple[Fork, StoredFork, RunScope]] = []
        self.retried: list[str] = []  # the kept steps that have something left to run, under the ids that it had

    @property
    def _scope(self) -> RunScope:
        return RunScope(self._engine, self._draft, self._lane, self._cursor)

    def _node(self, step: Recorded) -> Step:
        return self._scope.plan_of(self._cursor.pc.plan).node(ids.node_of(step.entry.position), Step)

    def rewind(self, given: Json = NOTHING) -> None:
        """What is `given` is the input of the path's target."""
        path = self._path
        self._enter_run(None)
        for step in path.steps:
            node = self._come_to(step)
            self._cursor.pc.phase = Phase.RESUME
            if isinstance(node, Fork):
                inner = next(lane for lane in path.counts if ids.fork_of(lane) == step.entry.position)
                self._enter_branch(node, step, inner)
            else:
                self._enter_child(node, step)
        if path.target:
            self._come_to(path.target)
            if given is not NOTHING:
                self._cursor.pc.attempt = Attempt(correction=self._keep(path.target, given))
        self._stop_lane()
        for node, fork, scope in self._forks:
            if fork.awaited is not None:
                steps = {name: scope.step(name + scope.suffix) for name in node.released_by or ()}
                fork.awaited = {name: True for name, one in steps.items() if not (one and one.status.is_successful)}
            self._draft.put_fork(fork)

    def _keep(self, step: Recorded, given: Json) -> str:
        """Store an input that takes the place of the one that a step is written with."""
        self._draft.put(fields.REPAIR, id := ids.repair_id(f"rerun{self._reset}", step.key), Repair(value=given))
        return id

    def _enter_run(self, caller: ProgramCounter | None) -> None:
        pc = self._cursor.pc
        plan, position = self._scope.plan_of(pc.plan), pc.run.position
        pc.prefix = ids.prefix_after_reset(f"{position}_" if caller else f"{MAIN_LANE}.", self._reset)
        beginnings.reopen(self._draft, position)
        frame = new_run.run_frame(plan, position, self._engine.connection.now(), caller)
        frame.limiter = run_limits.limiter_of(plan, self._scope)
        self._cursor.frames.append(frame)

    def _come_to(self, step: Recorded) -> Step:
        """Go past what the lane has kept of this run, and into the loops around a step."""
        node, pc = self._node(step), self._cursor.pc
        before = [one for one in self._path.kept if (one.lane, one.entry.run) == (step.lane, step.entry.run)]
        ended = {one.place: one for one in before if one.place != step.place}
        around = takewhile(lambda outer: not isinstance(outer, Fork), reversed(ancestors(node)))
        loops = [outer for outer in around if isinstance(outer, Loop)][::-1]
        visits = {ids.node_of(one.entry.position): one for one in ended.values()}
        opened = [visits[loop.id] for loop in loops]
        for one in ended.values():
            if one not in opened:
                self._go_past(one)
        for loop, own, inner in zip(loops, opened, [*opened, step][1:], strict=True):
            self._enter_loop(loop, own, inner.entry.iteration)
        pc.node, pc.phase, pc.loop_count = node.id, Phase.ENTER, ids.parts_of(step.entry.position).loop_count
        return node

    def _go_past(self, step: Recorded) -> None:
        cursor, entry = self._cursor, step.entry
        cursor.pc.last_entry = step.key
        if entry.has_fork:
            fork = self._draft.require(fields.FORK, entry.position)
            if not fork.is_won and fork.done < fork.width:
                cursor.unfinished_forks.append(UnfinishedFork(entry.run, entry.position))
                self.retried.append(entry.name)
        elif entry.status.is_successful or (node := self._node(step)).tolerance is Tolerance.OPTIONAL:
            cursor.pc.had_optional_failure |= entry.status not in (StepStatus.COMPLETED, StepStatus.SKIPPED)
        else:
            kind = ChildFrame if entry.has_child else StepFrame
            frame = kind(node=node.id, position=entry.position, key=step.key, entry=entry, task=task_of(node))
            frame.attempt = replace(self._attempt(step), corrections=ids.parts_of(entry.position).corrections)
            failure = Failure(entry.reason, status=entry.status, trail=(entry.name,), entry=step.key)
            point = Cursor(self._as_it_was(entry.position), [frame])
            cursor.deferred_failures.append(DeferredFailure(entry.run, failure, 0, point))
            self.retried.append(entry.name)

    def _attempt(self, step: Recorded) -> Attempt:
        is_corrected = step.entry.repair is Remedy.CORRECTED
        correction = self._keep(step, self._draft.require(fields.INPUT, step.key)) if is_corrected else ""
        return Attempt(number=step.entry.retries, correction=correction)

    def _as_it_was(self, position: Position) -> ProgramCounter:
        """The lane's counter at a step that is kept, which gives that step's own position."""
        prefix, node, loop_count, block_retries, _ = ids.parts_of(position)
        pc = replace(self._cursor.pc, prefix=prefix, node=node, phase=Phase.RESUME)
        return replace(pc, loop_count=loop_count, block_retries=block_retries)

    def _reopened(self, step: Recorded, **changes: Json) -> Entry:
        entry = replace(step.entry, status=StepStatus.IN_PROGRESS, ended=NEVER, reason="", **changes)
        self._draft.put(fields.ENTRY, step.key, entry)
        for field in (fields.OUTPUT, fields.MEMO, fields.TRACEBACK):
            self._draft.drop(field, step.key)
        return entry

    def _enter_loop(self, loop: Loop, own: Recorded, passes: int) -> None:
        draft, pc, position = self._draft, self._cursor.pc, own.entry.position
        frame = LoopFrame(node=loop.id, position=position, key=own.key, entry=self._reopened(own), passes=passes)
        frame.outer_suffix, frame.outer_iteration = pc.suffix, pc.iteration
        if loop.items:
            frame.total = next(
                index for index in count() if not draft.encoded(fields.ITEM, ids.branch(position, index))
            )
        if loop.memo:
            item = draft.get(fields.ITEM, ids.branch(position, passes - 1))
            draft.put(fields.MEMO, own.key, loop.memo(self._scope, Pass(passes - 1, item, frame.total)))
        self._cursor.frames.append(frame)
        pc.iteration, pc.suffix = passes, pc.suffix + loop.suffix.format(passes, index=passes - 1)

    def _enter_child(self, node: Step, step: Recorded) -> None:
        caller, position = self._cursor.pc, step.entry.position
        frame = ChildFrame(node=node.id, position=position, key=step.key, entry=self._reopened(step))
        frame.attempt, frame.task = self._attempt(step), task_of(node)
        frame.rules = node.rules(self._scope, self._draft.require(fields.INPUT, step.key)) if node.rules else None
        if frame.rules and (limits := [*filter(None, (frame.rules.timeout, frame.rules.total_timeout))]):
            frame.span = int(min(limits) * 1000)
            frame.deadline = Millis(self._engine.connection.now() + frame.span)
        self._cursor.frames.append(frame)
        self._cursor.pc = beginnings.of_child(self._engine, self._draft, position, caller)
        self._enter_run(caller)

    def _enter_branch(self, node: Fork, step: Recorded, lane: LaneId) -> None:
        draft, position, index = self._draft, step.entry.position, ids.index_of(lane)
        fork, opener = draft.require(fields.FORK, position), ids.entry_key(step.lane, step.number - 1)
        winner = fork.deciding_branch if fork.compete and (fork.done or fork.deferred) else None
        if winner not in (None, index):
            raise Refused(
                f"that step's branch lost the race {step.entry.name!r}; rerun from the race, or in its winner"
            )
        fork.done -= self._ended[lane].state == "done"
        if winner is None and fork.done < fork.width - 1:
            self.retried.append(step.entry.name)
        self._forget_notes(fork, index)
        if not (node.branches or draft.encoded(fields.ITEM, lane)):
            self._generate_again(node, step, opener, lane)
        entry = self._reopened(step, view=None)
        self._cursor.frames.append(ForkFrame(node=node.id, position=position, key=step.key, entry=entry, opener=opener))
        self._forks.append((node, fork, self._scope))
        self._stop_lane()
        run = self._cursor.pc.run
        self._lane, self._cursor = lane, branches.first_cursor(draft, lane, self._scope.plan_of)
        self._cursor.pc.run, self._cursor.pc.prefix = run, ids.prefix_after_reset(f"{lane}.", self._reset)
        self._cursor.manual_retries = 1

    def _generate_again(self, node: Fork, step: Recorded, opener: str, lane: LaneId) -> None:
        """A branch drops its item as it ends, and its fork has kept the input that it was made from."""
        scope = RunScope(self._engine, self._draft, self._lane, Cursor(self._as_it_was(step.entry.position)))
        generated = node.fanout(scope, self._draft.require(fields.INPUT, opener)).branches or ()
        branch = next(islice(generated, ids.index_of(lane), None))
        found = self._engine.plans.find(branch.source, None, 0)
        self._draft.fields[fields.SOURCE.name(found.digest)] = found.inline or b""
        self._draft.fields[fields.ITEM.name(lane)] = serialize((found.digest, branch.name, branch.item))

    def _forget_notes(self, fork: StoredFork, index: int) -> None:
        """Take a branch off the lists of those that were done although something in them had failed."""
        for outcome in ("tolerated", "retried"):
            listed = [f"{fork.position}:{outcome}{number + 1}" for number in range(getattr(fork, outcome))]
            others = [one for one in self._draft.require_many(fields.NOTED_BRANCH, listed) if one != index]
            self._draft.drop(fields.NOTED_BRANCH, *listed)
            for id, other in zip(listed, others, strict=False):
                self._draft.put(fields.NOTED_BRANCH, id, other)
            setattr(fork, outcome, len(others))
            if outcome == "tolerated" and listed:
                fork.had_optional_failure = bool(others)

    def _stop_lane(self) -> None:
        """A retry runs the winner of a race alone if that has a deferred failure, so a winner is left as such."""
        id, draft = self._lane, self._draft
        fork = draft.get(fields.FORK, ids.fork_of(id)) if ids.fork_of(id) != ROOT else None
        has_won = bool(fork and fork.compete and (fork.done or fork.deferred))
        state: LaneState = "deferred" if has_won else "failed"
        beginnings.stop_lane(draft, id, self._ended[id], self._cursor, self._path.counts[id], state)
