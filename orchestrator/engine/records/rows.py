"""Which attempts a run's lanes hold, listed branch by branch with each join after its branches."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.engine import entries, forks
from orchestrator.engine.ledger import MissingState
from orchestrator.engine.records.definitions import NO_PLAN
from orchestrator.engine.records.stored import StoredRun, admitted
from orchestrator.engine.scope import RunScope
from orchestrator.engine.stretches import upcoming
from orchestrator.errors import NotFound
from orchestrator.plan import BRANCH_NAME, Fork, Step, StepStatus
from orchestrator.store import fields, records
from orchestrator.store.records import Entry
from orchestrator.store.shapes import ForkState, Lane

Span = tuple[int, int | None]  # of a lane's entries; None is up to its last


class Row(Struct, gc=False):
    """One attempt of a step, as it stands."""

    key: str
    entry: Entry
    order: int  # when it was scheduled, but never before what came before it
    fork: ForkState | None = None
    is_folded: bool = False
    unrecorded: tuple[RunScope, Step] | None = None  # a first step that its lane has not recorded yet


class Rows:
    """Reads rows. A fork with more branches than `widest` is folded: it has its join's row and no others."""

    def __init__(self, run: StoredRun, widest: int | None) -> None:
        self.run, self.ledger, self.widest = run, run.ledger, widest

    def of_run(self, queued: int = 0) -> list[Row]:
        """All of them. The first step counts as queued from `queued`, if that is given."""
        header = self.run.header
        span = (header.first_entry, None if self.run.is_live else header.end_entry)
        return self._of_lanes([header.lane], [self.run.lane], header.ended, queued, span)

    def of_lane(self, lane: str, span: Span = (0, None)) -> list[Row]:
        """Those of one lane, whose first step counts as queued from when the lane could start."""
        fork, header = self.ledger.fork(fields.parent_of(lane)), self.run.header
        stopped_at = header.ended or (self.run.engine.connection.now() if fork and fork.closed else 0)
        queued = (0 if fork.limit else fork.opened) if fork else header.started
        return self._of_lanes([lane], self.run.lanes([lane]), stopped_at, 0 if span[0] else queued, span)

    def of_branches(self, fork: ForkState, indexes: Sequence[int], stopped_at: int) -> list[Row]:
        """Those of some branches. `stopped_at` is when the fork was stopped, if it was."""
        ids = [f"{fork.place}.{index}" for index in indexes]
        wanted = [fields.ITEM + id for id in ids]  # read before the lanes, since a branch drops its item as it ends
        items = zip(wanted, self.ledger.read_many(wanted), strict=True)
        self.ledger.known |= {field: item for field, item in items if item}
        rows = self._of_lanes(ids, self.run.lanes(ids), stopped_at, 0 if fork.limit else fork.opened, (0, None))
        for row in rows:
            row.order = max(row.order, fork.opened)
        return rows

    def find(self, key: str) -> Row:
        """The row with a key, or raise NotFound."""
        lane, _, number = key.partition("#")
        is_stored = number.isdecimal() and self.ledger.entry(key)
        span = (int(number), int(number) + 1) if is_stored else (0, 0)
        for row in self.of_lane(lane, span) if is_stored or self._is_lane(lane) else []:
            if row.key == key:
                return row
        raise NotFound(f"run {self.run.id!r} has no task {key!r}")

    def _is_lane(self, lane: str) -> bool:
        position, _, index = lane.rpartition(".")
        fork = self.ledger.fork(position)
        return lane == fields.MAIN_LANE or bool(fork and index in map(str, range(fork.width)))

    def _of_lanes(
        self, ids: Sequence[str], lanes: Sequence[Lane | None], stopped_at: int, queued: int, span: Span
    ) -> list[Row]:
        (first, last), ledger = span, self.ledger
        counts = [self.run.counts.get(id, lane.count if lane else 0) for id, lane in zip(ids, lanes, strict=True)]
        keys = [
            [f"{id}#{n}" for n in range(first, count if last is None else last)]
            for id, count in zip(ids, counts, strict=True)
        ]
        stored = iter(ledger.read_many([fields.ENTRY + key for lane_keys in keys for key in lane_keys]))
        rows: list[Row] = []
        for id, lane, lane_keys, count in zip(ids, lanes, keys, counts, strict=True):
            if not count:
                with suppress(MissingState, *NO_PLAN):  # a branch that has just ended has dropped its item
                    rows += self._unrecorded_first_step(id, lane, stopped_at, queued)
            order = 0
            for key, encoded in zip(lane_keys, stored, strict=False):
                entry = ledger.entries.get(key) or records.decode_entry(encoded or ledger.require(fields.ENTRY + key))
                if entry.run != self.run.position:
                    continue
                entry = entries.as_it_stands(entry, lane, stopped_at)
                if queued and not order:
                    entry = replace(entry, scheduled=min(queued, entry.scheduled))
                order = max(order, entry.scheduled)
                if entry.has_fork and (fork := ledger.fork(entry.place)):
                    is_folded = self.widest is not None and fork.width > self.widest
                    stopped = self._close_if_stopped(fork, entry, stopped_at)
                    rows += [] if is_folded else self.of_branches(fork, range(admitted(fork)), stopped)
                    rows.append(Row(key, entry, max(order, fork.opened), fork, is_folded))
                    order = max(order, entry.ended)
                else:
                    rows.append(Row(key, entry, order))
        return rows

    def _close_if_stopped(self, fork: ForkState, join: Entry, stopped_at: int) -> int:
        """A cancellation reaches a fork some time after it is asked for. Returns when it was, or 0."""
        if fork.closed or not (join.status.is_open or join.status.is_successful):
            stopped_at = join.ended or stopped_at or self.run.engine.connection.now()
        fork.closed = bool(stopped_at)
        return stopped_at

    def _unrecorded_first_step(self, id: str, lane: Lane | None, stopped_at: int, queued: int) -> list[Row]:
        if lane and lane.state in ("done", "failed") and not lane.interrupted:
            return []
        run, is_main = self.run, id == fields.MAIN_LANE
        cursor = run.scope.cursor if is_main else forks.sprout(self.ledger, id, run.definitions.plan)
        scope, spot = RunScope(run.engine, self.ledger, id, cursor), cursor.spot
        plan = run.definitions.plan(spot.plan)
        ahead = upcoming(plan.body if is_main else plan.nodes[spot.node])
        step = next((node for node in ahead if isinstance(node, Step) and node.name), None)
        if step is None or isinstance(step, Fork):
            return []
        name = scope.branch.name if step.name == BRANCH_NAME else step.name or ""
        scheduled = queued or (lane.born if lane else run.header.started)
        entry = Entry(name + spot.suffix, step.kind, spot.place_of(step.id), StepStatus.SCHEDULED, scheduled)
        entry.title, entry.run, entry.iteration = step.title, run.position, spot.iteration
        return [Row(f"{id}#0", entries.as_it_stands(entry, lane, stopped_at), scheduled, unrecorded=(scope, step))]
