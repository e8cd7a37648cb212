"""A holder is one visit of one process of one worker. Its worker can tell whether that visit is still going on."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.engine.shared_file import SharedFile


def worker_name(holder: str) -> str:
    return holder.partition(" ")[0].rpartition("/")[0]


class Holders:
    """A prefork child shows its visit by locking one byte of the worker's file. That needs no thread of the child's
    to run, and the system undoes it the moment that the child dies."""

    def __init__(self, worker_id: str, main_process: int, file: SharedFile) -> None:
        self.worker_id = worker_id
        self.file = file
        self.is_stopping = False  # known in the main process alone
        self.live: set[int] = set()  # the visits of this process, on threads or greenlets
        self._process = main_process
        self._numbers = itertools.count()

    @contextmanager
    def visit(self, message_id: str) -> Iterator[str]:
        process, number = os.getpid(), next(self._numbers)
        self.live.add(number)
        self._lock(process, number, fcntl.LOCK_EX)
        try:
            yield f"{self.worker_id} {process} {number} {message_id}"
        finally:
            self._lock(process, number, fcntl.LOCK_UN)
            self.live.discard(number)

    def is_gone(self, holder: str) -> bool:
        """Its process died, or its visit ended and left a claim, as when Redis forgets its last second."""
        process, number = map(int, holder.split(" ", 3)[1:3])
        if process == self._process:
            return number not in self.live
        try:
            self._lock(process, number, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        self._lock(process, number, fcntl.LOCK_UN)
        return True

    def _lock(self, process: int, number: int, operation: int) -> None:
        if process != self._process:
            self.file.lock((process << 32) + number % 2**32, operation)
