"""Whether a worker is taking messages, which its being alive does not show."""

import time
from typing import Any

from celery.worker import state

_STARVED_SECONDS = 10


class Intake:
    """Is asked about once a second, in the worker's main process."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._taken, self._since = 0, time.monotonic()

    def is_cut_off(self) -> bool:
        """It has lost its broker, and is trying to connect again."""
        return getattr(self._worker.consumer, "connection", None) is None

    def is_starved(self, slots: int) -> bool:
        """For a while it has had a free slot, and begun nothing."""
        if state.all_total_count[0] != self._taken or len(state.active_requests) >= slots:
            self._taken, self._since = state.all_total_count[0], time.monotonic()
        return time.monotonic() > self._since + _STARVED_SECONDS
