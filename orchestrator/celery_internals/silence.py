"""Connections that stay open and carry nothing, as after some failovers, where Celery would wait for ever."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from celery import states
from celery.backends.redis import ResultConsumer
from kombu.transport.redis import Channel, MultiChannelPoller, SentinelChannel

SILENCE_SECONDS = 5
_TIMEOUTS = dict.fromkeys(("socket_timeout", "socket_connect_timeout", "health_check_interval"), SILENCE_SECONDS)

_channels: WeakValueDictionary[int, Any] = WeakValueDictionary()


def bound_broker_waits(app: Any) -> None:
    """Give an app's connections to a Redis broker the timeouts that its settings leave out."""
    stock = app._connection

    def connection(*args: Any, **options: Any) -> Any:
        made = stock(*args, **options)
        if made.transport_cls in ("redis", "rediss", "sentinel"):
            made.transport_options = _TIMEOUTS | made.transport_options
        return made

    app._connection = connection
    _check_subscriptions()
    _list_channels()


@cache
def _list_channels() -> None:
    stock = Channel.__init__

    def init(channel: Any, *args: Any, **options: Any) -> None:
        stock(channel, *args, **options)
        _channels[id(channel)] = channel

    Channel.__init__ = init


def drop_idle_broker_links() -> None:
    """Each would otherwise find out for itself that it has fallen silent, one timeout after another."""
    for reference in _channels.valuerefs():
        if (channel := reference()) and (pool := channel._pool):
            pool.disconnect(inuse_connections=False)


@cache
def _check_subscriptions() -> None:
    """kombu pings a subscription only from an event loop, which neither Flower nor a gevent worker has."""
    stock = MultiChannelPoller.get

    def get(poller: Any, *args: Any, **options: Any) -> Any:
        if time.monotonic() > getattr(poller, "next_check", 0):
            poller.next_check = time.monotonic() + SILENCE_SECONDS
            poller.maybe_check_subclient_health()
        return stock(poller, *args, **options)

    MultiChannelPoller.get = get


@cache
def on_broker_sentinel(adapt: Callable[[Any], Any]) -> None:
    """Hand `adapt` each of redis-py's Sentinel objects that kombu makes."""
    stock = SentinelChannel._sentinel_managed_pool

    def pool(channel: Any, *args: Any, **options: Any) -> Any:
        made = stock(channel, *args, **options)
        adapt(made.sentinel_manager)
        return made

    SentinelChannel._sentinel_managed_pool = pool


class CheckedResultConsumer(ResultConsumer):
    """Looks now and then for a result that its subscription has not brought, and then subscribes anew."""

    _next_check = 0.0

    def drain_events(self, timeout: float | None = None) -> None:
        super().drain_events(timeout)
        if time.monotonic() < self._next_check:
            return
        is_first, self._next_check = not self._next_check, time.monotonic() + SILENCE_SECONDS
        if not is_first and (keys := list(self.subscribed_to)):
            with self.reconnect_on_error():
                found = map(self._decode_result, filter(None, self.backend.peek(keys)))
                if any(meta["status"] in states.READY_STATES for meta in found):
                    self._reconnect()
