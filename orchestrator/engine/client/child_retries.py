"""A retry as Conductor has it: by a child's id too, and with failed child runs either resumed or started anew."""

import time
from itertools import chain

from orchestrator.engine.client import control
from orchestrator.engine.execution.driver import Driver
from orchestrator.engine.records.stops import Stops
from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.store.format import ids
from orchestrator.store.format.ids import ROOT, EntryKey, LaneId, Position
from orchestrator.store.format.records import Repair

_PATIENCE_SECONDS = 2


def retry(engine: Engine, run_id: str, *, resume_children: bool, force: bool = False) -> None:
    """Retry the root run, which takes up all that has failed in it. A child that starts anew has another id, and its
    steps have the idempotency keys that they had."""
    run = open_run(engine, run_id)
    if resume_children and not run.position:
        return control.retry(engine, run_id, force)
    root = StoredRun(engine, run.reader, ROOT)

    def repairs() -> dict[EntryKey, Repair]:
        children = _stopped_children(root, run.position)
        if children is None:
            raise control.WrongState(f"a retry would not go on in run {run_id}, which is {run.header.status}; rerun it")
        return {} if resume_children else dict.fromkeys(children, Repair(starts_anew=True))

    control.retry_with(root, repairs, force)
    if run.position:
        _take_up(engine, root.id, run.header.lane)
    return None


def _stopped_children(root: StoredRun, run: Position) -> set[EntryKey] | None:
    """The steps of a run whose child runs a retry goes on in. None if it does not go on in that run."""
    found, is_reached = set[EntryKey](), run == ROOT
    for stop in chain.from_iterable(Stops(root).pages()):
        is_reached |= any(caller.row.entry.position == run for caller in stop.callers)
        found |= {caller.row.key for caller in stop.callers if caller.row.entry.run == run}
    return found if is_reached else None


def _take_up(engine: Engine, root: str, lane: LaneId) -> None:
    """Carry the retry as far as a lane, so that whoever reads its child run next finds that under way."""
    if fork := ids.fork_of(lane):
        _take_up(engine, root, ids.lane_of(fork))
    until = time.monotonic() + _PATIENCE_SECONDS
    while (found := engine.store.inspect(root, lane)) and found.events and time.monotonic() < until:
        if found.state == "ready":
            Driver(engine, root).drive(lane)
        elif found.state == "running":  # a worker is doing so
            time.sleep(0.005)
        else:
            return
