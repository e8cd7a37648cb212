"""A run's result: what Celery's own handles read, and the handle that reads the run itself."""

import os
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import redis
from celery import states
from celery.exceptions import TimeoutError as ResultTimeout
from celery.result import assert_will_not_block
from kombu.exceptions import EncodeError

from orchestrator.celery_internals import UncachedResult
from orchestrator.engine.core import Engine
from orchestrator.errors import Refused, StoreUnavailable, WorkflowFailed
from orchestrator.plan import RunStatus
from orchestrator.store import fields, records
from orchestrator.store.records import Header
from orchestrator.values import Json, NotJson, deserialize, dumps, loads, to_python

_LISTEN_SECONDS = 1.0
_RECONNECT_SECONDS = 0.2


def _meta(run_id: str, header: Header, result: Any, *, has_failed: bool) -> dict[str, Any]:
    return {
        "status": states.FAILURE if has_failed else states.SUCCESS,
        "result": result,
        "traceback": None,
        "children": [],
        "date_done": datetime.fromtimestamp(header.ended / 1000, UTC),
        "task_id": run_id,
    }


def encode(engine: Engine, run_id: str, header: Header, output: Json) -> bytes | str:
    """An ended run as Celery's backend stores a task. The run stands whatever the app's serializer makes of it."""
    backend = engine.backend

    def encoded(result: Any, *, has_failed: bool = False) -> bytes | str:
        meta = _meta(run_id, header, backend.prepare_exception(result) if has_failed else result, has_failed=has_failed)
        written: bytes | str = backend.encode(meta | {"date_done": meta["date_done"].isoformat()})
        return written

    if header.status is not RunStatus.COMPLETED:
        return encoded(WorkflowFailed(run_id, header.status.value, header.reason), has_failed=True)
    with suppress(EncodeError):
        return encoded(to_python(output, strict=False))
    try:
        return encoded(loads(dumps(output)))
    except EncodeError as error:
        cause = f"run {run_id} completed, but result_serializer cannot write its output ({error}); use get_run"
        return encoded(EncodeError(cause), has_failed=True)


class _Listeners(threading.local):
    """A subscription's connection for each thread, kept between waits."""

    def __init__(self) -> None:
        self.by_engine: dict[tuple[Engine, int], Any] = {}


_listeners = _Listeners()


class RunResult(UncachedResult):
    """The handle of a run. It reads the output from the run, so no serializer changes it, and its `get` waits
    through an outage of Redis, which Celery's own does not."""

    def get(
        self,
        timeout: float | None = None,
        propagate: bool = True,
        *,
        callback: Any = None,
        disable_sync_subtasks: bool = True,
        **_: Any,
    ) -> Any:
        if disable_sync_subtasks:
            assert_will_not_block()
        meta = self._wait(float("inf") if timeout is None else time.monotonic() + timeout)
        if meta["status"] == states.SUCCESS:
            try:
                meta["result"] = to_python(meta["result"], strict=propagate)
            except NotJson as error:
                raise Refused(f"the output of run {self.id} cannot be read here: {error}") from None
        if propagate and meta["status"] != states.SUCCESS:
            raise meta["result"]
        if callback:
            callback(self.id, meta["result"])
        return meta["result"]

    wait = get

    def read_meta(self) -> dict[str, Any]:
        meta = self._ended() or {"status": states.PENDING, "result": None, "task_id": self.id}
        return meta | {"result": to_python(meta["result"], strict=False)}

    def _ended(self) -> dict[str, Any] | None:
        engine: Engine = self.app.orchestrator
        status, stored_header, output = engine.store.read(self.id, (fields.STATUS, fields.HEADER, fields.RUN_OUTPUT))
        if stored_header is None:  # a start by message that was refused leaves a result and no run
            stored = engine.connection.command("GET", engine.backend.get_key_for_task(self.id))
            meta: dict[str, Any] | None = engine.backend.decode_result(stored) if stored else None
            return meta if meta and meta["status"] in states.READY_STATES else None
        if status == RunStatus.RUNNING.encode():
            return None
        header = records.decode_header(stored_header)
        if header.status is not RunStatus.COMPLETED:
            return _meta(self.id, header, WorkflowFailed(self.id, header.status.value, header.reason), has_failed=True)
        return _meta(self.id, header, deserialize(output or b""), has_failed=False)

    def _wait(self, deadline: float) -> dict[str, Any]:
        while True:
            with suppress(redis.ConnectionError, redis.TimeoutError, StoreUnavailable):
                if meta := self._listen(deadline):
                    return meta
            if time.monotonic() >= deadline:
                raise ResultTimeout(f"run {self.id} has not ended yet")
            time.sleep(_RECONNECT_SECONDS)

    def _listen(self, deadline: float) -> dict[str, Any] | None:
        if meta := self._ended():
            return meta
        engine: Engine = self.app.orchestrator
        key, slot = engine.backend.get_key_for_task(self.id), (engine, os.getpid())
        listener = _listeners.by_engine.pop(slot, None) or engine.connection.client.pubsub()
        try:
            listener.subscribe(key)
            while meta is None and (left := deadline - time.monotonic()) > 0:
                message = listener.get_message(timeout=min(left, _LISTEN_SECONDS))
                if message is None or (message["channel"] == key and message["type"] != "unsubscribe"):
                    meta = self._ended()
            listener.unsubscribe(key)
        except BaseException:
            listener.close()
            raise
        _listeners.by_engine[slot] = listener
        return meta
