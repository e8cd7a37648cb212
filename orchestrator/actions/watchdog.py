"""Ends HTTP exchanges that are overdue or no longer wanted. A socket's own timeout starts again with every byte."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache

from orchestrator.actions import cancellation
from orchestrator.plan import Fault

_TICK_SECONDS = 1.0
# An answer that is a little late becomes the step's late outcome, which saves a retry from repeating the request.
_GRACE_TICKS = 4
_DEFAULT_SILENCE_SECONDS = 30
_UNWANTED = "was given up, because its step was cancelled or timed out"


class Exchange:
    """One request with its redirects. Its connections say which socket it is using."""

    def __init__(self, is_cancelled: Callable[[], bool], read_timeout: float, total_timeout: float) -> None:
        self.is_server_silent = False  # it has the whole request, and has sent nothing yet
        self.why_cut = ""
        self._total_timeout = total_timeout
        self._is_cancelled = is_cancelled
        self._is_unwanted = False
        self._began = time.monotonic()
        self._grace = _GRACE_TICKS
        self._silence = read_timeout or _DEFAULT_SILENCE_SECONDS
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def use(self, sock: socket.socket | None) -> None:
        """None before a socket goes back to the pool, where another step may take it."""
        with self._lock:
            self._socket = sock
        if sock and self.why_cut:
            raise ConnectionAbortedError

    def stop_if_unwanted(self) -> None:
        with suppress(Exception):  # while Redis cannot say, the step counts as wanted
            if self._is_cancelled():
                self._cut(_UNWANTED)
        if self.why_cut:
            raise ConnectionAbortedError

    def tick(self) -> None:
        age = time.monotonic() - self._began
        if 0 < self._total_timeout <= age:
            self._cut("timed out")
        elif not self._is_unwanted:
            self._is_unwanted = age >= _TICK_SECONDS and self._is_cancelled()
        elif self.is_server_silent and self._silence > 0:
            self._silence -= _TICK_SECONDS  # it may be making the payment, and has its read timeout for that
        else:
            self._grace -= 1
            if self._grace <= 0:
                self._cut(_UNWANTED)

    def _cut(self, why: str) -> None:
        with self._lock, suppress(OSError):
            self.why_cut = why
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)


class _Watchdog:
    """One thread for a process's exchanges, which lives while there are any."""

    def __init__(self) -> None:
        self._exchanges: set[Exchange] = set()
        self._is_awake = False
        self._lock = threading.Lock()

    def add(self, exchange: Exchange) -> None:
        with self._lock:
            if not self._is_awake:
                threading.Thread(target=self._watch, name="http watchdog", daemon=True).start()
                self._is_awake = True
            self._exchanges.add(exchange)

    def remove(self, exchange: Exchange) -> None:
        with self._lock:
            self._exchanges.discard(exchange)

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                exchanges = list(self._exchanges)
                if not exchanges:
                    self._is_awake = False
                    return
            for exchange in exchanges:
                with suppress(Exception):  # while Redis cannot say, the step counts as wanted
                    exchange.tick()


@cache
def _watchdog(process: int) -> _Watchdog:
    return _Watchdog()


current: ContextVar[Exchange] = ContextVar("HTTP exchange")


@contextmanager
def watching(request: object, read_timeout: float, total_timeout: float) -> Iterator[None]:
    """Raises Fault if the exchange was cut, since a body that ends with its connection would pass for a whole one."""
    running, watchdog = cancellation.current.get(), _watchdog(os.getpid())
    exchange = Exchange(running.is_cancelled if running else bool, read_timeout, total_timeout)
    if running or total_timeout:
        watchdog.add(exchange)
    token = current.set(exchange)
    try:
        yield
    finally:
        current.reset(token)
        watchdog.remove(exchange)
        if exchange.why_cut:
            raise Fault(f"{request} {exchange.why_cut}", kind="http") from None
