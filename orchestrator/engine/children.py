"""Child runs. A child takes over its caller's lane and lives in the root run's keys, so it costs no message of its
own, and it is cancelled, retried and expired with its parent."""

from msgspec.structs import replace

from orchestrator.engine import births, calls, run_limits
from orchestrator.engine.cursor import Spot
from orchestrator.engine.walk import Walk
from orchestrator.plan import Child, Launch
from orchestrator.store import fields
from orchestrator.store.records import Header


def enter(walk: Walk, node: Child) -> None:
    frame = walk.open(node)
    walk.read_input(node, frame)
    calls.limit_time(walk, frame, from_now=frame.rules.timeout if frame.rules else 0)


def resume(walk: Walk, node: Child) -> None:
    frame = walk.top
    if frame.attempt.wake > walk.clock():
        walk.rest("waiting", node, frame.place, wake=frame.attempt.wake)
    else:
        start(walk, node.launch(walk, walk.ledger.value(fields.INPUT + frame.key)))


def start(walk: Walk, launch: Launch) -> None:
    frame, caller = walk.top, walk.spot
    depth, run, place, now = walk.deeper(), caller.run, frame.place, walk.clock()
    found = walk.engine.library.find(launch.workflow, launch.version, run.generation)
    header = Header(found.plan.name, found.plan.version, found.digest, now, walk.lane, walk.count, parent=run.place)
    walk.ledger.writes |= births.first_fields(found, launch, place, header)
    assert frame.entry
    frame.begun = frame.entry.has_child = True
    walk.ledger.entries[frame.key] = frame.entry
    walk.cursor.frames.append(births.run_frame(found, place, now, caller))
    child = replace(run, place=place, plan=found.digest)
    walk.cursor.spot = Spot(child, found.digest, f"{place}_", found.plan.body.id, depth=depth, data=launch.data)
    if found.plan.limit:
        run_limits.ask(walk)
