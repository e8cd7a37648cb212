"""A run as it is stored, with nothing masked. It is for the engine alone."""

from contextlib import suppress
from functools import cached_property

import msgspec

from orchestrator.engine.records.definitions import NO_PLAN, Definitions
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state.scope import RunScope
from orchestrator.errors import NotFound
from orchestrator.plan import RunStatus
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Cursor, ProgramCounter, RunRef
from orchestrator.store.format.ids import MAIN_LANE, NEVER, ROOT, Position
from orchestrator.store.format.states import Lane
from orchestrator.store.reader import MissingState, RunReader
from orchestrator.values import Json

WIDEST = 24  # a fork with more branches is shown as counts, and only some of its branches are searched for credentials
UNREADABLE = (msgspec.DecodeError, MissingState)  # what reading a damaged run raises


class StoredRun:
    """The root run, or the child run at a position. If it `is_read_by_itself`, that includes uncommitted steps."""

    def __init__(
        self, engine: Engine, reader: RunReader, position: Position, *, is_read_by_itself: bool = False
    ) -> None:
        self.engine, self.reader, self.position, self.is_read_by_itself = engine, reader, position, is_read_by_itself
        self.definitions = Definitions(engine.plans, reader)
        self.id = ids.public_id(reader.root, position)
        wanted = (fields.HEADER, position), (fields.STATUS, ROOT), (fields.UPDATED, ROOT)
        stored_header, status, updated = reader.many_encoded(wanted)
        if stored_header is None:
            raise no_such_run(engine, self.id)
        self.header = header = reader.decode(fields.HEADER, stored_header)
        self.lane = lane = reader.get(fields.LANE, header.lane)
        if position and header.status is RunStatus.RUNNING and lane and lane.is_over and _has_ended(lane, status):
            header.status, header.ended, header.reason = RunStatus.TERMINATED, lane.ended, "its parent stopped it"
        elif not (position or is_read_by_itself) and lane and not lane.is_over:  # a retry may be on its way
            header.status, header.ended, header.reason, header.failure_kind = RunStatus.RUNNING, NEVER, "", ""
        self.is_live = header.status is RunStatus.RUNNING
        if self.is_live and status == RunStatus.PAUSED.encode() and not is_read_by_itself:
            header.status = RunStatus.PAUSED
        self._root_updated = int(updated or 0)

    def updated(self) -> int:
        """When it last moved."""
        if self.header.ended or not self.position:
            return self.header.ended or max(self.header.started, self._root_updated)
        counts = self.reader.get(fields.COUNTS, self.position)
        return max(self.header.started, self.lane.since if self.lane else NEVER, counts.updated if counts else NEVER)

    @cached_property
    def scope(self) -> RunScope:
        """What the plan's expressions see at the start of the run."""
        header = self.header
        root = self.reader.require(fields.HEADER, ROOT) if self.position else header
        run = RunRef(self.position, header.plan, 0, root.started, version=header.started if self.position else 0)
        pc = ProgramCounter(run, header.plan, f"{header.lane}.")
        return RunScope(self.engine, self.reader, header.lane, Cursor(pc))

    def input(self) -> bytes:
        """Still encoded, as `output` is."""
        return self.reader.encoded(fields.RUN_INPUT, self.position) or b"{}"

    def output(self) -> bytes:
        return (not self.is_live and self.reader.encoded(fields.RUN_OUTPUT, self.position)) or b"{}"

    def variables(self) -> dict[str, Json]:
        """With no plan to give their first values, only those that were assigned."""
        with suppress(*NO_PLAN):
            return self.scope.variables()
        return self.scope.assigned()


def _has_ended(lane: Lane, status: bytes | None) -> bool:
    """A lane that a rerun has taken back has no end, while it waits to be taken up."""
    return bool(lane.ended) or not (status and fields.STATUS.decode(status).is_live)


def no_such_run(engine: Engine, run_id: str) -> NotFound:
    if engine.store.was_deleted(ids.split_id(run_id)[0]):
        return NotFound(f"the run {run_id!r} was deleted")
    return NotFound(f"there is no run {run_id!r} in the Redis at {engine.connection.address}")


def open_run(engine: Engine, run_id: str) -> StoredRun:
    """Find a run or a child run by its id, or raise NotFound."""
    root, position = ids.split_id(str(run_id))  # which a result handle gives too
    engine.store.inspect(root, MAIN_LANE)  # refuses a newer format, and sets the clock
    return StoredRun(engine, RunReader(engine.store, root), position)
