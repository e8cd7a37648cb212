"""A cache that is bounded in bytes, and is safe across a fork."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

_ITEM_OVERHEAD = 200


class SizedCache:
    """It always keeps its newest value, however large."""

    def __init__(self, most_bytes: int) -> None:
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._most_bytes, self._bytes = most_bytes, 0
        self._lock = threading.Lock()
        self.get = self._values.get

    def put(self, key: Hashable, value: Any, size: int) -> Any:
        if self._lock.acquire(blocking=False):  # never waited for, since a fork may have copied it held
            try:
                if key not in self._values:
                    self._values[key] = value, size + _ITEM_OVERHEAD
                    self._bytes += size + _ITEM_OVERHEAD
                while self._bytes - size > self._most_bytes:
                    self._bytes -= self._values.popitem(last=False)[1][1]
            finally:
                self._lock.release()
        return value
