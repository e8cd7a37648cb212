"""How far a run has got, in steps that do work."""

from collections import Counter
from contextlib import suppress
from functools import cache, partial

from orchestrator.engine.records.definitions import NO_PLAN
from orchestrator.engine.records.rows import Rows
from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state.work import count_of, task_of
from orchestrator.plan import Step
from orchestrator.record import Progress
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import ROOT, LaneId
from orchestrator.store.format.records import Entry
from orchestrator.store.format.states import Counts


def progress(engine: Engine, run_id: str) -> Progress:
    """It reads the run's counts and the fleet's claims, so a wide run costs no more than a small one."""
    run = open_run(engine, run_id)
    of_root, own = run.reader.get_many(fields.COUNTS, [ROOT, run.position])
    counts = counted_from_record(run) if of_root is None else own or Counts()
    left = counts.total - counts.completed - counts.failed - counts.cancelled
    if not run.is_live:  # its cancellation may not have reached every lane yet
        return Progress(counts.total, counts.completed, counts.failed, 0, 0, counts.cancelled + left)
    running = min(left, len(_lanes_at_work(run)))
    return Progress(counts.total, counts.completed, counts.failed, running, left - running, counts.cancelled)


def _lanes_at_work(run: StoredRun) -> set[LaneId]:
    """The run's own lanes that hold a slot or are with a poller, themselves or through the branches of a child run."""
    names = run.engine.workers.claimed_lanes().get(run.reader.root, set())
    names |= run.engine.offers.polled_lanes(run.reader.root)
    lanes = zip(names, run.reader.get_many(fields.LANE, names), strict=True)
    fork_at = cache(partial(run.reader.get, fields.FORK))

    def own_lane(id: LaneId) -> LaneId | None:
        fork = fork_at(ids.fork_of(id))
        if id == run.header.lane or (fork and fork.in_run == run.position):
            return id
        return own_lane(ids.lane_of(fork.position)) if fork else None

    at_work = (id for id, lane in lanes if lane and lane.state in ("running", "polled") and not lane.awaits)
    return set(filter(None, map(own_lane, at_work)))


def counted_from_record(run: StoredRun) -> Counts:
    """For a run of format 1, which kept no counts. This reads every step."""
    rows, counts = Rows(run, None).of_run(), Counter[str]()
    last_attempts = {ids.place_of(row.entry.position): row.entry for row in rows}
    for entry in last_attempts.values():
        if does_work(run, entry):
            counts["total"] += 1
            counts[count_of(entry.status)] += not entry.status.is_open
    for fork in (row.fork for row in rows if row.fork):
        counts["total"] += fork.width - fork.admitted
        counts["cancelled"] += fork.width - fork.admitted if fork.is_over else 0
    return Counts(
        total=counts["total"], completed=counts["completed"], failed=counts["failed"], cancelled=counts["cancelled"]
    )


def does_work(run: StoredRun, entry: Entry) -> bool:
    with suppress(*NO_PLAN):
        node = run.definitions.plan(run.header.plan).nodes[ids.node_of(entry.position)]
        if isinstance(node, Step) and node.name and entry.name.startswith(node.name):
            return task_of(node) is not None
    return not entry.has_fork  # that of a generated branch, whose plan is dropped as it ends
