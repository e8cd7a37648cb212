"""Waiting until a run ends or blocks, with no thread held.

Redis tells of a run's end and of a WAIT that opens. Nothing tells of a task's end or a child run's, since that would
cost every step a command, so a caller who waits for one of those looks again now and then.
"""

import asyncio
import time
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool

from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import watcher
from orchestrator.errors import StoreUnavailable

_WAITS = f"{records.ID_SEPARATOR}waits"  # what commit.lua adds to the channel of a run's end, for its WAITs
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0  # between those, a tenth of the time that has passed
_REST = 4  # times as long as a look took, so that a wide run cannot keep the server busy

_watches: dict[str, tuple[set[asyncio.Event], list[Future[Any]]]] = {}  # by root run
_stopping = asyncio.Event()


def stop() -> None:
    """End every wait as if its time were up, so that each caller learns its run's id before the server goes."""
    _stopping.set()
    for events, _ in _watches.values():
        _nudge(asyncio.get_running_loop(), events)


async def until_blocked(run_id: str, ended: Collection[str], seconds: float) -> records.Standing | None:
    """How the run stands once it has ended or blocked, or None when the time is up. An outage is waited out."""
    began, root = time.monotonic(), records.split_id(run_id)[0]
    with _news_of(root) as news:
        while True:
            news.clear()
            looked, must_poll = time.monotonic(), bool(ended) or root != run_id
            try:
                standing = await run_in_threadpool(records.standing, current_engine(), run_id, ended)
                if standing.step or not standing.is_live:
                    return standing
            except StoreUnavailable:
                must_poll = True
            now = time.monotonic()
            if (left := began + seconds - now) <= 0 or _stopping.is_set():
                return None
            await asyncio.sleep(rest := min(left, _REST * (now - looked), _LONGEST_PAUSE))
            pause = min(max(_SHORTEST_PAUSE, (now - began) / 10), _LONGEST_PAUSE) if must_poll else left
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), min(pause, left - rest))


@contextmanager
def _news_of(root: str) -> Iterator[asyncio.Event]:
    """Set whenever there may be news, as there may once a subscription begins. A run's callers share one watch."""
    if root not in _watches:
        events = set[asyncio.Event]()
        nudge = partial(_nudge, asyncio.get_running_loop(), events)
        _watches[root] = events, [watcher.watch(current_engine(), root + kind, nudge) for kind in ("", _WAITS)]
    events, futures = _watches[root]
    events.add(news := asyncio.Event())
    try:
        yield news
    finally:
        events.remove(news)
        if not events:
            del _watches[root]
            for future in futures:
                future.cancel()


def _nudge(loop: asyncio.AbstractEventLoop, events: set[asyncio.Event]) -> None:
    """On the watcher's thread. It gives no answer, so the watch goes on."""
    for event in events.copy():
        loop.call_soon_threadsafe(event.set)
