"""The state of the whole fleet, for its monitoring."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import queue_of
from orchestrator.record import Measurements, PolledLoad, QueueLoad, RunStatus, TaskQueue, UnderWay
from orchestrator.store import metrics
from orchestrator.store.catalog import WORKFLOW
from orchestrator.store.format import fields, ids
from orchestrator.store.reader import RunReader


def measure(engine: Engine) -> Measurements:
    """Every registered workflow is in it from the start, so that its first failure is seen as a rise."""
    engine.catalog.generation()  # refuses a newer format, and sets the clock
    (runs, steps), under_way = metrics.ends(engine.connection), _under_way(engine)
    for name in [*engine.catalog.versions(WORKFLOW), *(name for name, _ in under_way)]:
        runs.setdefault(name, metrics.no_ends())
    return Measurements(runs, steps, _queues(engine), under_way, len(engine.workers.live()), polled_queues(engine))


def polled_queues(engine: Engine) -> dict[TaskQueue, PolledLoad]:
    """Those that have steps, and those that have been polled."""
    offers, found = engine.offers, {}
    running, polls = offers.polled_by_queue(), {poll.queue: poll.time for poll in offers.poll_data()}
    filled = dict.fromkeys(offers.queues())
    for queue in islice(dict.fromkeys([*filled, *running, *polls]), metrics.MOST_NAMES):
        first, now = offers.first(queue) if queue in filled else None, engine.connection.now()
        waiting, longest = (offers.size(queue), max(0, now - first.since) / 1000) if first else (0, 0)
        last_poll = max(0, now - polls[queue]) / 1000 if queue in polls else None
        found[queue] = PolledLoad(waiting, running[queue], longest, last_poll)
    return found


def _under_way(engine: Engine) -> dict[tuple[str, RunStatus], UnderWay]:
    found: dict[tuple[str, RunStatus], UnderWay] = {}
    now = engine.connection.now()
    for status in (RunStatus.RUNNING, RunStatus.PAUSED):
        for name, started in metrics.started(engine.connection, status):
            key = (name if (name, status) in found or len(found) < metrics.MOST_NAMES else metrics.OTHER), status
            runs, oldest = found.get(key, (0, 0))
            found[key] = UnderWay(runs + 1, max(oldest, (now - started) / 1000))
    return found


def _queues(engine: Engine) -> dict[str, QueueLoad]:
    waiting, slots, longest = Counter[str](), Counter[str](), defaultdict[str, float](float)
    for worker in engine.workers.live():
        slots.update(dict.fromkeys(worker.queues, worker.slots))
    for backlog in engine.workers.backlogs():
        queue = queue_of(backlog.route)
        waiting[queue] += backlog.steps
        longest[queue] = max(longest[queue], (engine.connection.now() - backlog.since) / 1000)
        slots[queue] = slots[queue] or sum(worker.slots for worker in engine.router.consumers(backlog.route))
    running = Counter(map(queue_of, _running(engine)))
    return {
        queue: QueueLoad(waiting[queue], running[queue], longest[queue], slots[queue]) for queue in {*slots, *running}
    }


def _running(engine: Engine) -> Iterator[str]:
    """The route of each step that is running."""
    for run, names in engine.workers.claimed_lanes().items():
        reader = RunReader(engine.store, run)
        for id, lane in zip(names, reader.get_many(fields.LANE, names), strict=True):
            if lane and lane.state == "running":  # a branch that was handed over has its fork's
                yield lane.route or reader.require(fields.FIRST_ROUTES, ids.fork_of(id))[0][0]
