"""Whether a step runs in the message at hand, or is sent in one of its own, which Flower shows by name."""

import time

from orchestrator.engine.interpreter.advance import SLICE_SECONDS
from orchestrator.engine.interpreter.lane import ActiveLane, Next, RunCall
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import queue_of
from orchestrator.store.requests import Ready

_OVERTIME_SECONDS = 0.9  # while no other run is waiting; the store cannot see whether a plain Celery task is
_STEPS_SENT_SINGLY = 16  # further into a sequence, as in a wide fork, quick steps share a message


class Batch:
    """The steps that one message runs."""

    def __init__(self, engine: Engine) -> None:
        self._router = engine.router
        self._ends = time.monotonic() + SLICE_SECONDS
        self.has_worked = False
        self._route = self.queue = ""  # that the message came by

    def _note_route(self, lane: ActiveLane) -> None:
        if not self._route:
            self._route = lane.claimed.route or self._router.route()
            self.queue = queue_of(self._route)

    def includes(self, lane: ActiveLane, call: RunCall) -> bool:
        self._note_route(lane)
        is_same_queue, count = queue_of(call.move.route) == self.queue, lane.pending.entry_count
        if not self.has_worked:
            return is_same_queue or lane.claimed.target == call.frame.position
        # A branch that was handed over by a commit has had no message, and so no route. That commit had time left.
        has_time = (not lane.claimed.route and count == 1) or time.monotonic() < self._ends
        return is_same_queue and has_time and (lane.cursor.is_wide or count > _STEPS_SENT_SINGLY)

    def takes_next(self) -> tuple[bool, str]:
        """Whether it will, and else the route on which it will if no other run is waiting."""
        overtime = time.monotonic() - self._ends
        return overtime < 0, self._route if 0 <= overtime < _OVERTIME_SECONDS else ""

    def offer_slot(self, lane: ActiveLane, coming: Next) -> None:
        """In a wide fork, tell the coming commit whether this message will take the next branch."""
        if lane.cursor.is_wide:
            self._note_route(lane)
            request = lane.pending.request
            request.take, request.take_if_alone = self.takes_next()
            move = coming.move if isinstance(coming, RunCall) else coming
            if route := move.route if isinstance(move, Ready) else lane.claimed.route:
                request.slots = (route, self._router.slots(route))
