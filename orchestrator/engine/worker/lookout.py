"""What a worker says of its Redis as it starts, and its watch on the replica from then on."""

import logging
import threading
from contextlib import suppress

from orchestrator.engine.execution import tracing
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import StoreUnavailable
from orchestrator.store import server
from orchestrator.store.replicas import State

logger = logging.getLogger(__name__)

# With a replica, this is how an idle worker and its heartbeat learn of a new primary, so it is well within a lease.
_SECONDS = {State.NONE: 10, State.AWAITED: 2, State.LOST: 2}


class Lookout:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._has_reported = False
        self._stopped = threading.Event()

    def report(self) -> None:
        """If Redis is away, this is left for when it is back."""
        connection = self._engine.connect()
        with suppress(StoreUnavailable):
            info = server.facts(connection)
            kind = server.of_kind(info, connection.address)
            if kind.level == "trouble":
                logger.error("%s", kind.text)
            elif not self._engine.is_disposable:
                for level, subject, text in server.of_safety(connection, info):
                    if level != "ok":
                        how = logging.WARNING if level == "trouble" else logging.INFO
                        logger.log(how, "Redis at %s, %s: %s", connection.address, subject, text)
            self._has_reported = True

    def start(self) -> None:
        threading.Thread(target=self._watch, name="orchestrator-lookout", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        connection = self._engine.connection
        while True:
            try:
                with suppress(StoreUnavailable), tracing.untraced():  # the sweep reports an outage
                    if not self._has_reported:
                        self.report()
                    connection.check_replica()
            except Exception:
                logger.exception("Could not look for Redis's replica, and will go on")
            if self._stopped.wait(_SECONDS[connection.replicas.state]):
                return
