"""What a fork or a loop that was stopped would have given, had the tasks that finished afterwards been in time.

This follows each stopped lane from its cursor to its end. It starts nothing and records nothing, so the answer is None
as soon as there would be more to do.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.interpreter.nodes.joins import JoinedFork
from orchestrator.engine.state import branches
from orchestrator.engine.state.scope import RunScope
from orchestrator.plan import Call, Fork, Loop, LoopEnd, Node, Step, StepStatus, Try, Undoable
from orchestrator.plan.traversal import first_node, is_aside
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import CallFrame, Cursor, ForkFrame, LoopFrame, Phase, ReplacementFrame, TryFrame
from orchestrator.store.format.ids import NEVER, NO_ENTRY, EntryKey, LaneId, Position
from orchestrator.store.format.records import Late
from orchestrator.store.format.states import Lane
from orchestrator.values import Json


def of_step(undoing: ActiveLane, lane: LaneId, cursor: Cursor, key: EntryKey) -> Late | None:
    """That of a step which is open in a stopped lane's cursor."""
    if not any(isinstance(frame, ForkFrame | LoopFrame) and frame.key == key for frame in cursor.frames):
        return None
    copy = fields.CURSOR.decode(fields.CURSOR.encode(cursor))
    return _Ghost(undoing, lane, copy).finish(key)


@dataclass
class _Joined(JoinedFork):
    given: list[Json]

    def results(self) -> Iterator[Json]:
        return iter(self.given)


class _Ghost:
    def __init__(self, undoing: ActiveLane, lane: LaneId, cursor: Cursor) -> None:
        self._undoing, self._reader, self._lane, self._cursor = undoing, undoing.reader, lane, cursor
        self._scope = RunScope(undoing.engine, undoing.reader, lane, cursor)
        self._ended = NEVER  # when the last of its tasks did

    @property
    def _node(self) -> Node:
        return self._scope.plan_of(self._cursor.pc.plan).nodes[self._cursor.pc.node]

    def finish(self, until: EntryKey = NO_ENTRY) -> Late | None:
        """The output of the step with a key, or else the branch's result."""
        cursor = self._cursor
        while True:
            pc, top, node = cursor.pc, cursor.top, self._node
            if pc.phase is Phase.LEAVE and node.following:
                pc.node, pc.phase = node.following.id, Phase.ENTER
            elif pc.phase is Phase.LEAVE and node.parent is None and isinstance(top, ReplacementFrame):
                cursor.frames.pop()
                cursor.pc = replace(top.caller, data=pc.data)
            elif pc.phase is Phase.LEAVE and isinstance(fork := node.parent, Fork):
                return Late(StepStatus.COMPLETED, self._ended, fork.result(self._scope) if fork.result else None)
            elif pc.phase is Phase.LEAVE and node.parent:
                pc.node, pc.phase = node.parent.id, Phase.RESUME if isinstance(node.parent, Step) else Phase.LEAVE
            elif isinstance(node, Step) and (output := self._output(node)):
                if node.after and not is_aside(node):
                    node.after(self._scope, output[0])
                if pc.phase is Phase.RESUME and getattr(cursor.frames.pop(), "key", NO_ENTRY) == until != NO_ENTRY:
                    return Late(StepStatus.COMPLETED, self._ended, output[0])
                pc.phase = Phase.LEAVE
            else:
                return None

    def _output(self, node: Step) -> list[Json]:
        """That of the step which is open or next, in a list that is empty if it has none."""
        top = self._cursor.top
        if is_aside(node):  # callbacks, whose outcome is not the step's
            return [None]
        if self._cursor.pc.phase is not Phase.RESUME:
            return []
        if isinstance(top, CallFrame):
            return self._of_task(top.key) or self._of_task(top.attempt.prior)
        if isinstance(node, Fork) and isinstance(top, ForkFrame):
            return self._of_fork(node, top.position)
        if isinstance(node, Loop) and isinstance(top, LoopFrame) and node.collect and top.passes == top.total:
            passes = [ids.branch(top.position, index) for index in range(top.passes - 1)]
            collected = [*self._reader.require_many(fields.OUTPUT, passes), node.collect(self._scope)]
            return [node.output(self._scope, LoopEnd(top.passes, collected, broken=False))]
        if isinstance(node, Try) and isinstance(top, TryFrame) and not top.is_handling:
            return [node.output(self._scope)]
        return [None] if isinstance(node, Undoable) else []

    def _of_task(self, key: EntryKey) -> list[Json]:
        late = self._reader.get(fields.LATE, key) if key else None
        if not late or late.status is not StepStatus.COMPLETED or late.replacement:
            return []
        self._ended = late.ended
        return [late.output]

    def _of_fork(self, node: Fork, position: Position) -> list[Json]:
        fork = self._reader.require(fields.FORK, position)
        if fork.next < fork.width and not fork.compete:
            return []
        names, ends = [ids.branch(position, index) for index in range(fork.next)], []
        stored = zip(
            self._reader.require_many(fields.LANE, names), self._reader.get_many(fields.OUTPUT, names), strict=True
        )
        for name, (lane, result) in zip(names, stored, strict=True):
            if (
                end := Late(StepStatus.COMPLETED, lane.ended, result)
                if lane.state == "done"
                else self._of_branch(name, lane)
            ):
                ends.append(end)
            elif not fork.compete:
                return []
        if fork.compete and not (ends := sorted(ends, key=lambda end: end.ended)[:1]):
            return []
        self._ended = max((end.ended for end in ends), default=fork.opened)
        return [node.gather(self._scope, _Joined(self._reader, fork, [end.output for end in ends])).output]

    def _of_branch(self, id: LaneId, lane: Lane) -> Late | None:
        if lane.count:
            return _Ghost(self._undoing, id, self._reader.require(fields.CURSOR, id).retry_point()).finish()
        cursor = branches.first_cursor(self._reader, id, self._scope.plan_of)
        ghost = _Ghost(self._undoing, id, cursor)
        if not (
            isinstance(first := first_node(ghost._node), Call) and (output := ghost._of_task(ids.entry_key(id, 0)))
        ):
            return None
        if first.after:  # it ran on its claim alone, so its lane has no frame for it
            first.after(ghost._scope, output[0])
        cursor.pc.node, cursor.pc.phase = first.id, Phase.LEAVE
        return ghost.finish()
