"""The claims of one worker, which can tell of each whether its process is still at work on it."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.engine.runtime.shared_file import SharedFile
from orchestrator.store.format.ids import ClaimId


class LocalClaims:
    """A prefork child shows its claim by locking one byte of the worker's file. That needs no thread of the child's
    to run, and the system undoes it the moment that the child dies."""

    def __init__(self, worker_id: str, main_process: int, file: SharedFile) -> None:
        self.worker_id = worker_id
        self.file = file
        self.is_stopping = False  # known in the main process alone
        self.live: set[int] = set()  # the numbers of this process's own, on threads or greenlets
        self._process = main_process
        self._numbers = itertools.count()

    @contextmanager
    def new(self, message_id: str) -> Iterator[ClaimId]:
        claim = ClaimId(self.worker_id, os.getpid(), next(self._numbers), message_id)
        self.live.add(claim.number)
        self._lock(claim, fcntl.LOCK_EX)
        try:
            yield claim
        finally:
            self._lock(claim, fcntl.LOCK_UN)
            self.live.discard(claim.number)

    def is_gone(self, claim: ClaimId) -> bool:
        """Its process died, or its message ended and left it behind, as when Redis forgets its last second."""
        if claim.process == self._process:
            return claim.number not in self.live
        try:
            self._lock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        self._lock(claim, fcntl.LOCK_UN)
        return True

    def _lock(self, claim: ClaimId, operation: int) -> None:
        if claim.process != self._process:
            self.file.lock((claim.process << 32) + claim.number % 2**32, operation)
