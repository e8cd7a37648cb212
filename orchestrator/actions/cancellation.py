"""Lets running work ask whether its step is still wanted."""

from contextvars import ContextVar
from typing import Protocol


class Running(Protocol):
    @property
    def run_id(self) -> str: ...

    @property
    def step(self) -> str: ...

    @property
    def secrets(self) -> list[str]:
        """Those that its input holds."""

    def is_cancelled(self) -> bool: ...


current: ContextVar[Running | None] = ContextVar("running step", default=None)


def is_cancelled() -> bool:
    """Whether the workflow step that is running this task has been cancelled or has timed out.

    Each call asks Redis. Outside a step it is always False.
    """
    running = current.get()
    return running is not None and running.is_cancelled()
