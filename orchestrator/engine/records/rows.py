"""Which attempts a run's lanes hold, listed branch by branch with each join after its branches."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.engine.records.definitions import NO_PLAN
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.state import branches, entries, skipped
from orchestrator.engine.state.scope import RunScope
from orchestrator.errors import NotFound
from orchestrator.plan import BRANCH_NAME, Call, Fork, Step, StepStatus
from orchestrator.plan.traversal import first_named
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import MAIN_LANE, NEVER, EntryKey, LaneId, Millis
from orchestrator.store.format.records import Entry
from orchestrator.store.format.states import Lane, StoredFork
from orchestrator.store.reader import MissingState

Span = tuple[int, int | None]  # of a lane's entries; None is up to its last


class Row(Struct, gc=False):
    """One attempt of a step, as it stands."""

    key: EntryKey
    entry: Entry
    order: int  # when it was scheduled, but never before what came before it
    fork: StoredFork | None = None
    is_folded: bool = False
    unrecorded: tuple[RunScope, Step] | None = None  # a first step that its lane has not recorded yet


class Rows:
    """Reads rows. A fork with more branches than `widest` is folded: it has its join's row and no others."""

    def __init__(self, run: StoredRun, widest: int | None) -> None:
        self.run, self.reader, self.widest = run, run.reader, widest

    def of_run(self, queued: Millis = NEVER) -> list[Row]:
        """All of them. The first step counts as queued from `queued`, if that is given."""
        header = self.run.header
        span = (header.first_entry, None if self.run.is_live else header.end_entry)
        return self._of_lanes([header.lane], [self.run.lane], header.ended, queued, span)

    def skipped_ahead(self) -> list[Row]:
        """The steps that an operator has skipped, and that the run has yet to reach."""
        skips = skipped.ahead(self.reader, self.run.position, self.reader.get(fields.SKIPS) or 0)
        return [Row(key, entry, self.run.header.ended or self.run.engine.connection.now()) for key, entry in skips]

    def of_lane(self, lane: LaneId, span: Span = (0, None)) -> list[Row]:
        """Those of one lane, whose first step counts as queued from when the lane could start."""
        fork, header = self.reader.get(fields.FORK, ids.fork_of(lane)), self.run.header
        stopped_at = header.ended or (self.run.engine.connection.now() if fork and fork.is_over else NEVER)
        queued = (NEVER if fork.limit else fork.opened) if fork else header.started
        return self._of_lanes(
            [lane], [self.reader.get(fields.LANE, lane)], stopped_at, NEVER if span[0] else queued, span
        )

    def of_branches(self, fork: StoredFork, indexes: Sequence[int], stopped_at: Millis) -> list[Row]:
        """Those of some branches. `stopped_at` is when the fork was stopped, if it was."""
        names = [ids.branch(fork.position, index) for index in indexes]
        # Read before the lanes, since a branch drops its item as it ends.
        for name, item in zip(names, self.reader.many_encoded((fields.ITEM, name) for name in names), strict=True):
            self.reader.remember(fields.ITEM, name, item or b"")
        rows = self._of_lanes(
            names, self.reader.get_many(fields.LANE, names), stopped_at, NEVER if fork.limit else fork.opened, (0, None)
        )
        for row in rows:
            row.order = max(row.order, fork.opened)
        return rows

    def find(self, key: EntryKey) -> Row:
        """The row with a key, or raise NotFound."""
        lane, number = LaneId(key.partition("#")[0]), key.partition("#")[2]
        is_stored = number.isdecimal() and self.reader.entry(key)
        span = (int(number), int(number) + 1) if is_stored else (0, 0)
        for row in self.of_lane(lane, span) if is_stored or self._is_lane(lane) else []:
            if row.key == key:
                return row
        raise NotFound(f"run {self.run.id!r} has no task {key!r}")

    def _is_lane(self, lane: LaneId) -> bool:
        position, _, index = lane.rpartition(".")
        fork = self.reader.get(fields.FORK, position)
        return lane == MAIN_LANE or bool(fork and index in map(str, range(fork.width)))

    def _of_lanes(
        self, names: Sequence[LaneId], lanes: Sequence[Lane | None], stopped_at: Millis, queued: Millis, span: Span
    ) -> list[Row]:
        (first, last), reader = span, self.reader
        own = reader.pending.request.lane if self.run.is_read_by_itself else None
        counts = [
            reader.pending.entry_count if id == own else lane.count if lane else 0
            for id, lane in zip(names, lanes, strict=True)
        ]
        keys = [
            [ids.entry_key(id, n) for n in range(first, count if last is None else last)]
            for id, count in zip(names, counts, strict=True)
        ]
        stored = iter(reader.many_encoded((fields.ENTRY, key) for lane_keys in keys for key in lane_keys))
        rows: list[Row] = []
        for id, lane, lane_keys, count in zip(names, lanes, keys, counts, strict=True):
            if not count:
                with suppress(MissingState, *NO_PLAN):  # a branch that has just ended has dropped its item
                    rows += self._unrecorded_first_step(id, lane, stopped_at, queued)
            order = 0
            for key, encoded in zip(lane_keys, stored, strict=False):
                entry = reader.pending.find_entry(key) or fields.ENTRY.decode(
                    encoded or reader.require_encoded(fields.ENTRY, key)
                )
                if entry.run != self.run.position:
                    continue
                entry = entries.as_it_stands(entry, lane, stopped_at)
                if queued and not order:
                    entry = replace(entry, scheduled=min(queued, entry.scheduled))
                order = max(order, entry.scheduled)
                if entry.has_fork and (fork := reader.get(fields.FORK, entry.position)):
                    is_folded = self.widest is not None and fork.width > self.widest
                    stopped = self._close_if_stopped(fork, entry, stopped_at)
                    rows += [] if is_folded else self.of_branches(fork, range(fork.admitted), stopped)
                    rows.append(Row(key, entry, max(order, fork.opened), fork, is_folded))
                    order = max(order, entry.ended)
                else:
                    rows.append(Row(key, entry, order))
        return rows

    def _close_if_stopped(self, fork: StoredFork, join: Entry, stopped_at: Millis) -> Millis:
        """A cancellation reaches a fork some time after it is asked for. Returns when it was, if it was."""
        if fork.is_over or not (join.status.is_open or join.status.is_successful):
            stopped_at = join.ended or stopped_at or self.run.engine.connection.now()
        fork.state = "closed" if stopped_at else fork.state
        return stopped_at

    def _unrecorded_first_step(self, id: LaneId, lane: Lane | None, stopped_at: Millis, queued: Millis) -> list[Row]:
        if lane and lane.state in ("done", "failed") and not lane.interrupted:
            return []
        run, is_main = self.run, id == MAIN_LANE
        cursor = run.scope.cursor if is_main else branches.first_cursor(self.reader, id, run.definitions.plan)
        if lane and (is_main or lane.events) and (own := self.reader.get(fields.CURSOR, id)):  # as after a rerun
            cursor = replace(cursor, pc=replace(cursor.pc, prefix=own.pc.prefix))
        scope, pc = RunScope(run.engine, self.reader, id, cursor), cursor.pc
        plan = run.definitions.plan(pc.plan)
        step = first_named(plan.body if is_main else plan.nodes[pc.node])
        if step is None or isinstance(step, Fork):
            return []
        name = scope.branch.name if step.name == BRANCH_NAME else step.name or ""
        scheduled = queued or (lane.born if lane else run.header.started)
        entry = Entry(name + pc.number + pc.suffix, step.kind, pc.position_of(step.id), StepStatus.SCHEDULED, scheduled)
        entry.title, entry.run, entry.iteration = step.title, run.position, pc.iteration
        runs_on_claim = isinstance(step, Call) and step.input_is_static and not (is_main and plan.limit)
        lane = lane if runs_on_claim or (lane and lane.ended) else None  # any other has not begun until it is recorded
        return [
            Row(
                ids.entry_key(id, 0), entries.as_it_stands(entry, lane, stopped_at), scheduled, unrecorded=(scope, step)
            )
        ]
