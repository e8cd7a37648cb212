"""Waiting for many runs at once, with one thread and one subscription in a process."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice
from typing import Any

import redis

from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import StoreUnavailable

Meta = dict[str, Any]
Reader = Callable[[], Meta | None]  # how a run has ended, if it has

OUTAGE = (redis.ConnectionError, redis.TimeoutError, StoreUnavailable)
RECONNECT_SECONDS = 0.2
_LISTEN_SECONDS = 0.01  # and then it looks for new waiters
_SILENCE_SECONDS = 5  # after which the subscription must answer a ping
_AT_ONCE = 256  # the runs whose ends share one wait for a replica


def watch(engine: Engine, run_id: str, read: Reader) -> Future[Meta]:
    """The end of a run. Cancelling the future ends this wait alone."""
    return _watcher(engine, os.getpid()).add(engine.backend.get_key_for_task(run_id), read)


class _Watcher:
    """Its thread lives for as long as anybody waits."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._waiters: dict[bytes, dict[Future[Meta], Reader]] = {}  # by the channel that tells of their run's end
        self._changed: set[bytes] = set()  # the channels that have gained a waiter or lost their last
        self._is_running = False

    def add(self, channel: bytes, read: Reader) -> Future[Meta]:
        future: Future[Meta] = Future()
        future.add_done_callback(lambda _: self._remove(channel, future))
        with self._lock:
            self._waiters.setdefault(channel, {})[future] = read
            self._changed.add(channel)
            if not self._is_running:
                threading.Thread(target=self._run, name="orchestrator-watcher", daemon=True).start()
                self._is_running = True
        return future

    def _remove(self, channel: bytes, future: Future[Meta]) -> None:
        with self._lock:
            del self._waiters[channel][future]
            if not self._waiters[channel]:
                del self._waiters[channel]
                self._changed.add(channel)

    def _run(self) -> None:
        while True:
            with self._lock:
                self._changed, self._is_running = set(self._waiters), bool(self._waiters)
                if not self._is_running:
                    return
            try:
                with closing(self._engine.connection.client.pubsub()) as listener:
                    self._listen(listener)
            except OUTAGE:
                self._engine.connection.drop_links()
                time.sleep(RECONNECT_SECONDS)
            except Exception as error:
                for future in self._of(*list(self._waiters)):
                    _settle(future.set_exception, error)

    def _listen(self, listener: Any) -> None:
        """A run is read once Redis has confirmed its subscription, so that no end falls between the two."""
        heard, has_pinged = time.monotonic(), False
        while self._waiters:
            with self._lock:
                changed, self._changed = self._changed, set()
                wanted = {channel for channel in changed if channel in self._waiters}
            if wanted:
                listener.subscribe(*wanted)
            if changed - wanted:
                listener.unsubscribe(*changed - wanted)
            if first := listener.get_message(timeout=_LISTEN_SECONDS):
                messages = [first, *islice(iter(listener.get_message, None), _AT_ONCE)]
                self._look({one["channel"] for one in messages if one["type"] in ("subscribe", "message")})
                heard, has_pinged = time.monotonic(), False
            elif time.monotonic() > heard + _SILENCE_SECONDS:
                if has_pinged:
                    raise redis.TimeoutError
                listener.ping()
                heard, has_pinged = time.monotonic(), True

    def _of(self, *channels: bytes) -> dict[Future[Meta], Reader]:
        with self._lock:
            return {future: read for one in channels for future, read in self._waiters.get(one, {}).items()}

    def _look(self, channels: set[bytes]) -> None:
        for future, meta in self._engine.connection.confirmed(partial(self._ends, channels)).items():
            _settle(future.set_result, meta)

    def _ends(self, channels: set[bytes]) -> dict[Future[Meta], Meta]:
        ends = {}
        for channel in channels:
            for future, read in self._of(channel).items():  # each gets an output of its own, which it may change
                try:
                    if not (meta := read()):
                        break
                    ends[future] = meta
                except OUTAGE:
                    raise
                except Exception as error:
                    _settle(future.set_exception, error)
        return ends


def _settle(give: Callable[[Any], None], outcome: Any) -> None:
    with suppress(InvalidStateError):  # it has just been cancelled
        give(outcome)


@cache
def _watcher(engine: Engine, process: int) -> _Watcher:
    return _Watcher(engine)
