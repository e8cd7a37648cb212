"""What every worker does in the background: fire timers, and recover what was lost."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from orchestrator.engine.alerts import log_alerts
from orchestrator.engine.core import Engine
from orchestrator.engine.driver import dispatch
from orchestrator.engine.heartbeat import BEATS_PER_LEASE
from orchestrator.engine.routing import PROBE_TASK, is_workers_own, options_of
from orchestrator.errors import StoreUnavailable
from orchestrator.settings import settings
from orchestrator.store.shapes import Reply

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_ADVERTISE_SECONDS = 30
_INTERRUPT_THREADS = 4
_COMPLAIN_SECONDS = 60


class Sweep:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lease = int(settings().lease_seconds * 1000)
        self._is_stopped = False
        self._complained = -float("inf")
        # An interrupt may evaluate a script, which must not hold up the timers behind it.
        self._interrupts = ThreadPoolExecutor(_INTERRUPT_THREADS, "orchestrator-interrupt")

    def start(self) -> None:
        self._attempt(self._advertise)
        patrol = (self._patrol, settings().lease_seconds / BEATS_PER_LEASE)
        for duty, seconds in [(self.tick, _TICK_SECONDS), patrol, (self._advertise, _ADVERTISE_SECONDS)]:
            threading.Thread(target=self._repeat, args=(duty, seconds), daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True
        self._interrupts.shutdown(wait=False, cancel_futures=True)

    def _repeat(self, duty: Callable[[], None], seconds: float) -> None:
        time.sleep(seconds)
        while not self._is_stopped:
            self._attempt(duty)
            time.sleep(seconds)

    def _attempt(self, duty: Callable[[], None]) -> None:
        try:
            duty()
        except StoreUnavailable as error:
            if time.monotonic() > self._complained + _COMPLAIN_SECONDS:
                self._complained = time.monotonic()
                logger.error("%s", error)
        except Exception:
            logger.exception("The workflow sweep failed, and will go on")

    def _advertise(self) -> None:
        router = self._engine.router
        names = [name for name in list(self._engine.app.tasks) if not is_workers_own(name)]
        self._engine.roster.advertise({name: router.route(name) for name in names})

    def tick(self) -> None:
        while self._act_on(self._engine.store.tick()):
            pass

    def _patrol(self) -> None:
        engine = self._engine
        holders = engine.holders
        for holder in {*engine.roster.claims(holders.worker_id), *engine.roster.suspects(holders.worker_id)}:
            if holders.is_gone(holder):
                self._act_on(engine.store.release(holder, has_died=not holders.is_stopping))
        routes = [route for route in engine.roster.routes() if engine.router.consumers(route)]
        while self._act_on(engine.store.patrol(self._lease, int(settings().resend_seconds * 1000), routes)):
            pass

    def _act_on(self, reply: Reply) -> bool:
        engine = self._engine
        for send in reply.sends:
            if send.urgent:
                self._interrupts.submit(self._attempt, lambda send=send: dispatch(engine, [send]))  # type: ignore[misc]
        dispatch(engine, [send for send in reply.sends if not send.urgent])
        for route in reply.probes:
            engine.app.tasks[PROBE_TASK].apply_async((route, reply.now), task_id=str(uuid4()), **options_of(route))
        log_alerts(reply)
        return reply.more
