"""A worker's commands, options, children and connections."""

import time
from collections.abc import Callable
from typing import Any

import click
import redis
from celery.worker.control import Panel
from kombu.common import ignore_errors
from kombu.transport.redis import Channel

_UNLIMITED_PREFETCH = 4  # what a multiplier of 0 counts as, which is Celery's default

_RECONNECT_SECONDS = 2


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


def call_in_spawned_children(app: Any, function: Callable[[Any], Any]) -> None:
    """A spawned child gets a pickled copy of the app, which has only Celery's own parts until its fixups run."""
    app.fixups = {*app.fixups, function}


def was_left_default(option: str) -> bool:
    """Whether `celery worker` ran without an option. Celery itself cannot tell `-P prefork` from no `-P`."""
    context = click.get_current_context(silent=True)
    return context is not None and context.get_parameter_source(option) is click.core.ParameterSource.DEFAULT


def reserve_of(worker: Any, task: Any, slots: int) -> int:
    """How many messages for a task a worker takes from the broker beyond those that it is running."""
    if worker.app.conf.get("worker_disable_prefetch"):
        return 0
    multiplier: int = worker.prefetch_multiplier or _UNLIMITED_PREFETCH
    return slots * (multiplier - bool(task.acks_late))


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


def pace_reconnects(consumer: Any) -> None:
    """A full Redis refuses a consumer's first write. Celery would try again at once, and leave each connection open."""
    stock_open, stock_on_error = consumer.connection_for_read, consumer.on_connection_error_before_connected
    newest: list[Any] = []

    def open_connection(*args: Any, **options: Any) -> Any:
        newest[:] = [connection := stock_open(*args, **options)]
        return connection

    def on_error(error: Exception) -> None:
        stock_on_error(error)
        if newest:
            ignore_errors(connection := newest.pop(), connection.close)
        time.sleep(_RECONNECT_SECONDS)

    # Not on its class: Sentry traces no plain task if that is imported before Sentry is set up.
    consumer.connection_for_read, consumer.on_connection_error_before_connected = open_connection, on_error
