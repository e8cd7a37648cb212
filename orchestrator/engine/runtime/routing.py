"""Where a step goes. A route is a task's routing options as JSON text, so that Lua can group by it."""

import json
import time
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from orchestrator import celery_internals
from orchestrator.actions.standins import standins
from orchestrator.plan import Call, Fault, Routing, StepStatus, Task
from orchestrator.store.backend import TASK_PREFIX
from orchestrator.store.workers import Profile, WorkerRegistry
from orchestrator.values import to_python

STEP_TASK = f"{TASK_PREFIX}step"
JOIN_TASK = f"{TASK_PREFIX}join"
PROBE_TASK = f"{TASK_PREFIX}probe"
START_TASK = f"{TASK_PREFIX}start_workflow"

_FRESH_SECONDS = 1


@lru_cache(maxsize=1024)
def options_of(route: str) -> dict[str, Any]:
    options: dict[str, Any] = json.loads(route)
    return options


def _route_of(options: dict[str, Any]) -> str:
    return json.dumps(options, separators=(",", ":"))


@lru_cache(maxsize=1024)
def queue_of(route: str) -> str:
    """The queue's name, or for a route that leaves the choice to an exchange, `<exchange>:<routing key>`."""
    options = options_of(route)
    if "queue" in options and not ("exchange" in options and "routing_key" in options):
        return str(options["queue"])
    return f"{options.get('exchange', '')}:{options.get('routing_key', '')}"


@lru_cache(maxsize=1024)
def with_priority(route: str, priority: int | None) -> str:
    """A route with a run's priority, unless its step was given one of its own."""
    options = options_of(route)
    return route if priority is None or "is_own_priority" in options else _route_of(options | {"priority": priority})


def bindings_of(queues: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """The exchanges and routing keys by which messages reach some queues."""
    for queue in queues:
        for binding in (queue, *queue.bindings):
            if binding.exchange is not None:
                yield binding.exchange.name, binding.routing_key or ""


def is_workers_own(task: str) -> bool:
    """Whether a task is Celery's or the engine's, which no workflow may name."""
    return task.startswith((TASK_PREFIX, "celery."))


class Router:
    """Asks Celery's routing, or the workers' registry for a task whose code is not here."""

    def __init__(self, app: Any, registry: WorkerRegistry) -> None:
        self._app = app
        self._tasks = app.tasks
        self._registry = registry
        self._local: dict[str | None, str] = {}
        self._remote: dict[str, str] = {}
        self._asked_for = lru_cache(maxsize=1024)(self._with_routing)
        self._workers: list[Profile] | None = None
        self._live_tasks: frozenset[str] | None = None
        self._polled: set[str] = set()
        self._fresh_until = 0.0

    def task(self, name: str) -> Any:
        """The task of that name, if this process has it."""
        may_run = not is_workers_own(name) or name == celery_internals.ACCUMULATE_TASK  # which ends some replacements
        return standins.tasks.get(name) or (self._tasks.get(name) if may_run else None)

    def route(self, name: str | None = None) -> str:
        """A task's route as far as its name tells, or with no name that of the engine's own work."""
        if route := self._local.get(name):
            return route
        if name is None or self.task(name):
            route = self._local[name] = self.configured(name or STEP_TASK)
            return route
        self._forget_stale()
        if name not in self._remote:
            if self.is_for_pollers(name):  # so any worker can offer it, though none consumes the queue that it had
                return self.route()
            known = self._registry.known_task(name)
            self._remote[name] = known.route if known else self.configured(name)
        return self._remote[name]

    def route_step(self, node: Call | None) -> str:
        """The route of a step, as far as its plan tells."""
        route = self.route(node.task if node else None)
        return self._asked_for(route, node.task, node.routing) if node and node.task and node.routing else route

    def _with_routing(self, route: str, name: str, routing: Routing) -> str:
        destination = dict(routing)
        priority = destination.pop("priority", None)
        options = options_of(self.configured(name, **destination) if destination else route)
        return _route_of(options if priority is None else options | {"priority": priority, "is_own_priority": True})

    def route_call(self, call: Task) -> str:
        """The route of one call, which a team's router function may choose by its arguments."""
        route = self._by_arguments(call) if self.has_router_function else self.route(call.name)
        return self._asked_for(route, call.name, call.routing) if call.routing else route

    def _by_arguments(self, call: Task) -> str:
        args, kwargs = to_python([list(call.args), dict(call.kwargs)], strict=False)
        try:
            return self._ask_celery(call.name, tuple(args), kwargs, {})
        except Exception as error:
            cause = f"task_routes raised {error!r} for {call.name!r}"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR) from None

    @cached_property
    def has_router_function(self) -> bool:
        return celery_internals.has_router_function(self._app)

    def configured(self, name: str, **given: Any) -> str:
        """Where this process's own settings send a task whose arguments are not known."""
        try:
            return self._ask_celery(name, (), {}, given)
        except Exception:  # a router function may need them
            return self._describe({"queue": self._app.conf.task_default_queue} | self._own_options(name) | given)

    def _own_options(self, name: str) -> dict[str, Any]:
        task = self._app.tasks.get(name)
        return celery_internals.routing_options(task) if task else {}

    def _ask_celery(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], given: dict[str, Any]) -> str:
        options = self._own_options(name) | given
        return self._describe(self._app.amqp.router.route(options, name, args, kwargs, self._app.tasks.get(name)))

    def _describe(self, options: dict[str, Any]) -> str:
        return _route_of(celery_internals.portable_route(options))

    def workers(self) -> list[Profile]:
        self._forget_stale()
        workers = self._workers
        if workers is None:
            workers = self._workers = self._registry.live()
        return workers

    def live_tasks(self) -> frozenset[str]:
        workers, tasks = self.workers(), self._live_tasks
        if tasks is None:
            tasks = self._live_tasks = frozenset(name for worker in workers for name in worker.tasks)
        return tasks

    def is_for_pollers(self, name: str) -> bool:
        """Whether no live worker has a task, and a poller may. A no is never kept, since it can fail a step."""
        if name in self.live_tasks() or is_workers_own(name):
            return False
        if is_polled := name in self._polled or self._registry.may_be_polled(name):
            self._polled.add(name)
        return is_polled

    def consumers(self, route: str) -> list[Profile]:
        """The live workers that a message on this route can reach."""
        options, workers = options_of(route), self.workers()
        if queue_of(route) == options.get("queue"):
            return [worker for worker in workers if options["queue"] in worker.queues]
        # Only the broker can match a pattern or follow one exchange to another, so failing a plain match, any may.
        exchange, key = options.get("exchange"), options.get("routing_key", "")
        bound = [worker for worker in workers if any(name == exchange for name, _ in worker.bindings)]
        return [worker for worker in bound if (exchange, key) in worker.bindings] or bound or workers

    def windows(self, routes: Iterable[str]) -> dict[str, int]:
        """How many unclaimed messages each route may have, as the fleet is now. That is one for each slot, or more if
        busy workers could prefetch them all and leave none for one that is free."""
        self._fresh_until, found = 0, {}
        for route in routes:
            workers = self.consumers(route)
            hoarded = sum(sorted(worker.reserve for worker in workers)[1:])
            found[route] = max(sum(worker.slots for worker in workers), hoarded and hoarded + 1)
        return found

    def _forget_stale(self) -> None:
        if time.monotonic() > self._fresh_until:
            self._live_tasks, self._polled = None, set()
            self._remote, self._workers, self._fresh_until = {}, None, time.monotonic() + _FRESH_SECONDS
