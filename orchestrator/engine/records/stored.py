"""A run as it is stored, with nothing masked. It is for the engine alone."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import msgspec

from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import Cursor, RunRef, Spot
from orchestrator.engine.ledger import Ledger, MissingState
from orchestrator.engine.records.definitions import NO_PLAN, Definitions
from orchestrator.engine.scope import RunScope
from orchestrator.errors import NotFound
from orchestrator.plan import RunStatus
from orchestrator.store import fields, records
from orchestrator.store.shapes import ForkState, Lane
from orchestrator.values import Json, loads

WIDEST = 24  # a fork with more branches is shown as counts, and only some of its branches are searched for credentials
UNREADABLE = (msgspec.DecodeError, MissingState)  # what reading a damaged run raises


class StoredRun:
    """The root run, or the child run at a position. `counts` has the number of entries of a lane that is being
    executed, which is more than are stored."""

    def __init__(self, engine: Engine, ledger: Ledger, position: str, counts: Mapping[str, int] | None = None) -> None:
        self.engine, self.ledger, self.position, self.counts = engine, ledger, position, counts or {}
        self.definitions = Definitions(engine.library, ledger)
        self.id = fields.public_id(ledger.root, position)
        header = ledger.header(position)
        if header is None:
            raise NotFound(f"there is no run {self.id!r} in the Redis at {engine.connection.address}")
        self.header = header
        self.lane = lane = self.lanes([header.lane])[0]
        if position and header.status is RunStatus.RUNNING and lane and lane.is_over:
            header.status, header.ended, header.reason = RunStatus.TERMINATED, lane.ended, "its parent stopped it"
        elif not position and not counts and lane and not lane.is_over:  # a retry may be on its way
            header.status, header.ended, header.reason, header.failure_kind = RunStatus.RUNNING, 0, "", ""
        self.is_live = header.status is RunStatus.RUNNING

    @cached_property
    def scope(self) -> RunScope:
        """What the plan's expressions see at the start of the run."""
        header = self.header
        created = (self.ledger.header("") or header).started if self.position else header.started
        spot = Spot(RunRef(self.position, header.plan, 0, created), header.plan, f"{header.lane}.")
        return RunScope(self.engine, self.ledger, header.lane, Cursor(spot))

    def lanes(self, ids: Sequence[str]) -> list[Lane | None]:
        """None for a branch that has not started."""
        stored = self.ledger.read_many([fields.LANE + id for id in ids])
        return [records.decode_lane(one) if one else None for one in stored]

    def input(self) -> bytes:
        """Still encoded, as `output` is."""
        return self.ledger.read(fields.RUN_INPUT + self.position) or b"{}"

    def output(self) -> bytes:
        return (not self.is_live and self.ledger.read(fields.RUN_OUTPUT + self.position)) or b"{}"

    def variables(self) -> dict[str, Json]:
        """With no plan to give their first values, only those that were assigned."""
        with suppress(*NO_PLAN):
            return self.scope.variables()
        listed = (self.ledger.read(fields.VARIABLE_NAMES + self.position) or b"").split(b"\n")[:-1]
        return {name: self.ledger.value(self.scope.field(fields.VARIABLE, name)) for name in map(loads, listed)}


def open_run(engine: Engine, run_id: str) -> StoredRun:
    """Find a run or a child run by its id, or raise NotFound."""
    root, position = fields.split_id(str(run_id))  # which a result handle gives too
    engine.store.inspect(root, fields.MAIN_LANE)  # refuses a newer format, and sets the clock
    return StoredRun(engine, Ledger(engine.store, root), position)


def admitted(fork: ForkState) -> int:
    """How many of a fork's branches its limit has let start."""
    return fork.next if fork.limit else fork.width
