"""The one thing that a worker's processes share, whether they were forked or spawned: a small file."""

import fcntl
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

_MOST_BYTES = 64 * 1024


class SharedFile:
    """The main process writes notes in it, and its children lock bytes of it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR)
        self._written, self._notes = b"", dict[str, Any]()

    @classmethod
    def create(cls) -> Self:
        descriptor, path = tempfile.mkstemp(prefix="orchestrator-worker-")
        os.close(descriptor)
        return cls(path)

    def lock(self, byte: int, operation: int) -> None:
        fcntl.lockf(self._descriptor, operation, 1, byte)

    def notes(self) -> dict[str, Any]:
        written = os.pread(self._descriptor, _MOST_BYTES, 0)
        if written != self._written:
            with suppress(ValueError):  # caught half written, so the last notes stand for now
                self._notes, self._written = json.loads(written), written
        return self._notes

    def note(self, **changes: Any) -> None:
        os.pwrite(self._descriptor, json.dumps(self.notes() | changes).encode().ljust(len(self._written)), 0)

    def touch(self) -> None:
        """Keep it from whatever clears out old temporary files."""
        os.utime(self._descriptor)

    def remove(self) -> None:
        Path(self.path).unlink(missing_ok=True)
