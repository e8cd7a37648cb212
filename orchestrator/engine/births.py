"""The first state of a run."""

from operator import attrgetter
from typing import NamedTuple

import msgspec

from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import Cursor, RunFrame, RunRef, Spot
from orchestrator.engine.library import Found
from orchestrator.engine.routing import with_priority
from orchestrator.plan import Fault, Launch, StepStatus, Workflow
from orchestrator.plan.source import digest
from orchestrator.spelling import misspelling
from orchestrator.store import fields, records
from orchestrator.store.records import Header
from orchestrator.store.shapes import Alert, Birth
from orchestrator.values import NOTHING, Json, find_key, serialize

_in_order = msgspec.json.Encoder(order="sorted", enc_hook=attrgetter("content")).encode


class Origin(NamedTuple):
    """What a run takes from whoever starts it, and hands on to the runs that it starts."""

    generation: int  # of the catalog
    headers: dict[str, Json]
    priority: int | None


def first_fields(found: Found, launch: Launch, place: str, header: Header) -> dict[str, bytes]:
    """What a root run and a child run both begin with. Raises Fault for an input that the plan refuses."""
    fill = found.plan.fill_input
    if not launch.handles_failure:  # that has the failed run's input, and a refund must not hang on its spelling
        _refuse_misspelt_input(found.plan, launch.input)
    header.masked_keys = sorted(found.plan.masked_keys)
    writes = {
        fields.HEADER + place: records.encode(header),
        fields.RUN_INPUT + place: serialize(fill(launch.input) if fill else launch.input),
    }
    if found.inline:
        writes[fields.SOURCE + found.digest] = found.inline
    return writes


def _refuse_misspelt_input(plan: Workflow, given: Json) -> None:
    if plan.inputs and isinstance(given, dict):
        absent = [name for name in plan.inputs if find_key(given, name) is NOTHING]
        if slip := absent and misspelling((key for key in given if key not in plan.inputs), absent):
            cause = f"the input has {slip.written!r}, and {plan.name!r} takes {slip.meant!r}; correct it, or give both"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)


def run_frame(found: Found, place: str, start: int, caller: Spot | None = None) -> RunFrame:
    plan, span = found.plan, int(found.plan.timeout * 1000)
    frame = RunFrame(place, caller, deadline=span and start + span, span=span)
    if plan.alert_after:
        text = f"{plan.name} has taken more than its {plan.alert_after:g} s"
        frame.alert = Alert(at=start + int(plan.alert_after * 1000), text=text)
    return frame


def prepare(
    engine: Engine, run_id: str, launch: Launch, origin: Origin, route: str | None = None, wake: int = 0
) -> tuple[Birth, dict[str, bytes]]:
    found = engine.library.find(launch.workflow, launch.version, origin.generation)
    engine.library.require_children(found.plan, origin.generation)
    plan, now, lane = found.plan, engine.connection.now(), fields.MAIN_LANE
    header = Header(plan.name, plan.version, found.digest, now, lane, correlation_id=launch.correlation_id)
    frame = run_frame(found, "", max(now, wake))
    run = RunRef("", found.digest, origin.generation, now, origin.priority, bool(origin.headers))
    writes = first_fields(found, launch, "", header)
    spot = Spot(run, found.digest, f"{lane}.", plan.body.id, data=launch.data)
    writes[fields.CURSOR + lane] = records.encode(Cursor(spot, [frame]))
    if origin.headers:
        writes[fields.HEADERS] = serialize(origin.headers)
    birth = Birth(
        run=run_id,
        names=[plan.name, *plan.aliases],
        fingerprint=digest(_in_order([plan.name, launch.input])),
        result_key=engine.backend.get_key_for_task(run_id).decode(),
        route=with_priority(route or engine.router.route(), origin.priority),
        label=plan.name,
        writes=len(writes),
        deadline=frame.deadline,
        wake=wake,
        alerts=[frame.alert] if frame.alert else [],
        handles_failure=launch.handles_failure,
    )
    return birth, writes
