"""The worker's side of a script's `fetch` and `setTimeout`. The script's side is globals.js."""

import heapq
import math
import queue
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Self

from orchestrator.actions import http
from orchestrator.actions.cancellation import is_cancelled
from orchestrator.plan import Fault
from orchestrator.values import Json

_FETCHES_AT_ONCE = 32
_CANCELLATION_POLL_SECONDS = 0.5


class Host:
    """Starts what one script asks for, and reports each thing as soon as it ends."""

    def __init__(self) -> None:
        self._next_poll = time.monotonic() + _CANCELLATION_POLL_SECONDS
        self._pool = ThreadPoolExecutor(_FETCHES_AT_ONCE, "fetch")
        self._fetched: queue.Queue[Future[Json]] = queue.Queue()
        self._timers: list[tuple[float, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def serve(self, questions: list[Json]) -> list[Json]:
        """The first answer is the next event. A question of null asks for that alone."""
        if any(question and "request" in question for question in questions):
            self._stop_if_cancelled()
        for question in filter(None, questions):
            if "request" in question:
                # In the step's context, so that the request ends if the step is cancelled.
                fetching = self._pool.submit(copy_context().run, _fetch, question["id"], question["request"])
                fetching.add_done_callback(self._fetched.put)
            else:
                heapq.heappush(self._timers, (time.monotonic() + question["delay"] / 1000, question["id"]))
        return [self._next_event(), *[None] * (len(questions) - 1)]

    def _next_event(self) -> Json:
        while True:
            if time.monotonic() >= self._next_poll:
                self._stop_if_cancelled()
            due = self._timers[0][0] if self._timers else math.inf
            with suppress(queue.Empty):
                return self._fetched.get(timeout=max(0, min(due, self._next_poll) - time.monotonic())).result()
            if due <= time.monotonic():
                return {"id": heapq.heappop(self._timers)[1]}

    def _stop_if_cancelled(self) -> None:
        """Waiting is not computing, so no other limit ends a script that polls for ever."""
        if is_cancelled():
            raise Fault("the script was stopped, because its task was cancelled")
        self._next_poll = time.monotonic() + _CANCELLATION_POLL_SECONDS


def _fetch(id: int, asked: Json) -> Json:
    request = http.Request(
        url=asked["url"],
        method=asked["method"],
        headers=asked["headers"],
        body=asked["body"],
        follow_redirects=asked["follow"],
    )
    try:
        response = http.send(request)
    except Fault as fault:
        return {"id": id, "error": str(fault)}
    headers = {name: ", ".join(values) for name, values in response.headers.items()}
    return {"id": id, "status": response.status, "reason": response.reason, "headers": headers, "text": response.text}
