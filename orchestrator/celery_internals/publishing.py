"""Sending messages."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from celery.app.task import Context

from orchestrator.celery_internals.routes import route_options

# The producer of the batch that is open, and the queues that it has declared.
_batch: ContextVar[tuple[Any, set[str]] | None] = ContextVar("batch", default=None)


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


def custom_headers(headers: Mapping[str, Any]) -> dict[str, Any]:
    """Of a message's headers or a request's attributes, those that its sender added, stamps included."""
    stamps = {key: headers[key] for key in ("stamped_headers", "stamps") if headers.get(key)}
    # Some libraries add theirs under "headers", and Celery would then show no others.
    outer = Context({**headers, "headers": None}).headers
    return {**(headers.get("headers") or {}), **(outer or {}), **stamps}


def without_custom_headers(request: dict[str, Any]) -> dict[str, Any]:
    added = custom_headers(request)
    return {key: value for key, value in request.items() if key not in added and key != "headers"} if added else request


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
