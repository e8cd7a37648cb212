"""The first state of a run."""

from operator import attrgetter

import msgspec

from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import Cursor, RunFrame, RunRef, Spot
from orchestrator.engine.library import Found
from orchestrator.plan import Launch
from orchestrator.plan.source import digest
from orchestrator.store import fields, records
from orchestrator.store.records import Header
from orchestrator.store.shapes import Birth
from orchestrator.values import serialize

_in_order = msgspec.json.Encoder(order="sorted", enc_hook=attrgetter("content")).encode


def first_fields(found: Found, launch: Launch, place: str, header: Header) -> dict[str, bytes]:
    """What a root run and a child run both begin with."""
    fill = found.plan.fill_input
    writes = {
        fields.HEADER + place: records.encode(header),
        fields.RUN_INPUT + place: serialize(fill(launch.input) if fill else launch.input),
    }
    if found.inline:
        writes[fields.SOURCE + found.digest] = found.inline
    return writes


def run_frame(found: Found, place: str, start: int, caller: Spot | None = None) -> RunFrame:
    span = int(found.plan.timeout * 1000)
    return RunFrame(place, caller, deadline=span and start + span, span=span)


def prepare(
    engine: Engine, run_id: str, launch: Launch, generation: int, route: str | None = None, wake: int = 0
) -> tuple[Birth, dict[str, bytes]]:
    found = engine.library.find(launch.workflow, launch.version, generation)
    engine.library.require_children(found.plan, generation)
    plan, now, lane = found.plan, engine.connection.now(), fields.MAIN_LANE
    header = Header(plan.name, plan.version, found.digest, now, lane, correlation_id=launch.correlation_id)
    frame = run_frame(found, "", max(now, wake))
    spot = Spot(RunRef("", found.digest, generation, now), found.digest, f"{lane}.", plan.body.id, data=launch.data)
    writes = first_fields(found, launch, "", header)
    writes[fields.CURSOR + lane] = records.encode(Cursor(spot, [frame]))
    birth = Birth(
        run=run_id,
        names=[plan.name, *plan.aliases],
        fingerprint=digest(_in_order([plan.name, launch.input])),
        result_key=engine.backend.get_key_for_task(run_id).decode(),
        route=route or engine.router.route(),
        label=plan.name,
        writes=len(writes),
        deadline=frame.deadline,
        wake=wake,
    )
    return birth, writes
