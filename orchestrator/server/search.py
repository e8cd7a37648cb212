"""Searching for runs, and finding them by correlation id."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Annotated, TypeVar

from fastapi import Body, Query, Response
from msgspec import UNSET
from pydantic import Field

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.errors import NotFound, Refused
from orchestrator.record import LargeValue
from orchestrator.server import answers, query, selecting, shaping
from orchestrator.server.query import Condition
from orchestrator.server.routing import Model, new_router
from orchestrator.server.selecting import Selection
from orchestrator.server.shaping import Shape
from orchestrator.values import Json
from orchestrator.values.json_form import encode

T = TypeVar("T")

router = new_router("/api/workflow")

WithClosed = Annotated[bool, Query(alias="includeClosed")]
WithTasks = Annotated[bool, Query(alias="includeTasks")]

_MOST_RECORDS = 1000
_MOST_FOR_TEXT = 1000
_LONGEST_VALUE = 4096


class Search(Model):
    query: str = ""
    free_text: str = ""
    sort: tuple[str, ...] = ()
    start: Annotated[int, Field(ge=0)] = 0
    size: Annotated[int, Field(ge=0, le=5000)] = 100
    top_level_only: bool = False


def page(
    search: Search, asked: query.Query, selection: Selection, hits: list[T], summary: Callable[[T], Shape]
) -> Response:
    """Free text is looked for in the summaries, which are masked, so it cannot be used to guess a credential."""

    def summaries(some: Iterable[T]) -> Iterator[Shape]:
        for hit in some:
            with suppress(NotFound, *records.UNREADABLE):  # it has just expired, or is damaged
                yield shaping.without_nulls(summary(hit))

    shown = slice(search.start, search.start + search.size)
    if words := re.findall(r'[^\s*"]+', search.free_text.casefold()):
        found = [one for one in summaries(selection.bounded(hits, _MOST_FOR_TEXT)) if _has_words(one, words)]
        total, results = len(found), found[shown]
    else:
        total, results = len(hits), list(summaries(hits[shown]))
    notes = {"truncated": selection.is_cut or None, "ignoredFields": asked.ignored or None}
    return answers.json({"totalHits": total, "results": results} | shaping.without_nulls(notes))


def _has_words(summary: Shape, words: list[str]) -> bool:
    text = " ".join(value for value in summary.values() if isinstance(value, str)).casefold()
    return all(word in text for word in words)


def as_text(value: Json) -> str:
    """An input or an output in a summary."""
    encoded = b"{}" if value is UNSET or isinstance(value, LargeValue) else encode(value)
    size = value.size if isinstance(value, LargeValue) else len(encoded)
    return f"({size:,} bytes, which the record has)" if size > _LONGEST_VALUE else encoded.decode()


def _summary(hit: selecting.Hit) -> Shape:
    history = records.open_history(current_engine(), hit.id)
    preview = history.preview([])
    run, steps = preview.summary, history.record(records.WIDEST, values=False).steps
    references, names = conductor_shape.failed_names(steps)
    return {
        "workflowId": run.id,
        "workflowType": run.name,
        "version": shaping.version_number(run.version),
        "status": run.status.value,
        "correlationId": run.correlation_id,
        "parentWorkflowId": run.parent_id,
        "reasonForIncompletion": run.reason or None,
        "startTime": shaping.as_time(run.started),
        "updateTime": shaping.as_time(run.updated),
        "endTime": shaping.as_time(run.ended),
        "executionTime": run.ended and run.ended - run.started,
        "input": as_text(preview.input),
        "output": as_text(preview.output),
        "failedReferenceTaskNames": ",".join(references),
        "failedTaskNames": names,
    }


@router.get("/search")
def search_runs(search: Annotated[Search, Query()]) -> Response:
    asked = query.parse(search.query, search.sort, (*selecting.FIELDS, *selecting.FIELDS_OF_TIME))
    reads_all = any(field != "startTime" for field, _ in asked.order)
    selection = Selection(asked.conditions, with_children=not search.top_level_only, reads_all=reads_all)
    return page(search, asked, selection, asked.arranged(selection.hits, lambda hit: hit.row), _summary)


def _all(**values: list[Json]) -> list[Condition]:
    return [Condition(field, "=", set(one)) for field, one in values.items()]


def _whole(conditions: list[Condition]) -> list[str]:
    """For the answers that are a bare list, which has no way to say that it was cut."""
    if (selection := Selection(conditions)).is_cut:
        raise Refused("too many runs would have to be read; use /workflow/search, which has pages")
    return [hit.id for hit in selection.hits]


@router.get("/running/{name}")
def running(
    name: str,
    version: int = 1,
    since: Annotated[int, Query(alias="startTime")] = 0,
    until: Annotated[int, Query(alias="endTime")] = 0,
) -> Response:
    conditions = _all(workflowType=[name], version=[version], status=["RUNNING", "PAUSED"])
    conditions += [Condition("startTime", ">", [since - 1])] if since else []
    conditions += [Condition("startTime", "<", [until + 1])] if until else []
    return answers.json(_whole(conditions))


class Correlations(Model):
    workflow_names: Annotated[list[str], Field(max_length=100)]
    correlation_ids: Annotated[list[str], Field(max_length=1000)]


def _correlated(names: list[str], ids: list[str], with_closed: bool, with_tasks: bool) -> dict[str, list[Shape]]:
    common = _all(workflowType=names) + ([] if with_closed else _all(status=["RUNNING"]))
    runs = {id: _whole([*common, *_all(correlationId=[id])]) if id else [] for id in dict.fromkeys(ids)}
    if sum(map(len, runs.values())) > _MOST_RECORDS:
        raise Refused(f"more than {_MOST_RECORDS:,} runs have those ids; use /workflow/search, which has pages")
    return {id: list(_records(found, with_tasks)) for id, found in runs.items()}


def _records(runs: list[str], with_tasks: bool) -> Iterator[Shape]:
    for run in runs:
        with suppress(NotFound):  # it has just expired
            yield shaping.read_run(run, with_tasks=with_tasks)


@router.post("/correlated/batch")
def correlated_batch(asked: Correlations, with_closed: WithClosed = False, with_tasks: WithTasks = False) -> Response:
    """Orkes alone has this, and the JavaScript SDK has no other."""
    return answers.json(_correlated(asked.workflow_names, asked.correlation_ids, with_closed, with_tasks))


@router.post("/{name}/correlated")
def correlated_many(
    name: str,
    ids: Annotated[list[str], Body(max_length=1000)],
    with_closed: WithClosed = False,
    with_tasks: WithTasks = False,
) -> Response:
    return answers.json(_correlated([name], ids, with_closed, with_tasks))


@router.get("/{name}/correlated/{id}")
def correlated(name: str, id: str, with_closed: WithClosed = False, with_tasks: WithTasks = False) -> Response:
    return answers.json(_correlated([name], [id], with_closed, with_tasks)[id])
