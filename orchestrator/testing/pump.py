"""Plays a worker's part inside the test's process, on a clock that jumps over waits."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from orchestrator import celery_internals
from orchestrator.engine.execution.driver import dispatch, fire_timers
from orchestrator.engine.runtime.claims import LocalClaims
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import STEP_TASK, Router, is_workers_own, queue_of
from orchestrator.engine.runtime.shared_file import SharedFile
from orchestrator.store import listing
from orchestrator.store.workers import Profile
from orchestrator.testing.standin import Hangs

SLOTS = 64


class _OneQueue(Router):
    def configured(self, name: str, **given: Any) -> str:
        return super().configured(STEP_TASK)

    def workers(self) -> list[Profile]:
        tasks = [name for name in self._app.tasks if not is_workers_own(name)]
        return [Profile("test", [queue_of(self.route())], SLOTS, tasks)]


class Pump:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        engine.router = _OneQueue(engine.app, engine.workers)
        engine.claims = LocalClaims("test/0", os.getpid(), SharedFile.create())
        engine.claims.file.remove()  # no other process needs to find it
        self.hangs, self._is_idle = Hangs(), False
        self._threads = ThreadPoolExecutor(SLOTS, "workflow-test")
        self._broker = engine.app.connection_for_read()

    def turn(self) -> bool:
        """Do what can be done now. Returns False if nothing can ever happen again."""
        engine, was_idle, self._is_idle = self._engine, self._is_idle, False
        route = engine.router.route()
        if message := self._broker.default_channel.basic_get(queue_of(route), no_ack=True):
            self._threads.submit(celery_internals.run_message, engine.app, message)
            return True
        reply = fire_timers(engine)
        dispatch(engine, reply.sends)
        if reply.sends or reply.has_more:
            return True
        hanging = self.hangs.count
        is_queued, running, next_timer = engine.workers.activity(engine.claims.worker_id, route)
        is_busy = is_queued or running > hanging
        if is_busy:
            time.sleep(0.001)
        elif next_timer and was_idle:  # so that the caller has had one turn in which nothing moved, to send a signal
            engine.connection.skew += max(0, next_timer - reply.now)
        self._is_idle = not is_busy
        return is_busy or bool(next_timer) or not was_idle

    def end_hangs(self, timeout: float) -> None:
        """Give up the stand-ins that hang, and wait until no task is running."""
        self.hangs.give_up()
        engine, deadline = self._engine, time.monotonic() + timeout
        while (
            engine.workers.activity(engine.claims.worker_id, engine.router.route())[1] and time.monotonic() < deadline
        ):
            time.sleep(0.001)

    def has_runs_under_way(self) -> bool:
        lists = (listing.Filters(status=status) for status in ("RUNNING", "PAUSED"))
        return any(any(listing.run_ids(self._engine.connection, one)) for one in lists)

    def close(self) -> None:
        self.hangs.give_up(for_good=True)
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._broker.release()
