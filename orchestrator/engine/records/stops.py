"""Where a retry would take a run up. This follows the cursors that interpreter/manual_retry.py goes on from."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.engine.records.rows import Row, Rows
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.state import entries
from orchestrator.plan import Call, StepStatus
from orchestrator.plan.traversal import first_node
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Cursor, ForkFrame, Phase, ProgramCounter, RunFrame, StepFrame
from orchestrator.store.format.ids import MAIN_LANE, NO_ENTRY, ROOT, LaneId, Position
from orchestrator.store.format.records import Entry
from orchestrator.store.format.states import Lane

PAGE = 500  # branches


class Stop(NamedTuple):
    """A step at which a lane stopped, or one that started a child run around such a step."""

    row: Row  # whose key is empty if the lane failed between steps
    cursor: Cursor  # at the step
    callers: tuple["Stop", ...]  # outermost first

    @property
    def name(self) -> str:
        return self.row.entry.name

    @property
    def path(self) -> str:
        return " > ".join(one.name for one in (*self.callers, self))

    @property
    def was_cancelled(self) -> bool:
        return self.row.entry.status is StepStatus.CANCELED


class _Point(NamedTuple):
    """A lane's cursor, or the retry point of one of its deferred failures."""

    cursor: Cursor
    callers: tuple[Stop, ...]  # of the run that its top frame is in
    forks: dict[Position, tuple[Stop, ...]]  # that a retry reopens, each with the callers of its run


def _points(cursor: Cursor, callers: tuple[Stop, ...]) -> Iterator[_Point]:
    """The cursor's own comes first."""
    cursor = cursor.retry_point()
    outer, by_run, forks, below = callers, {}, {}, None
    for frame in cursor.frames:
        if isinstance(frame, ForkFrame):
            forks[frame.position] = callers
        elif isinstance(frame, RunFrame) and frame.caller and isinstance(below, StepFrame) and below.entry:
            caller = Stop(Row(below.key, below.entry, 0), Cursor(frame.caller, [below]), callers)
            callers = by_run[frame.position] = (*callers, caller)
        below = frame
    forks |= {fork.position: by_run.get(fork.run, outer) for fork in cursor.unfinished_forks}
    yield _Point(cursor, callers, forks)
    for deferred in cursor.deferred_failures:
        yield from _points(deferred.retry_point, by_run.get(deferred.run, outer))


class Stops:
    """Of a root run and its children. It reads a page of branches at a time."""

    def __init__(self, root: StoredRun) -> None:
        self._root, self._reader = root, root.reader
        self._callers_of = lru_cache(maxsize=PAGE)(self._find_callers)

    def pages(self) -> Iterator[list[Stop]]:
        yield self._of_lanes([MAIN_LANE])
        yield from map(self._of_lanes, self._reader.stopped_lanes(PAGE))

    def _find_callers(self, position: Position) -> tuple[Stop, ...] | None:
        """Those around a fork, or None if a retry leaves its branches as they are."""
        if position == ROOT:
            return ()
        parent = ids.lane_of(position)
        callers, fork = self._callers_of(ids.fork_of(parent)), self._reader.get(fields.FORK, position)
        cursor = self._reader.get(fields.CURSOR, parent)
        if callers is None or fork is None or fork.is_won or cursor is None:
            return None
        return next((point.forks[position] for point in _points(cursor, callers) if position in point.forks), None)

    def _of_lanes(self, names: Sequence[LaneId]) -> list[Stop]:
        reader, stops = self._reader, list[tuple[Stop, Lane]]()
        around = {id: callers for id in names if (callers := self._callers_of(ids.fork_of(id))) is not None}
        # In one read, so that each cursor is that of its lane's state although a retry may be under way.
        states = reader.many_encoded((field, id) for id in around for field in (fields.LANE, fields.CURSOR))
        for (id, callers), stored_lane, stored_cursor in zip(around.items(), states[::2], states[1::2], strict=True):
            if stored_lane:
                lane = reader.decode(fields.LANE, stored_lane)
                cursor = reader.decode(fields.CURSOR, stored_cursor) if stored_cursor else None
                stops += ((stop, lane) for stop in self._of_lane(id, lane, cursor, callers))
        stored = reader.get_many(fields.ENTRY, (stop.row.key for stop, _ in stops))
        for (stop, lane), entry in zip(stops, stored, strict=True):
            stop.row.entry = entries.as_it_stands(entry or stop.row.entry, lane)
            if lane.state == "failed" and not stop.row.entry.reason and not stop.row.unrecorded:
                stop.row.entry.reason = self._reason(ids.lane_of(stop.row.entry.position))
        return [stop for stop, _ in stops]

    def _reason(self, lane: LaneId) -> str:
        failure = self._reader.get(fields.FAILURE, lane)
        return failure.message if failure else self._root.header.reason

    def _of_lane(self, id: LaneId, lane: Lane, cursor: Cursor | None, callers: tuple[Stop, ...]) -> Iterator[Stop]:
        if lane.state == "cancelled" and not lane.count:
            yield from self._unrecorded(id, callers) if lane.interrupted else ()
            return
        own, *deferred = _points(cursor, callers) if cursor else [None]
        is_stopped = lane.state in ("failed", "cancelled")
        for point in filter(None, [own if is_stopped else None, *deferred]):
            top, pc = point.cursor.top, point.cursor.pc
            if isinstance(top, ForkFrame) and not self._has_succeeded(top.position):
                continue
            if isinstance(top, StepFrame) and top.entry and pc.phase is Phase.RESUME:
                yield Stop(Row(top.key, top.entry, 0, is_folded=True), point.cursor, point.callers)
            elif lane.state == "failed" and not (deferred or point.cursor.unfinished_forks):
                yield Stop(_between_steps(pc, lane), point.cursor, point.callers)

    def _has_succeeded(self, position: Position) -> bool:
        fork = self._reader.get(fields.FORK, position)
        return fork is not None and (fork.is_won or fork.done == fork.width)

    def _unrecorded(self, id: LaneId, callers: tuple[Stop, ...]) -> Iterator[Stop]:
        """The first step of a branch, if it had begun on its claim alone."""
        template = self._reader.template(ids.fork_of(id))
        run = StoredRun(self._root.engine, self._reader, template.pc.run.position)
        for row in Rows(run, widest=-1).of_lane(id):
            if row.unrecorded:
                scope, step = row.unrecorded
                pc = scope.cursor.pc
                if (
                    isinstance(step, Call)
                    and step.input_is_static
                    and first_node(scope.plan_of(pc.plan).nodes[pc.node]) is step
                ):
                    yield Stop(row, Cursor(replace(pc, node=step.id)), callers)


def _between_steps(pc: ProgramCounter, lane: Lane) -> Row:
    entry = Entry("", "", pc.position_of(pc.node), StepStatus.FAILED, lane.ended, ended=lane.ended, run=pc.run.position)
    return Row(NO_ENTRY, entry, 0)
