"""The values of runs that this process has read, so that many steps can read one large input at the cost of one.

Each is known by a key with a version, which changes whenever the value could, so nothing is ever invalidated.
"""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

from orchestrator.settings import settings
from orchestrator.store.cache import SizedCache
from orchestrator.values import Json

LARGE_BYTES = 64 * 1024
_SMALL_BYTES_KEPT = 8 * 1024 * 1024
_IDLE_SECONDS = 300  # after which a large value makes way, though there is room

Loaded = tuple[Json, bytes | None]  # a value and what it was decoded from, or None if it may not be kept


def _memory_of(encoded: bytes) -> int:
    """About what a value takes as Python objects."""
    return len(encoded) + 60 * (encoded.count(b",") + encoded.count(b"[")) + 180 * encoded.count(b"{")


class ValueCache:
    """Small values and large ones are kept apart, so that neither kind can push the other out."""

    def __init__(self) -> None:
        self._small = SizedCache(_SMALL_BYTES_KEPT)
        self.begin_process()

    def begin_process(self) -> None:
        """A fork may have copied a lock that another thread held."""
        self._large: OrderedDict[Hashable, tuple[Json, int, float]] = OrderedDict()  # least recently used first
        self._large_bytes = 0
        self._lock = threading.Lock()
        self._loading: dict[Hashable, threading.Lock] = {}

    def find(self, key: Hashable) -> tuple[Json, int] | None:
        return self._small.get(key) or (self._use_large(key) if self._large else None)

    def get(self, key: Hashable, load: Callable[[], Loaded]) -> Json:
        """Of the threads that miss a value together, one loads it. The caller must not change it."""
        if found := self.find(key):
            return found[0]
        try:
            with self._loading.setdefault(key, threading.Lock()):
                return found[0] if (found := self.find(key)) else self.put(key, *load())
        finally:
            self._loading.pop(key, None)

    def put(self, key: Hashable, value: Json, encoded: bytes | None) -> Json:
        if encoded is not None and len(encoded) >= LARGE_BYTES:
            self._add_large(key, value, _memory_of(encoded))
        elif encoded is not None:
            self._small.put(key, value, len(encoded))
            if self._large:
                self._drop_idle()
        return value

    def trim(self) -> None:
        """Let go of the newest too, if there is no room for it."""
        with self._lock:
            self._make_room()

    def _make_room(self) -> None:
        while self._large_bytes > settings().cache_bytes:
            self._drop_oldest()

    def _use_large(self, key: Hashable) -> tuple[Json, int] | None:
        with self._lock:
            if found := self._large.get(key):
                self._large[key] = *found[:2], time.monotonic()
                self._large.move_to_end(key)
            return found and found[:2]

    def _add_large(self, key: Hashable, value: Json, size: int) -> None:
        """The newest is kept however large it is, since its run is most likely about to read it again."""
        with self._lock:
            if key not in self._large:
                self._make_room()
                self._large[key] = value, size, time.monotonic()
                self._large_bytes += size

    def _drop_idle(self) -> None:
        with self._lock:
            while self._large and next(iter(self._large.values()))[2] < time.monotonic() - _IDLE_SECONDS:
                self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._large_bytes -= self._large.popitem(last=False)[1][1]


cache = ValueCache()
os.register_at_fork(after_in_child=cache.begin_process)
