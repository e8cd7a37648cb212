"""What Celery's canvas lacks. These compose with `|` like any signature, and run through `start_workflow`."""

from datetime import timedelta
from typing import Any, NoReturn, Self

from celery import Signature

from orchestrator.dialects.canvas.signatures import as_signature
from orchestrator.errors import Refused

__all__ = ["each", "race", "undoable", "wait_for", "within"]


def each(
    canvas: Any, *, max_parallelism: int = 0, fail_fast: bool = False, max_failures: int | str | None = None
) -> Signature:
    """Run a canvas on every item of the previous result, and give a list of the results in item order."""
    return _made("each", canvas=canvas).set(
        max_parallelism=max_parallelism, fail_fast=fail_fast, max_failures=max_failures
    )


def race(*canvases: Any) -> Signature:
    """Run canvases side by side. The first to end decides, even if it fails, and the rest are cancelled."""
    return _made("race", canvases=list(canvases))


def within(time: float | timedelta, canvas: Any) -> Signature:
    """Cancel a canvas, and time out, if it has not ended in so many seconds."""
    return _made("within", time=_seconds(time), canvas=canvas)


def wait_for(name: str, *, timeout: float | timedelta | None = None, default: Any = ...) -> Signature:
    """Give the output of `signal(run, name, output)`. At the timeout, give the default, or time out without one."""
    return _made("wait_for", name=name, timeout=_seconds(timeout), **{} if default is ... else {"default": default})


def undoable(do: Any, undo: Any) -> Signature:
    """Run `do`. If the run later fails, times out or is cancelled, run `undo` on its result before the run ends."""
    return _made("undoable", do=do, undo=undo)


def _seconds(time: float | timedelta | None) -> float | None:
    return time.total_seconds() if isinstance(time, timedelta) else time


def _made(kind: str, /, **written: Any) -> Signature:
    return _EngineOnly(f"orchestrator.{kind}", kwargs=written, subtask_type=f"orchestrator.{kind}")


class _EngineOnly(Signature):
    """Celery cannot run it, so it refuses to be sent, or frozen as a part of a canvas that is about to be."""

    @classmethod
    def from_dict(cls, d: dict[str, Any], app: Any = None) -> Self:
        return cls(d, app=app)

    def stamp(self, visitor: Any = None, append_stamps: bool = False, **headers: Any) -> Self:
        self.stamp_links(visitor, append_stamps, **headers)
        inner = [self.kwargs[key] for key in ("canvas", "do", "undo") if key in self.kwargs]
        for canvas in inner + self.kwargs.get("canvases", []):
            as_signature(canvas).stamp(visitor, append_stamps, **headers)
        return self

    def apply_async(self, *_: Any, **__: Any) -> NoReturn:
        raise Refused(
            f"{self.task.rpartition('.')[2]}() runs only in a workflow; "
            "write start_workflow.delay(canvas) in place of canvas.delay()"
        )

    apply = freeze = __call__ = apply_async


for _kind in __all__:
    Signature.register_type(f"orchestrator.{_kind}")(_EngineOnly)
