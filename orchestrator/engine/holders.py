"""A holder is one visit of one process of one worker. Its worker can tell whether that visit is still going on."""

import fcntl
import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


def worker_name(holder: str) -> str:
    return holder.partition(" ")[0].rpartition("/")[0]


class Holders:
    """Made before the pool forks. A child shows its visit by locking one byte of an empty file that they share,
    which needs no thread of the child's to run, and which the system undoes the moment that the child dies."""

    def __init__(self, worker_id: str) -> None:
        self.worker_id = worker_id
        self._process = os.getpid()
        self._numbers = itertools.count()
        self._live: set[int] = set()  # in this process, on threads or greenlets
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    @contextmanager
    def visit(self, message_id: str) -> Iterator[str]:
        process, number = os.getpid(), next(self._numbers)
        self._live.add(number)
        self._lock(process, number, fcntl.LOCK_EX)
        try:
            yield f"{self.worker_id} {process} {number} {message_id}"
        finally:
            self._lock(process, number, fcntl.LOCK_UN)
            self._live.discard(number)

    def is_gone(self, holder: str) -> bool:
        """Its process died, or its visit ended and left a claim, as when Redis forgets its last second."""
        process, number = map(int, holder.split(" ", 3)[1:3])
        if process == self._process:
            return number not in self._live
        try:
            self._lock(process, number, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        self._lock(process, number, fcntl.LOCK_UN)
        return True

    def _lock(self, process: int, number: int, operation: int) -> None:
        if process != self._process:
            fcntl.lockf(self._file, operation, 1, (process << 32) + number % 2**32)
