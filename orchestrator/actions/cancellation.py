"""Lets running work ask whether its step is still wanted."""

from collections.abc import Callable
from contextvars import ContextVar

from msgspec import Struct


class Running(Struct):
    run_id: str
    step: str
    is_cancelled: Callable[[], bool]
    secrets: list[str]  # that its input holds


current: ContextVar[Running | None] = ContextVar("running step", default=None)


def is_cancelled() -> bool:
    """Whether the workflow step that is running this task has been cancelled or has timed out.

    Each call asks Redis. Outside a step it is always False.
    """
    running = current.get()
    return running is not None and running.is_cancelled()
