"""A holder is one visit of one process of one worker. Its worker can tell whether that visit is still going on."""

import itertools
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_PROCESS_IDS = 2**22


def worker_name(holder: str) -> str:
    return holder.partition(" ")[0].rpartition("/")[0]


class Holders:
    """Made before the pool forks, so that its children share the table."""

    def __init__(self, worker_id: str) -> None:
        self.worker_id = worker_id
        self._process = os.getpid()
        self._numbers = itertools.count()
        self._live: set[int] = set()  # in this process, on threads or greenlets
        # For each child, which makes one visit at a time, the number below which all have ended. Pages that are
        # never touched take no memory.
        self._ended_below = memoryview(mmap.mmap(-1, 8 * _MOST_PROCESS_IDS)).cast("Q")

    @contextmanager
    def visit(self, message_id: str) -> Iterator[str]:
        process, number = os.getpid(), next(self._numbers)
        self._live.add(number)
        self._ended_below[process] = number
        try:
            yield f"{self.worker_id} {process} {number} {message_id}"
        finally:
            self._ended_below[process] = number + 1
            self._live.discard(number)

    def is_gone(self, holder: str) -> bool:
        """Its process died, or its visit ended and left a claim, as when Redis forgets its last second."""
        process, number = map(int, holder.split(" ", 3)[1:3])
        if process == self._process:
            return number not in self._live
        try:
            os.kill(process, 0)
        except OSError:
            return True
        return number < self._ended_below[process]
