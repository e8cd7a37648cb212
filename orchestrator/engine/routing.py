"""Which queue a step goes to. A route is a task's routing options as JSON text, so that Lua can group by it."""

import json
import logging
import time
from functools import lru_cache
from typing import Any

from orchestrator import celery_internals
from orchestrator.actions.standins import standins
from orchestrator.store.backend import TASK_PREFIX
from orchestrator.store.roster import Profile, Roster

logger = logging.getLogger(__name__)

STEP_TASK = f"{TASK_PREFIX}step"
JOIN_TASK = f"{TASK_PREFIX}join"
PROBE_TASK = f"{TASK_PREFIX}probe"
START_TASK = f"{TASK_PREFIX}start_workflow"

_FRESH_SECONDS = 1


@lru_cache(maxsize=1024)
def options_of(route: str) -> dict[str, Any]:
    options: dict[str, Any] = json.loads(route)
    return options


@lru_cache(maxsize=1024)
def queue_of(route: str) -> str:
    return str(options_of(route).get("queue", ""))


def is_workers_own(task: str) -> bool:
    return task.startswith((TASK_PREFIX, "celery."))


class Router:
    def __init__(self, app: Any, roster: Roster) -> None:
        self._app = app
        self._tasks = app.tasks
        self._roster = roster
        self._local: dict[str | None, str] = {}
        self._remote: dict[str, str] = {}
        self._workers: list[Profile] | None = None
        self._fresh_until = 0.0

    def task(self, name: str) -> Any:
        """The task of that name, if this process has it."""
        return standins.tasks.get(name) or (None if is_workers_own(name) else self._tasks.get(name))

    def route(self, name: str | None = None) -> str:
        """A task's route, or with no name that of the engine's own work."""
        if route := self._local.get(name):
            return route
        if name is None or self.task(name):
            route = self._local[name] = self.configured(name or STEP_TASK)
            return route
        self._forget_stale()
        if name not in self._remote:
            known = self._roster.known_task(name)
            self._remote[name] = known.route if known else self.configured(name)
        return self._remote[name]

    def configured(self, name: str, **given: Any) -> str:
        """Where this process's own settings send a task."""
        task = self._app.tasks.get(name)
        own = celery_internals.routing_options(task) if task else {}
        try:
            options = self._app.amqp.router.route(own | given, name, (), {}, task)
        except Exception as error:  # a team's router may read the arguments, which are not known yet
            options = {"queue": self._app.conf.task_default_queue} | own | given
            logger.warning("Steps that call %s go to %s, since task_routes raised %r", name, options["queue"], error)
        found = {key: options[key] for key in celery_internals.ROUTING_OPTIONS if options.get(key) is not None}
        return json.dumps({key: getattr(value, "name", value) for key, value in found.items()}, separators=(",", ":"))

    def workers(self) -> list[Profile]:
        self._forget_stale()
        workers = self._workers
        if workers is None:
            workers = self._workers = self._roster.live()
        return workers

    def slots(self, route: str) -> int:
        queue = queue_of(route)
        return max(1, sum(worker.slots for worker in self.workers() if queue in worker.queues))

    def _forget_stale(self) -> None:
        if time.monotonic() > self._fresh_until:
            self._remote, self._workers, self._fresh_until = {}, None, time.monotonic() + _FRESH_SECONDS
