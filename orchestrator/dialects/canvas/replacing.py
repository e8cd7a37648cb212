"""What a task gives to `self.replace()` or `self.add_to_chord()`, as the plan that runs next."""

from typing import Any

import msgspec
from celery import group

from orchestrator.dialects.canvas import shapes
from orchestrator.dialects.canvas.reading import Read, Reader
from orchestrator.dialects.canvas.signatures import Given, as_signature, kind_of, parts_of
from orchestrator.plan import Expr, Replacement, Scope, Source
from orchestrator.values import Json

NAME = "canvas"


def source_of(shape: shapes.Shape, replaced: str = "") -> Source:
    return Source(NAME, {"canvas": msgspec.to_builtins(shape)}, replaced)


def replacement(
    step: str, values: Expr[Json], scope: Scope, canvas: Any, result: Json, added: list[Any]
) -> Replacement:
    if added:
        read, note = _after(result, Reader().whole(group(added), Given(passed=(0,)))), result
    else:
        read, note = _in_place_of(values(scope).get("request", {}).get("id"), canvas), {"replacedBy": canvas["task"]}
    return Replacement(source_of(read.shape, step), [read.values], [], note)


def _in_place_of(task_id: str | None, canvas: Any) -> Read[shapes.Shape]:
    """As in Celery, its last task takes over the id that the replaced one was given."""
    ends_in_task = task_id and not kind_of([*parts_of(as_signature(canvas), Given(), ())][-1].signature)
    return Reader().whole(canvas, Given(options={"task_id": task_id} if ends_in_task else {}, passed=(0,)))


def _after(result: Json, added: Read[Any]) -> Read[shapes.Shape]:
    """A task's result and those of the members that it has added, as so many results of its group."""
    flat = msgspec.structs.replace(added.shape, is_flat=True)
    return Read(shapes.Group((shapes.Value(), flat), is_flat=True), {"members": [[0, result], [1, added.values]]})
