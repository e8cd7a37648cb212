"""Polls that wait. They hold no thread, and ask Redis only when it has said that their queue is no longer empty."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.concurrency import run_in_threadpool

from orchestrator.api import current_engine
from orchestrator.engine.client import polling
from orchestrator.engine.client.polling import PolledTask
from orchestrator.record import TaskQueue

_ASK_SECONDS = 1  # a polled queue is asked this often anyway, for its poll data and in case some news was lost
_NEWS_SECONDS = 0.05  # a shorter poll could be over before it had heard of a task that is there, so it always asks
_LINES_KEPT = 1000


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class _Line:
    """The polls that wait for one queue. One is woken at a time, and wakes the next if it has left any task."""

    def __init__(self) -> None:
        self.news, self.empty_at = 1, 0  # how often there has been news, and as of when the queue was seen empty
        self.noted = -float("inf")
        self.waiting: dict[asyncio.Future[None], None] = {}

    @property
    def is_empty(self) -> bool:
        return self.empty_at == self.news

    def takes_note(self) -> bool:
        """Whether the poll that is about to ask is the one of this second that shows in the poll data."""
        if is_due := time.monotonic() >= self.noted + _ASK_SECONDS:
            self.noted = time.monotonic()
        return is_due

    def wake_first(self) -> None:
        if woken := next((one for one in self.waiting if not one.done()), None):
            _wake(woken)

    async def wait(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[None] = loop.create_future()
        timer = loop.call_later(seconds, _wake, woken)
        self.waiting[woken] = None
        try:
            await woken
        finally:
            timer.cancel()
            del self.waiting[woken]


class LongPolls:
    def __init__(self) -> None:
        self._lines: dict[TaskQueue, _Line] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> None:
        """From here on the API is in use, so a task that no Celery worker has is offered to pollers."""
        polling.serve(current_engine(), self._on_offer)

    def _on_offer(self, queue: TaskQueue | None) -> None:
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.tell, queue)

    def tell(self, queue: TaskQueue | None) -> None:
        """Wake a poll of a queue that is no longer empty, or with None of each queue."""
        for line in self._lines.values() if queue is None else filter(None, [self._lines.get(queue)]):
            line.news += 1
            line.wake_first()

    def _line(self, queue: TaskQueue) -> _Line:
        if queue not in self._lines:
            if len(self._lines) >= _LINES_KEPT:
                lately = time.monotonic() - 60
                self._lines = {name: line for name, line in self._lines.items() if line.noted > lately}
            self._loop, self._lines[queue] = asyncio.get_running_loop(), _Line()
        return self._lines[queue]

    def takes_note(self, queue: TaskQueue) -> bool:
        """For a poll that does not wait. It may be called from any thread."""
        return queue not in self._lines or self._lines[queue].takes_note()

    async def poll(
        self, queue: TaskQueue, worker: str, count: int, seconds: float, has_gone: Callable[[], Awaitable[bool]]
    ) -> list[PolledTask]:
        """Claim tasks as soon as there are any, unless the poller `has_gone` by then."""
        line, ends, must_ask = self._line(queue), time.monotonic() + seconds, seconds < _NEWS_SECONDS
        try:
            while True:
                is_noted, news = line.takes_note(), line.news
                if must_ask or is_noted or not line.is_empty:
                    ask = partial(polling.poll, current_engine(), queue, worker, count, is_noted=is_noted)
                    tasks, has_more = await run_in_threadpool(ask)
                    line.empty_at, must_ask = 0 if has_more else max(line.empty_at, news), False
                    if tasks:
                        return tasks
                if line.is_empty:
                    await line.wait(min(ends, line.noted + _ASK_SECONDS) - time.monotonic())
                if (line.is_empty and time.monotonic() >= ends) or time.monotonic() > ends + 1 or await has_gone():
                    return []
        finally:
            if not line.is_empty:
                line.wake_first()


long_polls = LongPolls()
