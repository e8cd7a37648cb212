"""The signatures that `orchestrator.canvas` makes."""

from typing import Any, NoReturn, Self

from celery import Signature

from orchestrator.dialects.canvas.signatures import WRITTEN, as_signature
from orchestrator.errors import Refused

_KINDS = ("each", "race", "within", "wait_for", "undoable")


def made(kind: str, /, **written: Any) -> Signature:
    return EngineOnly(f"orchestrator.{kind}", kwargs={WRITTEN: written}, subtask_type=f"orchestrator.{kind}")


def register_types() -> None:
    """So that Celery can copy them, and rebuild them from a task's arguments."""
    for kind in _KINDS:
        Signature.register_type(f"orchestrator.{kind}")(EngineOnly)


class EngineOnly(Signature):
    """Celery cannot run it, so it refuses to be sent, or frozen as a part of a canvas that is about to be."""

    @classmethod
    def from_dict(cls, d: dict[str, Any], app: Any = None) -> Self:
        return cls(d, app=app)

    def stamp(self, visitor: Any = None, append_stamps: bool = False, **headers: Any) -> Self:
        self.stamp_links(visitor, append_stamps, **headers)
        written = self.kwargs[WRITTEN]
        inner = written.get("canvases") or [written[key] for key in ("canvas", "do", "undo") if key in written]
        for canvas in inner:
            as_signature(canvas).stamp(visitor, append_stamps, **headers)
        return self

    def apply_async(self, *_: Any, **__: Any) -> NoReturn:
        raise Refused(
            f"{self.task.rpartition('.')[2]}() runs only in a workflow; "
            "write start_workflow.delay(canvas) in place of canvas.delay()"
        )

    apply = freeze = __call__ = apply_async
