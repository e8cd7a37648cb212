"""Recording a run, and waiting for it."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import redis
from celery import states
from celery.exceptions import TimeoutError as ResultTimeout
from celery.result import AsyncResult, assert_will_not_block

from orchestrator import dialects
from orchestrator.engine import births
from orchestrator.engine.core import Engine
from orchestrator.errors import Refused, StoreUnavailable
from orchestrator.plan import Launch
from orchestrator.store.fields import SEPARATOR
from orchestrator.values import NotJson, from_python

_LONGEST_ID = 200
_LISTEN_SECONDS = 1.0
_RECONNECT_SECONDS = 0.2


def launch_of(workflow: Any, input: Any = None, *, version: Any = None, correlation_id: str | None = None) -> Launch:
    """The arguments of `start_workflow`."""
    try:
        given = from_python({} if input is None else input, "the input")
    except NotJson as error:
        raise Refused(str(error)) from None
    target = workflow if isinstance(workflow, str) else dialects.source_of(workflow)
    return Launch(
        workflow=target, version=None if version is None else str(version), input=given, correlation_id=correlation_id
    )


launch_of.__qualname__ = "start_workflow"  # as a TypeError about its arguments should call it


def record(engine: Engine, run_id: str, launch: Launch, route: str | None = None, delay: float = 0) -> str:
    """Record a run unless its id has one already, and return its workflow's name."""
    if not (run_id.isprintable() and 0 < len(run_id) <= _LONGEST_ID) or SEPARATOR in run_id:
        raise Refused(f"a run's id has 1 to {_LONGEST_ID} printable characters, and no {SEPARATOR!r}: {run_id!r}")
    generation = engine.library.catalog.generation()
    wake = engine.connection.now() + int(delay * 1000) if delay > 0 else 0
    try:
        birth, writes = births.prepare(engine, run_id, launch, generation, route, wake)
    except NotJson as error:
        raise Refused(str(error)) from None
    if engine.store.create(birth, writes).payloads[0].decode() != birth.fingerprint:
        raise Refused(f"the run {run_id!r} exists already, with another workflow or input")
    return birth.label


class _Listeners(threading.local):
    """A subscription's connection for each thread, kept between waits."""

    def __init__(self) -> None:
        self.by_engine: dict[tuple[Engine, int], Any] = {}


_listeners = _Listeners()


class RunResult(AsyncResult):
    """The handle of a run. Its `get` waits through an outage of Redis, which Celery's own does not."""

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
        if propagate and meta["status"] != states.SUCCESS:
            raise meta["result"]
        if callback:
            callback(self.id, meta["result"])
        return meta["result"]

    wait = get

    def _maybe_set_cache(self, meta: Any) -> Any:
        return meta  # a retry can still turn a failure into a success

    def _wait(self, deadline: float) -> dict[str, Any]:
        engine: Engine = self.app.orchestrator
        key = engine.backend.get_key_for_task(self.id)
        while True:
            with suppress(redis.ConnectionError, redis.TimeoutError, StoreUnavailable):
                if meta := self._ready(engine.connection.command("GET", key)) or self._listen(engine, key, deadline):
                    return meta
            if time.monotonic() >= deadline:
                raise ResultTimeout(f"run {self.id} has not ended yet")
            time.sleep(_RECONNECT_SECONDS)

    def _listen(self, engine: Engine, key: bytes, deadline: float) -> dict[str, Any] | None:
        slot = (engine, os.getpid())
        listener = _listeners.by_engine.pop(slot, None) or engine.connection.client.pubsub()
        meta = None
        try:
            listener.subscribe(key)
            while meta is None and (left := deadline - time.monotonic()) > 0:
                message = listener.get_message(timeout=min(left, _LISTEN_SECONDS))
                if message is None or (message["type"], message["channel"]) == ("subscribe", key):
                    meta = self._ready(engine.connection.command("GET", key))
                elif (message["type"], message["channel"]) == ("message", key):
                    meta = self._ready(message["data"])
            listener.unsubscribe(key)
        except BaseException:
            listener.close()
            raise
        _listeners.by_engine[slot] = listener
        return meta

    def _ready(self, stored: bytes | None) -> dict[str, Any] | None:
        meta = self.backend.decode_result(stored) if stored else None
        return meta if meta and meta["status"] in states.READY_STATES else None
