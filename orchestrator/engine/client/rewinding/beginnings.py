"""A run in a draft as it was at its start, and a lane there as a retry needs it."""

from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.plans import Found
from orchestrator.engine.state import new_run
from orchestrator.plan import Launch, RunStatus
from orchestrator.store.draft import Draft
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import Cursor, ProgramCounter, RunRef
from orchestrator.store.format.ids import MAIN_LANE, NEVER, ROOT, LaneId, Millis, Position
from orchestrator.store.format.states import Lane, LaneState
from orchestrator.store.reader import RunReader
from orchestrator.values import NOTHING, Json


class Latest(NamedTuple):
    """The definition that a run is to start over with, and the catalog's generation for its tasks and children."""

    found: Found
    generation: int


def of_root(engine: Engine, reader: RunReader) -> ProgramCounter:
    """Its first counter. Format 1 kept none, but a generation is the time at which it began, or just after."""
    has_headers = bool(reader.encoded(fields.HEADERS))  # it may have been given a trace since
    if first := reader.get(fields.FIRST, ROOT):
        return replace(first, run=replace(first.run, has_headers=has_headers))
    header, last = reader.require(fields.HEADER, ROOT), reader.get(fields.CURSOR, MAIN_LANE)
    run = RunRef(ROOT, header.plan, header.started, header.started, has_headers=has_headers)
    run = replace(last.pc.run, position=ROOT, plan=header.plan) if last else run
    return ProgramCounter(run, header.plan, f"{MAIN_LANE}.", engine.plans.plan(header.plan, reader).body.id)


def of_child(engine: Engine, draft: Draft, position: Position, caller: ProgramCounter) -> ProgramCounter:
    """Only a child that has started over with the latest definitions keeps a first counter."""
    header, first = draft.require(fields.HEADER, position), draft.get(fields.FIRST, position)
    run = new_run.child_of(caller.run, engine.plans.plan(caller.run.plan, draft), position, header)
    run, body = replace(run, generation=(first or caller).run.generation), engine.plans.plan(run.plan, draft).body
    return ProgramCounter(run, run.plan, f"{position}_", body.id, depth=caller.depth + 1)


def renew(
    engine: Engine, draft: Draft, first: ProgramCounter, latest: Latest | None, given: Json = NOTHING
) -> ProgramCounter:
    """Give a run another definition, another input, both or neither. Returns its first counter."""
    position = first.run.position
    header = draft.require(fields.HEADER, position)
    found = latest.found if latest else Found(header.plan, engine.plans.plan(header.plan, draft), None)
    plan, is_given = found.plan, given is not NOTHING
    if latest or is_given:
        launch = plan.begin(
            Launch(workflow=plan.name, input=given if is_given else draft.require(fields.RUN_INPUT, position))
        )
        header.name, header.version, header.plan = plan.name, plan.version, found.digest
        if position:  # a child's input is cached by when it started
            header.started = Millis(header.started + 1)
        draft.fields |= new_run.first_writes(found, launch, position, header)
        first = replace(first, data=launch.data) if is_given else first
    run = replace(first.run, plan=found.digest, generation=latest.generation if latest else first.run.generation)
    first = replace(first, run=run, plan=found.digest, node=plan.body.id)
    if latest or position == ROOT:
        draft.put(fields.FIRST, position, first)
    return first


def start_over(draft: Draft, position: Position, now: Millis) -> None:
    header = draft.require(fields.HEADER, position)
    draft.put(fields.HEADER, position, replace(header, started=max(now, header.started), setbacks=()))


def reopen(draft: Draft, position: Position) -> None:
    header = draft.require(fields.HEADER, position)
    header.status, header.ended, header.end_entry = RunStatus.RUNNING, NEVER, None
    header.reason, header.failure_kind, header.exception = "", "", None
    draft.put(fields.HEADER, position, header)
    draft.drop(fields.RUN_OUTPUT, position)


def stop_lane(draft: Draft, id: LaneId, ended: Lane, cursor: Cursor, count: int, state: LaneState) -> None:
    """Leave a lane at a cursor. Its turns go on, so that no claim from before can commit or leave anything."""
    draft.put(fields.LANE, id, Lane(state=state, turn=ended.turn, count=count, born=ended.born))
    draft.put(fields.CURSOR, id, cursor)
    draft.put(fields.RESET_TURN, id, ended.turn)
    for field in (fields.FAILURE, fields.OUTPUT, fields.ORPHANED_CLAIM):
        draft.drop(field, id)
