"""The handle that a start returns."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import redis
from celery import states
from celery.exceptions import TimeoutError as ResultTimeout
from celery.result import assert_will_not_block

from orchestrator.actions.standins import standins
from orchestrator.celery_internals import UncachedResult
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state.result import meta_of
from orchestrator.errors import Refused, StoreUnavailable
from orchestrator.plan import RunStatus
from orchestrator.store.format import fields
from orchestrator.store.format.ids import ROOT
from orchestrator.store.reader import RunReader
from orchestrator.values import NotJson, deserialize, to_python

_LISTEN_SECONDS = 1.0
_RECONNECT_SECONDS = 0.2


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
        reader = RunReader(engine.store, self.id)
        wanted = (fields.STATUS, fields.HEADER, fields.RUN_OUTPUT)
        status, stored_header, output = reader.many_encoded((field, ROOT) for field in wanted)
        if stored_header is None:  # a start by message that was refused leaves a result and no run
            stored = engine.connection.command("GET", engine.backend.get_key_for_task(self.id))
            meta: dict[str, Any] | None = engine.backend.decode_result(stored) if stored else None
            return meta if meta and meta["status"] in states.READY_STATES else None
        if status == RunStatus.RUNNING.encode():
            return None
        header = reader.decode(fields.HEADER, stored_header)
        return meta_of(self.id, header, deserialize(output or b"") if header.status is RunStatus.COMPLETED else None)

    def _wait(self, deadline: float) -> dict[str, Any]:
        if standins.worker:
            standins.worker(self.id)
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
