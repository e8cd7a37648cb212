"""The first state of a run."""

from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.plans import Found
from orchestrator.engine.runtime.routing import with_priority
from orchestrator.plan import Fault, Launch, Polling, StepStatus, Workflow
from orchestrator.plan.source import digest
from orchestrator.spelling import misspellings
from orchestrator.store import listing
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import Cursor, ProgramCounter, RunFrame, RunRef
from orchestrator.store.format.ids import MAIN_LANE, NEVER, ROOT, Millis, Position, after
from orchestrator.store.format.records import Header
from orchestrator.store.format.states import Alert
from orchestrator.store.requests import NewRun
from orchestrator.values import NOTHING, Json, find_key, serialize

_in_order = msgspec.json.Encoder(order="sorted", enc_hook=attrgetter("content")).encode
_PLAIN = Polling()


class Origin(NamedTuple):
    """What a run takes from whoever starts it, and hands on to the runs that it starts."""

    generation: int  # of the catalog
    headers: dict[str, Json]
    priority: int | None
    polling: Polling | None = None
    masked_keys: frozenset[str] = frozenset()


def polling_of(launch: Launch, inherited: Polling | None) -> Polling | None:
    """That of a new run, which has whatever its start does not replace."""
    polling = inherited if launch.domains is None else replace(inherited or _PLAIN, domains=launch.domains)
    return None if polling == _PLAIN else polling


def _with_polling(run: RunRef, polling: Polling | None) -> RunRef:
    return replace(run, has_polling=True, is_test=polling.performed is not None) if polling else run


def child_of(caller: RunRef, caller_plan: Workflow, position: Position, header: Header) -> RunRef:
    masks = tuple(sorted(caller.masked_keys(caller_plan.masked_keys)))
    child = replace(caller, position=position, plan=header.plan, version=header.started, inherited_masks=masks)
    return _with_polling(child, header.polling)


def first_writes(found: Found, launch: Launch, position: Position, header: Header) -> dict[str, bytes]:
    """What a root run and a child run both begin with. Raises Fault for an input that the plan refuses."""
    plan = found.plan
    if not launch.handles_failure:  # that has the failed run's input, and a refund must not hang on its spelling
        _refuse_misspelt_input(plan, launch)
    header.masked_keys = sorted(plan.masked_keys.union(header.masked_keys or ()))
    writes = fields.HEADER.write(position, header)
    writes |= fields.RUN_INPUT.write(position, plan.fill_input(launch.input) if plan.fill_input else launch.input)
    return writes | {fields.SOURCE.name(found.digest): found.inline} if found.inline else writes


def _refuse_misspelt_input(plan: Workflow, launch: Launch) -> None:
    if not isinstance(given := launch.input, dict):
        return
    known = plan.inputs_read.union(plan.inputs)
    absent = [name for name in plan.inputs if find_key(given, name) is NOTHING]
    for slip in chain(launch.slips, misspellings(given, absent) if absent else ()):
        if slip.meant in known and slip.written not in known:
            cause = f"the input has {slip.written!r}, and {plan.name!r} takes {slip.meant!r}; correct it, or give both"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)


def run_frame(plan: Workflow, position: Position, start: Millis, caller: ProgramCounter | None = None) -> RunFrame:
    """The frame that holds a run's deadline and its alert."""
    frame = RunFrame(position, caller, after(start, plan.timeout) if plan.timeout else NEVER, int(plan.timeout * 1000))
    if plan.alert_after:
        text = f"{plan.name} has taken more than its {plan.alert_after:g} s"
        frame.alert = Alert(at=after(start, plan.alert_after), text=text)
    return frame


def names_of(plan: Workflow, correlation_id: str | None) -> list[str]:
    """What a root run is listed under."""
    return [plan.name, *plan.aliases, *listing.correlation_names(correlation_id)]


def prepare(
    engine: Engine, run_id: str, launch: Launch, origin: Origin, route: str | None = None, wake: Millis = NEVER
) -> tuple[NewRun, dict[str, bytes]]:
    """The request and the writes that record a root run."""
    found = engine.plans.find(launch.workflow, launch.version, origin.generation)
    plan, now = found.plan, engine.connection.now()
    engine.plans.require_children(plan, origin.generation)
    header = Header(plan.name, plan.version, found.digest, now, MAIN_LANE, correlation_id=launch.correlation_id)
    frame = run_frame(plan, ROOT, max(now, wake))
    header.polling, header.masked_keys = polling_of(launch, origin.polling), sorted(origin.masked_keys)
    run = RunRef(ROOT, found.digest, origin.generation, now, origin.priority, bool(origin.headers))
    run = _with_polling(replace(run, inherited_masks=tuple(header.masked_keys)), header.polling)
    pc = ProgramCounter(run, found.digest, f"{MAIN_LANE}.", plan.body.id, data=launch.data)
    writes, given = first_writes(found, launch, ROOT, header), [plan.name, launch.input]
    if launch.arguments is not None:
        encoded = serialize(launch.arguments)
        pc.arguments, given = digest(encoded), [*given, launch.arguments]
        writes[fields.KEPT.name(pc.arguments)] = encoded
    writes |= fields.CURSOR.write(MAIN_LANE, Cursor(pc, [frame])) | fields.FIRST.write(ROOT, pc)
    if origin.headers:
        writes |= fields.HEADERS.write("", origin.headers)
    new = NewRun(
        run=run_id,
        names=names_of(plan, launch.correlation_id),
        fingerprint=digest(_in_order(given)),
        result_key=engine.backend.get_key_for_task(run_id).decode(),
        route=with_priority(route or engine.router.route(), origin.priority),
        label=plan.name,
        writes=len(writes),
        deadline=frame.deadline,
        wake=wake,
        alerts=[frame.alert] if frame.alert else [],
        handles_failure=launch.handles_failure,
    )
    return new, writes
