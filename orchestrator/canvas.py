"""What Celery's canvas lacks. These compose with `|` like any signature, and run through `start_workflow`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from celery import Signature

from orchestrator.dialects.canvas.engine_only import made

__all__ = ["each", "race", "undoable", "wait_for", "within"]


def each(
    canvas: Any, *, max_parallelism: int = 0, fail_fast: bool = False, max_failures: int | str | None = None
) -> Signature:
    """Run a canvas on every item of the previous result, and give a list of the results in item order."""
    return made("each", canvas=canvas).set(
        max_parallelism=max_parallelism, fail_fast=fail_fast, max_failures=max_failures
    )


def race(*canvases: Any) -> Signature:
    """Run canvases side by side. The first to end decides, even if it fails, and the rest are cancelled."""
    is_listed = len(canvases) == 1 and isinstance(canvases[0], list | tuple | Iterator)  # as `group` takes them
    return made("race", canvases=list(canvases[0] if is_listed else canvases))


def within(time: float | timedelta, canvas: Any) -> Signature:
    """Cancel a canvas, and time out, if it has not ended in so many seconds."""
    return made("within", time=_seconds(time), canvas=canvas)


def wait_for(name: str, *, timeout: float | timedelta | None = None, default: Any = ...) -> Signature:
    """Give the output of `signal(run, name, output)`. At the timeout, give the default, or time out without one."""
    return made("wait_for", name=name, timeout=_seconds(timeout), **{} if default is ... else {"default": default})


def undoable(do: Any, undo: Any) -> Signature:
    """Run `do`. If the run later fails, times out or is cancelled, run `undo` on its result before the run ends."""
    return made("undoable", do=do, undo=undo)


def _seconds(time: float | timedelta | None) -> float | None:
    return time.total_seconds() if isinstance(time, timedelta) else time
