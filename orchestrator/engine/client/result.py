"""The handle that a start returns."""

import asyncio
import os
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from celery import states
from celery.exceptions import TimeoutError as ResultTimeout
from celery.result import assert_will_not_block

from orchestrator.actions.standins import standins
from orchestrator.celery_internals import UncachedResult
from orchestrator.engine.client.watcher import OUTAGE, RECONNECT_SECONDS, watch
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state.result import meta_of
from orchestrator.errors import NotFound, Refused
from orchestrator.plan import RunStatus
from orchestrator.store.format import fields
from orchestrator.store.format.ids import ROOT
from orchestrator.store.reader import RunReader
from orchestrator.values import NotJson, deserialize, to_python

_LISTEN_SECONDS = 1.0


class _Listeners(threading.local):
    """A subscription's connection for each thread, kept between waits."""

    def __init__(self) -> None:
        self.by_engine: dict[tuple[Engine, int], Any] = {}


_listeners = _Listeners()


if TYPE_CHECKING:

    class _Handle:
        """What a run's handle has of `AsyncResult`, which Celery ships without types."""

        id: str
        task_id: str
        state: str
        status: str
        result: Any
        info: Any
        traceback: str | None
        date_done: datetime | None
        app: Any
        backend: Any

        def __init__(self, id: str, backend: Any = None, app: Any = None) -> None: ...
        def ready(self) -> bool: ...
        def successful(self) -> bool: ...
        def failed(self) -> bool: ...
        def forget(self) -> None: ...
        def revoke(self, *, terminate: bool = False, signal: str | None = None, **options: Any) -> None: ...
        def as_tuple(self) -> Any: ...

else:
    _Handle = UncachedResult


class RunResult(_Handle):
    """The handle of a run. It reads the output from the run, so no serializer changes it, and `get` and `await` wait
    through an outage of Redis, which Celery's own `get` does not."""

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
        output = self._output(self._wait(float("inf") if timeout is None else time.monotonic() + timeout), propagate)
        if callback:
            callback(self.id, output)
        return output

    wait = get

    def __await__(self) -> Generator[Any, None, Any]:
        if standins.worker:
            yield from asyncio.to_thread(standins.worker, self.id).__await__()
        meta = yield from asyncio.wrap_future(watch(self.app.orchestrator, self.id, self._ended)).__await__()
        return self._output(meta, propagate=True)

    def _output(self, meta: dict[str, Any], propagate: bool) -> Any:
        if meta["status"] != states.SUCCESS:
            if propagate:
                raise meta["result"]
            return meta["result"]
        try:
            return to_python(meta["result"], strict=propagate)
        except NotJson as error:
            raise Refused(f"the output of run {self.id} cannot be read here: {error}") from None

    def read_meta(self) -> dict[str, Any]:
        meta = {"status": states.PENDING, "result": None, "task_id": self.id}
        with suppress(NotFound):  # as Celery has it for a task that is forgotten
            meta = self._recorded() or meta
        return meta | {"result": to_python(meta["result"], strict=False)}

    def _recorded(self) -> dict[str, Any] | None:
        """How the run has ended, once a failover cannot undo that."""
        engine: Engine = self.app.orchestrator
        return engine.connection.confirmed(self._ended)

    def _ended(self) -> dict[str, Any] | None:
        engine: Engine = self.app.orchestrator
        reader = RunReader(engine.store, self.id)
        wanted = (fields.STATUS, fields.HEADER, fields.RUN_OUTPUT)
        status, stored_header, output = reader.many_encoded((field, ROOT) for field in wanted)
        if stored_header is None and engine.store.was_deleted(self.id):
            raise NotFound(f"the run {self.id!r} was deleted")
        if stored_header is None:  # a start by message that was refused leaves a result and no run
            stored = engine.connection.command("GET", engine.backend.get_key_for_task(self.id))
            meta: dict[str, Any] | None = engine.backend.decode_result(stored) if stored else None
            return meta if meta and meta["status"] in states.READY_STATES else None
        if status and fields.STATUS.decode(status).is_live:
            return None
        header = reader.decode(fields.HEADER, stored_header)
        return meta_of(self.id, header, deserialize(output or b"") if header.status is RunStatus.COMPLETED else None)

    def _wait(self, deadline: float) -> dict[str, Any]:
        if standins.worker:
            standins.worker(self.id)
        while True:
            with suppress(*OUTAGE):
                if meta := self._listen(deadline):
                    return meta
            if time.monotonic() >= deadline:
                raise ResultTimeout(f"run {self.id} has not ended yet")
            time.sleep(RECONNECT_SECONDS)

    def _listen(self, deadline: float) -> dict[str, Any] | None:
        if meta := self._recorded():
            return meta
        engine: Engine = self.app.orchestrator
        key, slot = engine.backend.get_key_for_task(self.id), (engine, os.getpid())
        listener = _listeners.by_engine.pop(slot, None) or engine.connection.client.pubsub()
        try:
            listener.subscribe(key)
            while meta is None and (left := deadline - time.monotonic()) > 0:
                message = listener.get_message(timeout=min(left, _LISTEN_SECONDS))
                if message is None or (message["channel"] == key and message["type"] != "unsubscribe"):
                    meta = self._recorded()
                    if meta and message is None:  # it has missed the end, so it may have fallen silent
                        listener.close()
                        return meta
            listener.unsubscribe(key)
        except BaseException:
            listener.close()
            raise
        _listeners.by_engine[slot] = listener
        return meta
