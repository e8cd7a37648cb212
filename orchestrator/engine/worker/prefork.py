"""What a prefork worker's main process must tell its children, through the file that they share."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from orchestrator import celery_internals
from orchestrator.engine.runtime.shared_file import SharedFile

_LIMITS = ("rate_limit", "time_limit", "soft_time_limit")
_SAME_SIGNAL_SECONDS = 1


def share_limits(file: SharedFile, task: Any) -> None:
    """Celery's `rate_limit` and `time_limit` commands change a task in the main process alone."""
    file.note(limits=file.notes().get("limits", {}) | {task.name: {name: getattr(task, name) for name in _LIMITS}})


def announce_drain(file: SharedFile) -> None:
    file.note(draining_since=time.time())


@contextmanager
def following_main_process(app: Any, file: SharedFile) -> Iterator[None]:
    """Around a message. A child takes on the latest limits, and finishes its step if the whole worker gets SIGTERM."""
    if not celery_internals.owns_process(threading.current_thread()):
        yield
        return
    for name, limits in file.notes().get("limits", {}).items():
        vars(app.tasks[name]).update(limits)

    def on_sigterm(number: int, frame: Any) -> None:
        received = time.time()
        while abs(file.notes().get("draining_since", 0) - received) > _SAME_SIGNAL_SECONDS:
            if time.time() > received + _SAME_SIGNAL_SECONDS:  # it is meant for this process alone
                signal.signal(number, stock)
                signal.raise_signal(number)
                return
            time.sleep(0.01)

    stock = signal.signal(signal.SIGTERM, on_sigterm)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, stock)
