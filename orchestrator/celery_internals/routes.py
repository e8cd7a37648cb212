"""Routing options, in a form that can be stored."""

from collections.abc import Mapping
from typing import Any

from celery.app.routes import MapRoute
from kombu import Exchange, Queue

ROUTING_OPTIONS = ("queue", "exchange", "exchange_type", "routing_key", "priority")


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
