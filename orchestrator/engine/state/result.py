"""An ended run as the result of a Celery task."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from celery import states
from kombu.exceptions import EncodeError

from orchestrator.celery_internals import exception_from
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import WorkflowFailed
from orchestrator.plan import RunStatus
from orchestrator.store.format.records import Header
from orchestrator.store.requests import RunEnding
from orchestrator.values import Json, dumps, loads, to_python


def ending_of(header: Header) -> RunEnding:
    return RunEnding(workflow=header.name, status=header.status.value)


def meta_of(run_id: str, header: Header, output: Json) -> dict[str, Any]:
    """What Celery's handles expect to find."""
    is_complete = header.status is RunStatus.COMPLETED
    return {
        "status": states.SUCCESS if is_complete else states.FAILURE,
        "result": output if is_complete else error_of(run_id, header),
        "traceback": None,
        "children": [],
        "date_done": datetime.fromtimestamp(header.ended / 1000, UTC),
        "task_id": run_id,
    }


def error_of(run_id: str, header: Header) -> WorkflowFailed:
    error = WorkflowFailed(run_id, header.status.value, header.reason)
    if header.exception:
        error.__cause__ = exception_from(to_python(header.exception, strict=False))
    return error


def encode(engine: Engine, run_id: str, header: Header, output: Json) -> bytes | str:
    """That in the app's result serializer. The run stands whatever that makes of its output."""
    meta = meta_of(run_id, header, output)

    def encoded(result: Any) -> bytes | str:
        if isinstance(result, Exception):
            result, meta["status"] = engine.backend.prepare_exception(result), states.FAILURE
        written: bytes | str = engine.backend.encode(
            meta | {"result": result, "date_done": meta["date_done"].isoformat()}
        )
        return written

    with suppress(EncodeError):
        return encoded(to_python(meta["result"], strict=False))
    try:
        return encoded(loads(dumps(output)))
    except EncodeError as error:
        return encoded(
            EncodeError(f"run {run_id} completed, but result_serializer cannot write its output ({error}); use get_run")
        )
