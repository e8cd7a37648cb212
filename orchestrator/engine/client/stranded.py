"""Steps that wait on a Celery queue whose workers have gone, and that a poller would take."""

from itertools import islice

from orchestrator.engine.execution.onward import drive_on
from orchestrator.engine.runtime.engine import Engine
from orchestrator.store.backlogs import waiting_on
from orchestrator.store.format import fields
from orchestrator.store.format.ids import Position
from orchestrator.store.offers import ACTIVE_MS
from orchestrator.store.reader import RunReader

_LOOKED_AT = 1000  # of each queue's lanes, in one round


def offer_stranded(engine: Engine) -> None:
    """Offer some of them to pollers."""
    lately, router = engine.connection.now() - ACTIVE_MS, engine.router
    polled = {poll.queue.task for poll in engine.offers.poll_data() if poll.time > lately}
    if not (polled := polled and polled - router.live_tasks()):
        return
    for route in (route for route in engine.workers.routes() if not router.consumers(route)):
        for run, id in list(islice(waiting_on(engine.connection, route), _LOOKED_AT)):
            lane = RunReader(engine.store, run).get(fields.LANE, id)
            if not lane or lane.state != "ready" or lane.events or lane.alone:
                continue
            if not lane.count or any(task in polled for task, _ in lane.open_steps[-1:]):  # or it has yet to say
                drive_on(engine, run, Position(lane.target))
