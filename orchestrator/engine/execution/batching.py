"""Whether a step runs in the message at hand, or is sent in one of its own, which Flower shows by name."""

import time

from orchestrator.engine.interpreter.advance import SLICE_SECONDS
from orchestrator.engine.interpreter.lane import ActiveLane, RunCall
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import queue_of
from orchestrator.store.format.states import Lane

_MESSAGE_SECONDS = 0.4  # then it begins nothing more, since the store cannot see whether a plain Celery task is waiting
_QUICK_SECONDS = 0.1
_STEPS_SENT_SINGLY = 8  # further into a sequence, as in a wide fork, quick steps share a message


class Batch:
    """The steps that one message runs. For a slice of time it stays near its lane, and then it yields to another."""

    def __init__(self, engine: Engine) -> None:
        self._engine, now = engine, time.monotonic()
        self._slice_ends, self._ends = now + SLICE_SECONDS, now + max(SLICE_SECONDS, _MESSAGE_SECONDS)
        self._has_yielded, self._lane_began = False, now
        self.lanes = 0  # that it has had
        self.has_worked = False  # on the last of them
        self._route = self.queue = ""  # that the message came by

    def begin(self, lane: Lane) -> None:
        if not self.lanes:
            self._route = lane.route or self._engine.router.route()
            self.queue = queue_of(self._route)
        self._lane_began = time.monotonic()
        if self._has_yielded:
            self._slice_ends, self._has_yielded = min(self._lane_began + SLICE_SECONDS, self._ends), False
        self.lanes, self.has_worked = self.lanes + 1, False

    def includes(self, lane: ActiveLane, call: RunCall) -> bool:
        is_same_queue = queue_of(call.move.route) == self.queue
        if not self.has_worked:
            return is_same_queue or lane.claimed.target == call.frame.position
        is_quick = lane.cursor.is_wide or lane.pending.entry_count > _STEPS_SENT_SINGLY
        return is_same_queue and is_quick and time.monotonic() < self._slice_ends

    def stays(self) -> bool:
        """Whether it will take a lane near its last."""
        return time.monotonic() < self._slice_ends

    def offer_slot(self, lane: ActiveLane) -> None:
        """Tell the coming commit whether this message will take another lane."""
        now, request = time.monotonic(), lane.pending.request
        # Beside a slow step a message costs little, and one that has only opened a fork leaves that to its chord.
        is_worth_a_message = now >= self._lane_began + _QUICK_SECONDS or (
            request.opens and self.lanes == 1 and not self.has_worked
        )
        if now < self._ends and (lane.cursor.is_wide or not is_worth_a_message) and not self._engine.claims.is_stopping:
            request.take = self._route
            request.yields = self._has_yielded = now >= self._slice_ends
