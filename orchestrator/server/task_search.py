"""Searching for tasks. They are in no list, so this reads those of the newest runs that the query leaves."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import Query, Response

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.errors import NotFound
from orchestrator.record import StepRecord
from orchestrator.server import query, search, shaping
from orchestrator.server.query import Condition
from orchestrator.server.routing import new_router
from orchestrator.server.selecting import Selection
from orchestrator.server.shaping import Shape

router = new_router("/api/tasks")

_OF_THE_RUN = ("workflowId", "workflowType", "correlationId")
_TEXTS = ("taskId", "taskType", "taskDefName", "referenceTaskName", "status")
_TIMES = ("scheduledTime", "startTime", "updateTime", "endTime")

_MOST_RUNS = 1000
_MOST_TASKS = 50_000
_WIDEST = 20_000


class _Task(NamedTuple):
    row: Shape
    step: StepRecord


@router.get("/search")
def search_tasks(given: Annotated[search.Search, Query()]) -> Response:
    asked = query.parse(given.query, given.sort, (*_OF_THE_RUN, *_TEXTS, *_TIMES))
    own = [one for one in asked.conditions if one.field not in _OF_THE_RUN]
    selection = Selection(_on_runs(asked.conditions), with_children=not given.top_level_only)
    tasks = (
        task for task in selection.bounded(_tasks(selection), _MOST_TASKS) if all(one.holds(task.row) for one in own)
    )
    newest = sorted(tasks, key=lambda task: task.step.scheduled, reverse=True)
    return search.page(given, asked, selection, asked.arranged(newest, lambda task: task.row), _summary)


def _on_runs(conditions: list[Condition]) -> list[Condition]:
    """Those that a task's run must meet. A task's id tells which run it is in."""
    found = [one for one in conditions if one.field in _OF_THE_RUN]
    for one in conditions:
        if (one.field, one.operator) == ("taskId", "="):
            found.append(Condition("workflowId", "=", {run for id in one.values for run in _runs_around(id)}))
        elif one.field in _TIMES and one.operator == "<":
            found.append(one._replace(field="startTime"))
    return found


def _runs_around(task_id: str) -> list[str]:
    root = records.split_id(task_id)[0]
    return [root, *(task_id[:place] for place in range(len(root), min(len(task_id), 2000)) if task_id[place] == "_")]


def _tasks(selection: Selection) -> Iterator[_Task]:
    for hit in selection.bounded(selection.hits, _MOST_RUNS):
        with suppress(NotFound, *records.UNREADABLE):
            record = records.open_history(current_engine(), hit.id).record(_WIDEST, values=False)
            run = record.summary
            known = {"workflowId": run.id, "workflowType": run.name, "correlationId": run.correlation_id or ""}
            for step in reversed(record.steps):
                selection.is_cut |= bool(step.fork and step.fork.is_folded)
                shaped = conductor_shape.task(step)
                yield _Task(known | {field: shaped[field] for field in (*_TEXTS, *_TIMES)}, step)


def _summary(task: _Task) -> Shape:
    step, row = records.open_history(current_engine(), task.step.run_id).step(task.step.key), task.row
    return row | {
        **{field: shaping.as_time(row[field]) for field in _TIMES},
        "correlationId": row["correlationId"] or None,
        "reasonForIncompletion": step.reason or None,
        "executionTime": step.started and step.ended and step.ended - step.started,
        "queueWaitTime": max(0, step.started - step.scheduled),
        "input": search.as_text(step.input),
        "output": search.as_text(step.output),
    }
