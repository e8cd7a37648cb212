"""What every worker does in the background: fire timers, recover what was lost, and pack and delete ended runs."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from uuid import uuid4

from kombu.exceptions import OperationalError

from orchestrator.engine.execution import tracing
from orchestrator.engine.execution.driver import dispatch, fire_timers
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import PROBE_TASK, is_workers_own, options_of
from orchestrator.engine.worker.heartbeat import BEATS_PER_LEASE
from orchestrator.errors import StoreUnavailable
from orchestrator.settings import settings
from orchestrator.store import retention
from orchestrator.store.format.ids import ClaimId
from orchestrator.store.requests import Findings, Reply
from orchestrator.store.transitions import Transitions

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_SLEEP_SECONDS = 2  # with no timer near. It is less than SOON in lua/lib/context.lua.
_ADVERTISE_SECONDS = 30
_TIDYINGS_PER_LEASE = 8
_TIDYING_TIMEOUT_SECONDS = 10
_INTERRUPT_THREADS = 4
_COMPLAIN_SECONDS = 60


class Sweep:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lease = int(settings().lease_seconds * 1000)
        self._is_stopped = False
        # Or packing would wait for the room that deleting makes.
        self._impatient = Transitions(engine.connection.with_timeout(_TIDYING_TIMEOUT_SECONDS))
        self._sleeper = Transitions(engine.connection.with_timeout(2 * _SLEEP_SECONDS))
        self._complained = -float("inf")
        # An interrupt may evaluate a script, which must not hold up the timers behind it.
        self._interrupts = ThreadPoolExecutor(_INTERRUPT_THREADS, "orchestrator-interrupt")

    def start(self) -> None:
        self._attempt(self._advertise)
        self._attempt(lambda: self._resize(self._engine.workers.routes()))  # so that its slots are used at once
        recovery = (self._recover, settings().lease_seconds / BEATS_PER_LEASE)
        for duty, seconds in [(self.tick, _TICK_SECONDS), recovery, (self._advertise, _ADVERTISE_SECONDS)]:
            threading.Thread(target=self._repeat, args=(duty, seconds), daemon=True).start()

    def start_tidying(self) -> None:
        """This needs no broker. A full Redis refuses a new consumer, whose shorter retention is what makes room."""
        seconds = settings().lease_seconds / _TIDYINGS_PER_LEASE
        threading.Thread(target=self._repeat, args=(self._tidy, seconds), daemon=True).start()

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
            with tracing.untraced():
                duty()
        except (StoreUnavailable, OperationalError) as error:  # the second is the broker's
            if time.monotonic() > self._complained + _COMPLAIN_SECONDS:
                self._complained = time.monotonic()
                logger.error("%s", error)
        except Exception:
            logger.exception("The workflow sweep failed, and will go on")

    def _advertise(self) -> None:
        router = self._engine.router
        names = [name for name in list(self._engine.app.tasks) if not is_workers_own(name)]
        self._engine.workers.advertise({name: router.route(name) for name in names})

    def tick(self) -> None:
        while (reply := self._act_on(fire_timers(self._engine))).has_more:
            pass
        if reply.is_idle:
            self._sleeper.await_alarm(_SLEEP_SECONDS)

    def _tidy(self) -> None:
        # One that drains may be waiting for room in which to record its tasks, so its own retention must not hold.
        claims = self._engine.claims
        while not claims.is_stopping and retention.tidy(self._impatient, claims.worker_id):
            pass

    def _recover(self) -> None:
        """Take back the lanes of dead processes and workers, and look after the routes that have work."""
        store, claims = self._engine.store, self._engine.claims
        while (reply := self._act_on(store.recover(claims.worker_id, self._lease))).has_more:
            pass
        found: Findings = reply.result or Findings()
        for claim in map(ClaimId.parse, set(found.claims)):
            if claims.is_gone(claim):
                self._act_on(store.abandon(claim, has_died=not claims.is_stopping))
        if found.has_offers:
            self._recall()
        self._resize(found.routes)

    def _resize(self, routes: list[str]) -> None:
        """Fit the windows of some routes to the fleet, and probe those where a message may be lost."""
        engine = self._engine
        if routes:
            patience = max(1, int(settings().resend_seconds * 1000))
            reply = self._act_on(engine.store.resize(engine.router.windows(routes), patience))
            for route in reply.result or ():
                engine.app.tasks[PROBE_TASK].apply_async((route, reply.now), task_id=str(uuid4()), **options_of(route))

    def _recall(self) -> None:
        """Take the steps of this worker's tasks that were offered to pollers while no worker had them."""
        router, offers = self._engine.router, self._engine.offers
        for queue in offers.queues():
            if router.task(queue.task):
                for reply in offers.recall(queue, router.route(queue.task), router.route()):
                    self._act_on(reply)

    def _act_on(self, reply: Reply[Any]) -> Reply[Any]:
        for send in reply.sends:
            if send.is_urgent:
                self._interrupts.submit(self._attempt, partial(dispatch, self._engine, [send]))
        dispatch(self._engine, [send for send in reply.sends if not send.is_urgent])
        return reply
