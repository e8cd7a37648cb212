"""Plays a worker's part inside the test's process, on a clock that jumps over waits."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from orchestrator import celery_internals
from orchestrator.engine.alerts import log_alerts
from orchestrator.engine.core import Engine
from orchestrator.engine.driver import dispatch
from orchestrator.engine.holders import Holders
from orchestrator.engine.routing import STEP_TASK, Router, is_workers_own, queue_of
from orchestrator.engine.shared_file import SharedFile
from orchestrator.store import listing
from orchestrator.store.roster import Profile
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
        engine.holders, engine.router = (
            Holders("test/0", os.getpid(), SharedFile.create()),
            _OneQueue(engine.app, engine.roster),
        )
        engine.holders.file.remove()  # no other process needs to find it
        self.hangs = Hangs()
        self._threads = ThreadPoolExecutor(SLOTS, "workflow-test")
        self._broker = engine.app.connection_for_read()

    def turn(self) -> bool:
        """Do what can be done now. Returns False if nothing can ever happen again."""
        engine = self._engine
        route = engine.router.route()
        if message := self._broker.default_channel.basic_get(queue_of(route), no_ack=True):
            self._threads.submit(celery_internals.run_message, engine.app, message)
            return True
        reply = engine.store.tick()
        dispatch(engine, reply.sends)
        log_alerts(reply)
        if reply.sends or reply.more:
            return True
        is_busy, next_timer = self._activity(route)
        if is_busy:
            time.sleep(0.001)
        elif next_timer:
            engine.connection.skew += max(0, next_timer - reply.now)
        return is_busy or bool(next_timer)

    def _activity(self, route: str) -> tuple[bool, int]:
        """Whether any lane is queued or running, and when the next timer is due, as of one moment."""
        connection = self._engine.connection
        asked = connection.client.pipeline()
        hanging = self.hangs.count
        asked.exists(*(f"{connection.prefix}ready:{one}" for one in {route, *self._engine.roster.routes()}))
        asked.hlen(f"{connection.prefix}claims:{self._engine.holders.worker_id}")
        for timers in ("timers", "gate-timers"):
            asked.zrange(connection.prefix + timers, 0, 0, withscores=True)
        queued, running, *firsts = asked.execute()
        return bool(queued) or running > hanging, int(min((first[0][1] for first in firsts if first), default=0))

    def has_runs_under_way(self) -> bool:
        return any(listing.run_ids(self._engine.connection, None, "RUNNING", 0))

    def close(self) -> None:
        self.hangs.over.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._broker.release()
