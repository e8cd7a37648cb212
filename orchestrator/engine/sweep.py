"""What every worker does in the background: show that it is alive, fire timers, and recover what was lost."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from orchestrator import celery_internals
from orchestrator.engine.core import Engine
from orchestrator.engine.driver import dispatch
from orchestrator.engine.routing import PROBE_TASK, is_workers_own, options_of, queue_of
from orchestrator.errors import StoreUnavailable
from orchestrator.settings import settings
from orchestrator.store.roster import Profile, Roster
from orchestrator.store.shapes import Reply
from orchestrator.store.transitions import Transitions

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_BEATS_PER_LEASE = 8
_ADVERTISE_SECONDS = 30
_INTERRUPT_THREADS = 4
_COMPLAIN_SECONDS = 60


class Sweep:
    def __init__(self, engine: Engine, profile: Callable[[], Profile]) -> None:
        self._engine = engine
        self._profile = profile
        self._lease = int(settings().lease_seconds * 1000)
        self._beat_seconds = settings().lease_seconds / _BEATS_PER_LEASE
        self._is_stopped = False
        self._announced: Profile | None = None
        self._complained = -float("inf")
        # An interrupt may evaluate a script, which must not hold up the timers behind it.
        self._interrupts = ThreadPoolExecutor(_INTERRUPT_THREADS, "orchestrator-interrupt")

    def start(self) -> None:
        self._beat(self._engine.roster)
        self._attempt(self._advertise)
        self._await_last_beat = celery_internals.start_native_thread(self._keep_beating)
        duties = [(self.tick, _TICK_SECONDS), (self._patrol, self._beat_seconds), (self._advertise, _ADVERTISE_SECONDS)]
        for duty, seconds in duties:
            threading.Thread(target=self._repeat, args=(duty, seconds), daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True
        self._interrupts.shutdown(wait=False, cancel_futures=True)
        self._await_last_beat()
        with suppress(StoreUnavailable):
            Roster(Transitions(self._engine.connect())).leave(self._engine.holders.worker_id)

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

    def _keep_beating(self) -> None:
        # Its own connection: gevent ties a socket to its thread, and a silent one must be noticed within the lease.
        roster = Roster(Transitions(self._engine.connect(timeout=2 * self._beat_seconds)))
        self._repeat(lambda: self._beat(roster), self._beat_seconds)

    def _beat(self, roster: Roster) -> None:
        worker, profile = self._engine.holders.worker_id, self._profile()
        if profile != self._announced or roster.heartbeat(worker, self._lease):
            roster.heartbeat(worker, self._lease, profile)
            self._announced = profile

    def _advertise(self) -> None:
        router = self._engine.router
        names = [name for name in list(self._engine.app.tasks) if not is_workers_own(name)]
        self._engine.roster.advertise({name: router.route(name) for name in names})

    def tick(self) -> None:
        while self._act_on(self._engine.store.tick()):
            pass

    def _patrol(self) -> None:
        engine = self._engine
        for holder in engine.roster.claims(engine.holders.worker_id):
            if engine.holders.is_gone(holder):
                self._act_on(engine.store.release(holder))
        served = {queue for worker in engine.router.workers() for queue in worker.queues}
        routes = [route for route in engine.roster.routes() if queue_of(route) in served or not queue_of(route)]
        while self._act_on(engine.store.patrol(self._lease, int(settings().resend_seconds * 1000), routes)):
            pass

    def _act_on(self, reply: Reply) -> bool:
        engine = self._engine
        for send in reply.sends:
            if send.urgent:
                self._interrupts.submit(self._attempt, lambda send=send: dispatch(engine, [send]))  # type: ignore[misc]
        dispatch(engine, [send for send in reply.sends if not send.urgent])
        for route in reply.probes:
            engine.app.send_task(PROBE_TASK, (route, reply.now), ignore_result=True, **options_of(route))
        return reply.more
