"""The step at which a run stands, for a caller who waits until it gets that far."""

from collections.abc import Collection
from typing import NamedTuple

from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import entries
from orchestrator.record import StepRecord
from orchestrator.settings import settings
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import LaneId, Position
from orchestrator.store.format.states import Lane
from orchestrator.store.transitions import chunks


class Standing(NamedTuple):
    is_live: bool
    step: StepRecord | None = None  # without its values and reason
    is_moving: bool = False  # the engine has yet to take some lane on to its next step


def standing(engine: Engine, run_id: str, ended: Collection[str] = (), *, with_timers: bool = False) -> Standing:
    """The first WAIT that only a signal ends, or else a step among `ended` that has. Open child runs come after the
    run itself. `with_timers` takes a WAIT that has a time too."""
    run = open_run(engine, run_id)
    lanes = _live_lanes(run) if run.is_live else {}
    waiting = [id for id, lane in lanes.items() if lane.state == "waiting" and lane.signal]
    waiting = [id for id in waiting if with_timers or not lanes[id].wake]
    waiting.sort(key=lambda id: (len(_runs_around(lanes[id])), lanes[id].since))
    keys = [ids.entry_key(id, lanes[id].count - 1) for id in waiting]
    wait, has_moved = _first_wait(run, keys)
    is_moving = has_moved or any(map(_is_moving, lanes.values()))
    return Standing(run.is_live, wait or _first_ended(run, lanes, ended), is_moving)


def _is_moving(lane: Lane) -> bool:
    return lane.state in ("ready", "running") and bool(lane.events or not lane.open_steps)


def _live_lanes(run: StoredRun) -> dict[LaneId, Lane]:
    names, _ = run.reader.live_lanes(f"{run.position}_" if run.position else "", settings().max_branches)
    names = [run.header.lane, *names] if run.position else names
    return {id: lane for id, lane in zip(names, run.reader.get_many(fields.LANE, names), strict=True) if lane}


def _runs_around(lane: Lane) -> list[Position]:
    return [Position(lane.target[:place]) for place, letter in enumerate(lane.target) if letter == "_"]


def _first_wait(run: StoredRun, keys: list[ids.EntryKey]) -> tuple[StepRecord | None, bool]:
    """And whether one before it has ended since its lane was read."""
    has_moved = False
    for chunk in chunks(keys):
        for key, entry in zip(chunk, run.reader.get_many(fields.ENTRY, chunk), strict=True):
            if entry and entry.kind == "WAIT":
                if entry.status.is_open:
                    return entries.step_record(run.reader.root, key, entry), has_moved
                has_moved = True
    return None, has_moved


def _first_ended(run: StoredRun, lanes: dict[LaneId, Lane], names: Collection[str]) -> StepRecord | None:
    if not names:
        return None
    inside = {one for lane in lanes.values() for one in _runs_around(lane) if len(one) > len(run.position)}
    wanted = (ids.in_run(position, name) for position in [run.position, *sorted(inside)] for name in names)
    keys = list(filter(None, run.reader.get_many(fields.NEWEST, wanted)))
    for key, entry in zip(keys, run.reader.get_many(fields.ENTRY, keys), strict=True):
        if entry and not entry.status.is_open:
            step = entries.step_record(run.reader.root, key, entry)
            step.reason = ""
            return step
    return None
