"""What a task gives to `self.replace()` or `self.add_to_chord()`, as the plan that runs next."""

from typing import Any

import msgspec
from celery import group

from orchestrator.celery_internals import ACCUMULATE_TASK
from orchestrator.dialects.canvas import shapes
from orchestrator.dialects.canvas.options import of_task
from orchestrator.dialects.canvas.reading import Read, Reader, with_callbacks
from orchestrator.dialects.canvas.signatures import Given, as_signature, kind_of, parts_of
from orchestrator.plan import Expr, Replacement, Scope
from orchestrator.values import Json


def replace(step: str, values: Expr[Json], scope: Scope, canvas: Any, *, is_followed: bool) -> Replacement:
    read = _in_place_of(values(scope).get("request", {}), canvas)
    return _replacement(step, read, note={"replacedBy": canvas["task"]}, is_followed=is_followed)


def add_members(step: str, result: Json, added: list[Any]) -> Replacement:
    """A task's result and those of the members that it has added, as so many results of its group."""
    members: Read[Any] = Reader().whole(group(added), Given(passed=(0,)))
    both = shapes.Group((shapes.Value(), msgspec.structs.replace(members.shape, is_flat=True)), is_flat=True)
    return _replacement(step, Read(both, {"members": [[0, result], [1, members.values]]}), note=result)


def _replacement(step: str, read: Read[shapes.Shape], note: Json, *, is_followed: bool = False) -> Replacement:
    source = shapes.source_of(read.shape, step, is_followed=is_followed)
    return Replacement(source, arguments=[read.values], data=[], note=note)


def _in_place_of(request: Json, canvas: Any) -> Read[shapes.Shape]:
    """As in Celery, its last task takes over the id that the replaced one was given. If it ends in anything else,
    Celery's own task for that stores the result under the id."""
    if "id" not in request:
        return Reader().whole(canvas, Given(passed=(0,)))
    inherited = {"task_id": request["id"]}
    parts = list(parts_of(as_signature(canvas), Given(), ()))
    if parts and not kind_of(parts[-1].signature):
        return Reader().whole(canvas, Given(options=inherited, passed=(0,)))
    body = Reader().whole(canvas, Given(passed=(0,)))
    if request["ignore_result"]:
        return body
    storing = Read(shapes.Task(ACCUMULATE_TASK), {"kwargs": {"index": 0}, "request": of_task(inherited).request})
    return with_callbacks(body, [storing])
