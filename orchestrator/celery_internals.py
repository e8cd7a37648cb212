"""Every place where we reach past Celery's and kombu's public interfaces. tests/test_celery_internals.py pins each."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import click
import redis
from billiard.common import terminate_handler_fired
from billiard.process import current_process
from celery import Task, signals, states
from celery._state import _task_stack
from celery.app import trace as tracing
from celery.app.routes import MapRoute
from celery.app.task import Context
from celery.exceptions import Ignore, ImproperlyConfigured, Reject, Retry, WorkerShutdown, WorkerTerminate
from celery.loaders.base import BaseLoader
from celery.result import AsyncResult
from celery.worker.control import Panel
from celery.worker.request import Request
from kombu import Exchange, Queue
from kombu.transport.redis import Channel
from kombu.utils import json as kombu_json

Tracer = Callable[[tuple[Any, ...], Mapping[str, Any], dict[str, Any]], tuple[Any, BaseException | None]]

ROUTING_OPTIONS = ("queue", "exchange", "exchange_type", "routing_key", "priority")

_HOOKS = ("__call__", "before_start", "on_success", "after_return")
_LOADER_HOOKS = ("on_task_init", "on_process_cleanup")
_SIGNALS = (signals.task_prerun, signals.task_postrun, signals.task_success)
# The producer of the batch that is open, and the queues that it has declared.
_batch: ContextVar[tuple[Any, set[str]] | None] = ContextVar("batch", default=None)


def tracer_for(task: Any) -> Tracer:
    """Run a task in place as a worker would, with its hooks, signals and clean-up, but hand a retry back to us."""
    trace = tracing.build_tracer(task.name, task, app=task.app)
    has_hooks = any(hook in vars(task) or getattr(type(task), hook) is not getattr(Task, hook) for hook in _HOOKS)
    has_hooks |= any(getattr(type(task.app.loader), hook) is not getattr(BaseLoader, hook) for hook in _LOADER_HOOKS)
    _refuse_replacement(task)
    _keep_retries(task)

    def run(args: tuple[Any, ...], kwargs: Mapping[str, Any], request: dict[str, Any]) -> tuple[Any, Any]:
        retries: list[Retry] = []
        request = request | {"ignore_result": True, "workflow_retries": retries}
        try:
            if has_hooks or any(signal.receivers for signal in _SIGNALS):
                result, info, _, _ = trace(request["id"], args, kwargs, request)
                error = info and info.retval
            else:
                result, error = _run_bare(task, Context(request, args=args, kwargs=kwargs, called_directly=False))
        except BaseException as raised:
            if _ends_process(raised):
                raise
            error = raised
        if error is None and retries:  # `retry(throw=False)`
            error = retries[-1]
        return (result, None) if error is None else (None, error)

    return run


def _run_bare(task: Any, context: Any) -> tuple[Any, BaseException | None]:
    """With nobody to tell of a success, this is all that the tracer does, in a third of the time."""
    _task_stack.push(task)
    task.request_stack.push(context)
    try:
        return task.run(*context.args, **context.kwargs), None
    except (Ignore, Reject) as raised:
        return None, raised
    except Exception as raised:
        state = states.RETRY if isinstance(raised, Retry) else states.FAILURE
        tracing.TraceInfo(state, raised).handle_error_state(task, context)
        return None, raised
    finally:
        task.request_stack.pop()
        _task_stack.pop()


def _ends_process(error: BaseException) -> bool:
    """Whether the pool raised it to stop the task, rather than the task itself, as by `sys.exit()`."""
    is_greenlet_killed = type(error).__name__ == "GreenletExit"
    return is_greenlet_killed or terminate_handler_fired() or isinstance(error, WorkerShutdown | WorkerTerminate)


def _keep_retries(task: Any) -> None:
    """`retry()` sends the signature that this makes. In a step the engine does the retry, so nothing may be sent."""
    stock = task.signature_from_request

    def signature_from_request(*args: Any, **options: Any) -> Any:
        made, retries = stock(*args, **options), task.request.get("workflow_retries")
        if retries is not None:
            when = made.options.get("eta") or made.options.get("countdown")
            made.apply_async = lambda *_, **__: retries.append(Retry(when=when, sig=made))
        return made

    task.signature_from_request = signature_from_request


def _refuse_replacement(task: Any) -> None:
    stock = task.on_replace

    def on_replace(replacement: Any) -> Any:
        if task.request.get("workflow_step"):
            raise ImproperlyConfigured("self.replace() cannot work in a workflow step; put the fork in the workflow")
        return stock(replacement)

    task.on_replace = on_replace


def run_message(app: Any, message: Any) -> None:
    """Run a task message on this thread, canvas and all, as a worker's pool would."""
    args, kwargs, canvas = message.payload
    request = {**message.headers, **canvas, "hostname": "test", "delivery_info": message.delivery_info}
    tracing.trace_task(app.tasks[request["task"]], request["id"], args, kwargs, request, app=app)


def owns_process(thread: threading.Thread) -> bool:
    """Whether this is a prefork child's only thread, where a signal interrupts the task and nothing else."""
    return thread is threading.main_thread() and getattr(current_process(), "index", None) is not None


def routing_options(task: Any) -> dict[str, Any]:
    """The queue, exchange, routing key and priority that a task's own decorator sets."""
    options = task._get_exec_options()
    return {key: options[key] for key in ROUTING_OPTIONS if options.get(key) is not None}


def has_router_function(app: Any) -> bool:
    return any(not isinstance(router, MapRoute) for router in app.amqp.router.routes)


def portable_route(options: Mapping[str, Any]) -> dict[str, Any]:
    """Routing options as JSON. A queue brings its declaration, since the next sender's app may not know it."""
    route = {
        key: getattr(options[key], "name", options[key]) for key in ROUTING_OPTIONS if options.get(key) is not None
    }
    if isinstance(queue := options.get("queue"), Queue):
        plain = Queue(queue.name, Exchange(queue.name), queue.name).as_dict(recurse=True)
        found = queue.as_dict(recurse=True) | {"bindings": plain["bindings"]}  # those are its consumers' to declare
        if differences := {key: value for key, value in found.items() if (value or None) != (plain[key] or None)}:
            route["declaration"] = differences
    return route


def route_options(route: Mapping[str, Any]) -> dict[str, Any]:
    """The options that send a message on a portable route."""
    options = {key: route[key] for key in ROUTING_OPTIONS if key in route}
    if declared := route.get("declaration"):
        name = route["queue"]
        exchange = Exchange(**declared.get("exchange", {"name": name}) or {})
        options["queue"] = Queue(name, **{"routing_key": name, **declared, "exchange": exchange})
    return options


def custom_headers(headers: Mapping[str, Any]) -> dict[str, Any]:
    """Of a message's headers or a request's attributes, those that its sender added, stamps included."""
    stamps = {key: headers[key] for key in ("stamped_headers", "stamps") if headers.get(key)}
    return {**(Context(headers).headers or {}), **stamps}


class _Interceptor:
    def __init__(self, producer: Any, may_publish: Callable[[dict[str, Any]], bool]) -> None:
        self._producer, self._may_publish = producer, may_publish

    def __getattr__(self, name: str) -> Any:
        return getattr(self._producer, name)

    def publish(self, body: Any, **options: Any) -> Any:
        is_task = "task" in (options.get("headers") or ())  # rather than the event that follows it
        if not is_task or self._may_publish(custom_headers(options["headers"])):
            return self._producer.publish(body, **options)
        return None


@contextmanager
def intercepted(app: Any, options: dict[str, Any], may_publish: Callable[[dict[str, Any]], bool]) -> Iterator[None]:
    """Change the options of an `apply_async`, so that `may_publish` gets its headers after every signal has added
    its own and before the broker is used."""
    connection, given = options.pop("connection", None), options.pop("publisher", None) or options.get("producer")
    with app.producer_or_acquire(app.amqp.Producer(connection, auto_declare=False) if connection else given) as real:
        options["producer"] = _Interceptor(real, may_publish)
        yield


@dataclass
class StepFailed:
    """What a message returns if a step in it failed. To raise would fire `task_failure` for a second time."""

    cause: str

    def __repr__(self) -> str:
        return f"StepFailed({self.cause!r})"


class StepRequest(Request):
    """Shows such a message as failed in Celery's events, and so in Flower."""

    def send_event(self, type: str, **fields: Any) -> None:
        if type == "task-succeeded" and str(fields["result"]).startswith("StepFailed("):
            type, fields = "task-failed", {"exception": fields["result"], "traceback": ""}
        super().send_event(type, **fields)


class UncachedResult(AsyncResult):
    """A handle whose state is whatever `read_meta` says now, for a retry can turn a failure into a success."""

    def read_meta(self) -> dict[str, Any]:
        raise NotImplementedError

    def _get_task_meta(self) -> dict[str, Any]:
        return self.read_meta()

    def _maybe_set_cache(self, meta: Any) -> Any:
        return meta


def registered_decoder(kind: type) -> Callable[[Any], Any] | None:
    """What makes a type that is registered with kombu from its JSON form."""
    marker, _ = kombu_json._encoders.get(kind, (None, None))
    decoder: Callable[[Any], Any] | None = kombu_json._decoders.get(marker)
    return decoder


@contextmanager
def batch(app: Any) -> Iterator[Any]:
    """Publish signatures in one round trip. A chain drops the producer that it is given, and would take a second
    from the pool while this one is held, which deadlocks once there are more threads than producers."""
    with app.producer_or_acquire() as producer, producer.batch():
        token = _batch.set((producer, set()))
        try:
            yield producer
        finally:
            _batch.reset(token)


def publish_signature(task: Any, args: Any, options: dict[str, Any]) -> None:
    """The message that `task.apply_async` would send, for a signature that is already routed and has no result.

    It skips routing, argument checks and the result handle, which take as long as the publishing.
    """
    app, amqp = task.app, task.app.amqp
    canvas = {key: options.get(key) for key in ("group_id", "group_index", "chord", "chain", "root_id", "parent_id")}
    shown = {"shadow": options.get("shadow"), "argsrepr": options.get("argsrepr") or repr(args), "kwargsrepr": "{}"}
    message = amqp.as_task_v2(
        options["task_id"],
        task.name,
        args,
        options.get("kwargs"),
        ignore_result=True,
        create_sent_event=app.conf.task_send_sent_event,
        **canvas,
        **shown,
    )
    route = route_options(options)
    producer, declared = _batch.get() or (None, set())
    queue = options.get("queue", "")
    with nullcontext(producer) if producer else app.producer_or_acquire() as producer:
        amqp.send_task_message(producer, task.name, message, declare=[] if queue in declared else None, **route)
    declared.add(queue)


def use_result_backend(app: Any, backend: str) -> None:
    """Swap the class behind redis:// result backends. This outlives a later `config_from_object`."""
    app.loader.override_backends = {**app.loader.override_backends, "redis": backend, "rediss": backend}
    app._backend_cache = None
    app._local.backend = None


def on_revoke(listener: Callable[[Any, list[str]], None]) -> None:
    """Tell `listener` the app and ids of each revoke that a worker gets. No signal fires for a running task."""
    for command in ("revoke", "terminate"):

        def handle(state: Any, *, stock: Any = Panel.data[command], **arguments: Any) -> Any:
            ids = arguments.get("task_id") or []
            listener(state.app, [ids] if isinstance(ids, str) else list(ids))
            return stock(state, **arguments)

        Panel.data[command] = handle


def on_new_limits(listener: Callable[[Any, str], None]) -> None:
    """Tell `listener` the app and task name whenever a command has changed a task's rate limit or time limits."""
    for command in ("rate_limit", "time_limit"):

        def handle(state: Any, *, stock: Any = Panel.data[command], **arguments: Any) -> Any:
            answer = stock(state, **arguments)
            if "ok" in answer:
                listener(state.app, arguments["task_name"])
            return answer

        Panel.data[command] = handle


def call_in_spawned_children(app: Any, function: str) -> None:
    """A spawned child gets a pickled copy of the app, which has only Celery's own parts until its fixups run."""
    app.fixups = {*app.fixups, function}


def was_left_default(option: str) -> bool:
    """Whether `celery worker` ran without an option. Celery itself cannot tell `-P prefork` from no `-P`."""
    context = click.get_current_context(silent=True)
    return context is not None and context.get_parameter_source(option) is click.core.ParameterSource.DEFAULT


def survive_reconnects() -> None:
    """Keep a worker alive when Redis drops its connection while it holds a message.

    Celery collects the broken connection, and then restores or acknowledges messages on its channel. The channel
    looks for the connection's settings, which are gone, and the AttributeError ends the worker. Celery handles the
    ConnectionError that is raised here instead.
    """
    stock = Channel._connparams

    def connparams(channel: Any, *args: Any, **options: Any) -> Any:
        if getattr(channel.connection, "client", None) is None:
            raise redis.ConnectionError("the channel's connection has been closed")
        return stock(channel, *args, **options)

    Channel._connparams = connparams
