"""A worker's sign of life. A thread gives it, and a helper process stands in while that thread cannot run."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.worker import heartbeat_process
from orchestrator.errors import StoreUnavailable
from orchestrator.settings import settings
from orchestrator.store.transitions import Transitions
from orchestrator.store.workers import Profile, WorkerRegistry

logger = logging.getLogger(__name__)

BEATS_PER_LEASE = 8


class Heartbeat:
    def __init__(self, engine: Engine, profile: Callable[[], Profile]) -> None:
        self._engine = engine
        self._claims = engine.claims
        self._profile = profile
        self._lease = int(settings().lease_seconds * 1000)
        self._seconds = settings().lease_seconds / BEATS_PER_LEASE
        # A connection of its own, since a silent one must be noticed within the lease.
        self._registry = WorkerRegistry(Transitions(engine.connection.with_timeout(2 * self._seconds)))
        self._announced: Profile | None = None
        self._is_stopped = False
        self._hurry = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        self._helper = self._start_helper()

    def start(self) -> None:
        self._beat(self._engine.workers)
        self._thread.start()

    def stop(self) -> None:
        """A cold shutdown cannot stop a thread, so the worker vouches for its task until that has been recorded."""
        self._is_stopped = True
        self._hurry.set()
        if self._thread.is_alive() and not self._claims.live:
            self._thread.join()

    def _keep_beating(self) -> None:
        while not (self._is_stopped and not self._claims.live):
            try:
                self._reassure_helper()
                self._claims.file.touch()
                self._beat(self._registry)
            except StoreUnavailable:
                pass  # the sweep reports it
            except Exception:
                logger.exception("The worker's heartbeat failed, and will go on")
            self._hurry.wait(self._seconds)
            self._hurry.clear()
        if self._helper:
            self._helper.kill()
            self._helper.communicate()
        self._claims.file.remove()
        with suppress(StoreUnavailable):
            self._beat(self._registry)
            self._registry.leave(self._claims.worker_id)

    def _beat(self, registry: WorkerRegistry) -> None:
        worker, profile = self._claims.worker_id, self._profile()
        if profile != self._announced or not registry.heartbeat(worker, self._lease):
            registry.heartbeat(worker, self._lease, profile)
            self._announced = profile

    def _start_helper(self) -> subprocess.Popen[bytes] | None:
        connection = self._engine.connection
        orders = heartbeat_process.Orders(
            os.getpid(), self._claims.worker_id, self._lease, self._seconds, self._claims.file.path, connection.prefix
        )
        try:
            pickled = pickle.dumps((orders, dict(connection.parameters)))
        except Exception as error:  # such as a credential provider that holds a lock
            logger.warning("No helper can vouch for this worker while a task holds the GIL: %s", error)
            return None
        # In a session of its own, so that it outlives a signal to the worker's group and can tidy up.
        helper = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {heartbeat_process.__name__} as helper; helper.main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            bufsize=0,
            start_new_session=True,
        )
        assert helper.stdin
        helper.stdin.write(pickled)
        return helper

    def _reassure_helper(self) -> None:
        if self._helper and self._helper.poll() is not None:
            self._helper = self._start_helper()
        if self._helper and self._helper.stdin:
            with suppress(BrokenPipeError):
                self._helper.stdin.write(b".")
