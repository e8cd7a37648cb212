"""The worker's side of a script's `fetch` and `setTimeout`. The script's side is globals.js."""

import heapq
import math
import queue
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from orchestrator.actions import http
from orchestrator.plan import Fault, StepStatus
from orchestrator.values import Json

_FETCHES_AT_ONCE = 32
_LONGEST_NAP_SECONDS = 60


class Host:
    """Starts what one script asks for, and reports each thing as soon as it ends."""

    def __init__(self, timeout: float) -> None:
        self._deadline = time.monotonic() + timeout if timeout else math.inf
        self._pool = ThreadPoolExecutor(_FETCHES_AT_ONCE, "fetch")
        self._fetched: queue.Queue[Future[Json]] = queue.Queue()
        self._timers: list[tuple[float, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def serve(self, questions: list[Json]) -> list[Json]:
        """The first answer is the next event. A question of null asks for that alone."""
        for question in filter(None, questions):
            if "request" in question:
                self._pool.submit(_fetch, question["id"], question["request"]).add_done_callback(self._fetched.put)
            else:
                heapq.heappush(self._timers, (time.monotonic() + question["delay"] / 1000, question["id"]))
        return [self._next_event(), *[None] * (len(questions) - 1)]

    def _next_event(self) -> Json:
        while (now := time.monotonic()) < self._deadline:
            due = self._timers[0][0] if self._timers else math.inf
            patience = min(due - now, self._deadline - now, _LONGEST_NAP_SECONDS)
            with suppress(queue.Empty):
                return self._fetched.get(timeout=max(0, patience)).result()
            if due <= time.monotonic():
                return {"id": heapq.heappop(self._timers)[1]}
        raise Fault("the script outlasted the workflow's _timeoutSeconds", kind="timeout", status=StepStatus.TIMED_OUT)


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
