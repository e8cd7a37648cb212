"""Every place where we reach past Celery's and kombu's public interfaces. tests/test_celery_internals.py pins each."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import click
import redis
from billiard.process import current_process
from celery import Task, signals, states
from celery._state import _task_stack
from celery.app import trace as tracing
from celery.app.task import Context
from celery.exceptions import Ignore, ImproperlyConfigured, Reject, Retry
from celery.worker.control import Panel
from kombu.transport.redis import Channel

Tracer = Callable[[tuple[Any, ...], Mapping[str, Any], dict[str, Any]], tuple[Any, BaseException | None]]

ROUTING_OPTIONS = ("queue", "exchange", "routing_key", "priority")

_HOOKS = ("__call__", "before_start", "on_success", "after_return")
_SIGNALS = (signals.task_prerun, signals.task_postrun, signals.task_success)
# The producer of the batch that is open, and the queues that it has declared.
_batch: ContextVar[tuple[Any, set[str]] | None] = ContextVar("batch", default=None)


def tracer_for(task: Any) -> Tracer:
    """Run a task in place with its hooks and signals. Unlike `Task.apply`, this hands a Retry back to us."""
    trace = tracing.build_tracer(task.name, task, eager=True, app=task.app)
    has_hooks = any(hook in vars(task) or getattr(type(task), hook) is not getattr(Task, hook) for hook in _HOOKS)
    _refuse_replacement(task)

    def run(args: tuple[Any, ...], kwargs: Mapping[str, Any], request: dict[str, Any]) -> tuple[Any, Any]:
        if has_hooks or any(signal.receivers for signal in _SIGNALS):
            result, error, _, _ = trace(request["id"], args, kwargs, request | {"is_eager": True})
            return (None, error.retval) if error else (result, None)
        # With nobody to tell of a success, this is all that the tracer does, in a third of the time.
        context = Context(request, args=args, kwargs=kwargs, called_directly=False, is_eager=True)
        _task_stack.push(task)
        task.request_stack.push(context)
        try:
            return task.run(*args, **kwargs), None
        except (Ignore, Reject) as raised:
            return None, raised
        except Exception as raised:
            state = states.RETRY if isinstance(raised, Retry) else states.FAILURE
            tracing.TraceInfo(state, raised).handle_error_state(task, context, eager=True)
            return None, raised
        finally:
            task.request_stack.pop()
            _task_stack.pop()

    return run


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
    return {key: options[key] for key in ROUTING_OPTIONS if options[key] is not None}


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
    route = {key: options[key] for key in ROUTING_OPTIONS if key in options}
    producer, declared = _batch.get() or (None, set())
    queue = route.get("queue", "")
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


def start_native_thread(target: Callable[[], None]) -> Callable[[], object]:
    """A thread of the operating system even under gevent, so that a task that never yields cannot stop it.

    Returns a function that waits for its end. Python crashes if it exits while such a thread is inside gevent.
    """
    from kombu.utils.compat import detect_environment

    if detect_environment() == "gevent":
        from gevent.threadpool import ThreadPool

        pool = ThreadPool(1)
        pool.spawn(target)
        stop: Callable[[], object] = pool.kill
        return stop
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread.join
