"""Restarting and rerunning a run, and skipping one of its tasks."""

from ast import literal_eval
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Query, Response

from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import arguments, resets, skipping
from orchestrator.engine.client.control import WrongState
from orchestrator.errors import NotFound, Refused
from orchestrator.server import answers, bulk
from orchestrator.server.errors import Conflict
from orchestrator.server.routing import Model, new_router
from orchestrator.values import NOTHING, Json

router = new_router("/api/workflow")

UsesLatest = Annotated[bool, Query(alias="useLatestDefinitions")]


class RerunRequest(Model):
    re_run_from_task_id: str | None = None
    task_input: dict[str, Json] | None = None
    workflow_input: Json = None
    correlation_id: str | None = None


class SkipRequest(Model):
    task_input: dict[str, Json] | None = None
    task_output: dict[str, Json] | None = None


@contextmanager
def _with_conductors_statuses() -> Iterator[None]:
    try:
        yield
    except WrongState as refusal:
        raise Conflict(refusal) from None
    except resets.NotRestartable as refusal:
        raise NotFound(str(refusal)) from None


@router.post("/bulk/restart")
def restart_each(ids: bulk.Ids, use_latest: UsesLatest = False) -> Response:
    return bulk.each(ids, lambda run: restart(run, use_latest))


@router.post("/{run}/restart")
def restart(run: str, use_latest: UsesLatest = False, force: bool = False) -> Response:
    with _with_conductors_statuses():
        resets.restart(current_engine(), arguments.run_id(run), use_latest=use_latest, force=force)
    return answers.empty(204)


@router.post("/{run}/rerun")
def rerun(run: str, request: RerunRequest | None = None, force: bool = False) -> Response:
    asked = request or RerunRequest()
    task_id = arguments.optional_text(asked.re_run_from_task_id or None, "reRunFromTaskId")
    has_task_input = asked.task_input is not None and (task_id or asked.task_input)  # clients send {} with no task
    with _with_conductors_statuses():
        resets.rerun(
            current_engine(),
            arguments.run_id(run),
            task_id=task_id,
            task_input=arguments.value(asked.task_input, "taskInput") if has_task_input else NOTHING,
            input=_input_meant(arguments.run_id(run), asked.workflow_input),
            correlation_id=arguments.optional_text(asked.correlation_id or None, "correlationId"),
            force=force,
        )
    return answers.text(run)


def _input_meant(run: str, given: Json) -> Json:
    """A client sends back what it was shown, where no input is `{}` and one that is not an object is under `input`."""
    if given is None:
        return NOTHING
    if isinstance(given, dict) and given.keys() <= {"input"}:
        shown = records.open_history(current_engine(), run).values()["input"]
        if not given and shown in (None, {}):
            return NOTHING
        given = given["input"] if given and not isinstance(shown, dict) else given
    return arguments.value(given, "workflowInput")


@router.put("/{run}/skiptask/{ref}")
def skip(
    run: str, ref: str, request: SkipRequest | None = None, written: Annotated[str, Query(alias="skipTaskRequest")] = ""
) -> Response:
    asked = _in_pythons_notation(written) if written else request or SkipRequest()
    given, output = arguments.value(asked.task_input, "taskInput"), arguments.value(asked.task_output, "taskOutput")
    with _with_conductors_statuses():
        skipping.skip(current_engine(), arguments.run_id(run), arguments.text(ref, "the task's name"), given, output)
    return answers.empty()


def _in_pythons_notation(written: str) -> SkipRequest:
    """The Python SDK puts the request in the query."""
    try:
        return SkipRequest.model_validate(literal_eval(written))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise Refused("skipTaskRequest should be a dict with taskInput and taskOutput") from None
