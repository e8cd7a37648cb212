"""Celery's canvas. `reading` splits one into its shape and its values, and `builder` makes a plan of the shape.

The document has the shape. That of a registered canvas has a name, a version and the values too; otherwise the values
come with each run, so that all runs of one shape share a plan.
"""

from collections.abc import Sequence
from typing import Any

import celery.canvas
import msgspec
from msgspec.structs import replace

from orchestrator import header_policies
from orchestrator.dialects.canvas import engine_only, shapes
from orchestrator.dialects.canvas.builder import Builder, walk
from orchestrator.dialects.canvas.reading import Reader, as_started
from orchestrator.dialects.canvas.shapes import DIALECT, source_of
from orchestrator.dialects.canvas.signatures import Given
from orchestrator.dialects.refusals import refusal
from orchestrator.errors import WrongArguments
from orchestrator.plan import Launch, Scope, Source, Workflow
from orchestrator.values import NOTHING, Json

NAMES = (DIALECT,)

_TASKS_IN_A_NAME = 3

engine_only.register_types()
header_policies.keep_in(celery.canvas)  # in case a loader of another kind has brought it


def for_one_run(canvas: Any, *, has_input: bool) -> tuple[Source, Json]:
    """The source of its shape, and its run's arguments: its values, and the ids that its tasks were given."""
    reader = Reader()
    shape, values = as_started(reader.whole(canvas, Given(passed=(int(has_input),))))
    return source_of(shape), [values, reader.task_ids]


def for_many_runs(canvas: Any, name: str, version: str) -> Source:
    try:
        shape, values = as_started(Reader(for_many_runs=True).whole(canvas, Given(passed=(0, 1))))
    except WrongArguments as error:
        raise refusal(str(error)) from None
    return Source(DIALECT, {"name": name, "version": version, **source_of(shape).document, "values": values})


def recognise(document: Json) -> str | None:
    """A canvas is Python, so no file is one."""
    return None


def contents(name: str, document: Json) -> Sequence[str]:
    raise refusal("a canvas is not a file; name it as module:attribute")


def build(name: str, document: Json, entry: str) -> Workflow:
    shape, is_registered = msgspec.convert(document["canvas"], shapes.Shape), "values" in document

    def values(scope: Scope) -> Json:
        return document["values"] if is_registered else scope.arguments[0]

    return Workflow(
        name=document.get("name") or _name_of(shape),
        version=document.get("version", "1"),
        body=Builder(shape, values, entry, is_followed="is_followed" in document).body,
        output=lambda scope: scope.data[0],
        begin=_begin,
        task_ids=None if is_registered else lambda scope: scope.arguments[1],
    )


def _begin(launch: Launch) -> Launch:
    """The input is the first task's first argument, and without one it gets none."""
    return replace(launch, input={}, data=[]) if launch.input is NOTHING else launch


def _name_of(shape: shapes.Shape) -> str:
    """After its first few tasks, without their modules."""
    named = (one for one in walk(shape) if isinstance(one, shapes.Task | shapes.WaitFor))
    return "+".join(list(dict.fromkeys(one.name.rpartition(".")[2] for one in named))[:_TASKS_IN_A_NAME]) or DIALECT
