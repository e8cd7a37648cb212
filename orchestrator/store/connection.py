"""Commands and scripts on Redis, with the patience that the caller's role needs."""

import logging
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.errors import StoreUnavailable
from orchestrator.store import scripts, sentinels
from orchestrator.store.format.ids import Millis
from orchestrator.store.links import round_trip
from orchestrator.store.replicas import UNCONFIRMED, Moved, Replicas, State

logger = logging.getLogger(__name__)

T = TypeVar("T")

IN_CLUSTER_MODE = "is in cluster mode, where workflows cannot run; use one primary, with replicas or Sentinel"
_RETRY_SECONDS = 0.2
_CLOCK_KEPT_SECONDS = 30
_CLOCK_STEP_SECONDS = 1
# What a Redis says while it is busy, failing over or cannot save. redis-py makes a class of some codes and drops them.
_PASSING_CODES = re.compile(r"\b(BUSY|LOADING|MASTERDOWN|MISCONF|NOREPLICAS|READONLY|TRYAGAIN) ")
_CUT_OFF = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.exceptions.ClusterDownError)
_DEMOTED = re.compile(r"\b(MASTERDOWN|READONLY) ")
_CLUSTER = re.compile(r"in cluster mode|non local key|same slot")
_DENIED_IN_SCRIPT = re.compile(r"user executing the script can't|ACL failure in script|NOPERM")


class Denied(StoreUnavailable):
    """A worker that is under way waits for the permission to come back, and one that is starting gives up."""


class Connection:
    """Safe to share between threads and across a fork. Every call that it repeats is safe to repeat."""

    def __init__(
        self,
        parameters: Mapping[str, Any],
        prefix: str,
        timeout: float,
        replica_wait: float = 0,
        most_replicas: int = 0,
    ) -> None:
        self._timeout = timeout
        self.parameters = parameters
        self.prefix = prefix
        self.is_patient = False  # a worker waits out an outage; anyone else is told of it
        self.skew = 0  # milliseconds added to Redis's clock, by which tests skip waits
        self.replicas = Replicas(self._open_link, prefix, replica_wait, most_replicas)
        self.on_cut: Callable[[], None] = lambda: None  # for other connections that may lead to the same Redis
        self._idle: list[Any] = []
        self._family = [self]
        self._process = os.getpid()
        self._offset, self._offset_until = time.time() - time.monotonic(), 0.0

    @cached_property
    def client(self) -> redis.Redis:
        """For what is not on the path of a step."""
        ours = {"protocol": 2, "retry": Retry(NoBackoff(), 0), "decode_responses": False, "max_connections": 2**31}
        ours |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), self._timeout)
        parameters = {**self.parameters, **ours}
        pool = sentinels.pool(parameters) if "sentinel" in parameters else redis.ConnectionPool(**parameters)
        return redis.Redis(connection_pool=pool)

    @property
    def address(self) -> str:
        if "sentinel" in self.parameters:
            return "sentinel " + ", ".join(f"{host}:{port}" for host, port in self.parameters["hosts"])
        return str(self.parameters.get("path") or f"{self.parameters['host']}:{self.parameters['port']}")

    def with_timeout(self, timeout: float) -> "Connection":
        """An impatient one, which waits for no replica and follows this one to a new primary."""
        self._family.append(other := Connection(self.parameters, self.prefix, timeout))
        other.on_cut = self.on_cut
        return other

    def now(self) -> Millis:
        """The time on Redis's clock, counted on from its last answer."""
        return Millis(int((time.monotonic() + self._offset) * 1000) + self.skew)

    def set_clock(self, now: int) -> None:
        """An answer that was slow to arrive shows an earlier time, so it replaces only an estimate that is old."""
        local = time.monotonic()
        offset = (now + 0.5) / 1000 - local
        if not 0 < self._offset - offset < _CLOCK_STEP_SECONDS or local > self._offset_until:
            self._offset, self._offset_until = offset, local + _CLOCK_KEPT_SECONDS

    def script(self, name: str, arguments: Sequence[bytes | str | int]) -> Any:
        """Returns once any replicas have what the script did. lib/context.lua has the arguments."""
        script, confirms = scripts.script(name), name not in UNCONFIRMED
        words = (b"EVALSHA", script.sha, b"1", self.prefix, *arguments)
        try:
            try:
                return self.patiently(self._exchange, hiredis.pack_command(words), confirms)  # type: ignore[arg-type]
            except redis.exceptions.NoScriptError:
                return self.command(b"EVAL", script.text, *words[2:], confirms=confirms)
        except redis.ResponseError as error:
            raise redis.ResponseError(script.locate(str(error))) from None

    def confirm(self) -> None:
        """Wait until any replicas have all that Redis has now."""
        if time.monotonic() > self.replicas.due:
            self.command(b"EXISTS", self.prefix, confirms=True)  # any command that every user may run

    def check_replica(self) -> None:
        self.confirm()
        try:
            if self.replicas.state is State.AWAITED:
                self.replicas.announce(self.client)
        except redis.RedisError as error:  # it is done again soon
            if isinstance(error, _CUT_OFF):
                self.drop_links()

    def confirmed(self, read: Callable[[], T]) -> T:
        """What `read` finds, once a failover can no longer undo it. Finding nothing needs no replica."""
        while True:
            links, found = self._idle, read()
            if found:
                self.confirm()
            if not found or self._idle is links:  # or it may have come from a primary that is gone
                return found

    def ask(self, *words: bytes | str | float) -> Any:
        """A command that this user or server may lack, and whose answer is then None."""
        with suppress(Denied, redis.ResponseError):
            return self.command(*words)
        return None

    def command(self, *words: bytes | str | float, confirms: bool = False) -> Any:
        return self.patiently(self._exchange, hiredis.pack_command(words), confirms)  # type: ignore[arg-type]

    def patiently(self, call: Callable[..., T], *arguments: Any) -> T:
        """Every call on a step's path goes through here, or a worker would drop an outcome in an outage."""
        failures = 0
        while True:
            try:
                return call(*arguments)
            except redis.RedisError as error:
                trouble = self._trouble(error)
                failures += 1
                if failures > 1:  # the first may only be a connection that went stale while it was idle
                    if not self.is_patient:
                        raise trouble from error
                    if failures == 2:
                        logger.warning("%s; waiting for it", trouble)
                    time.sleep(_RETRY_SECONDS)

    def _exchange(self, packed: bytes, confirms: bool) -> Any:
        # redis-py's own pool costs as much as the round trip, and a branch of a wide fork is one round trip.
        if self._process != os.getpid():
            self._process, self._idle = os.getpid(), []
        idle = self._idle
        try:
            link = idle.pop()
        except IndexError:
            link = self._open_link()
        try:
            answer = round_trip(link, packed)
            if confirms and time.monotonic() > self.replicas.due:
                self.replicas.confirm(link)
        except BaseException as error:
            if isinstance(error, _CUT_OFF) or _DEMOTED.search(str(error)):
                for one in self._family if isinstance(error, Moved) else [self]:
                    one.drop_links()
            elif isinstance(error, redis.ResponseError):
                idle.append(link)
                raise
            link.disconnect()  # its answer may be still to come, and is not the next call's
            raise
        idle.append(link)
        return answer

    def _open_link(self) -> Any:
        pool = self.client.connection_pool
        link = pool.connection_class(**pool.connection_kwargs)
        link.connect()  # which alone asks the sentinels
        return link

    def drop_links(self) -> None:
        """When one is cut, most likely all are. Those in use are dropped as their calls end."""
        self._idle = []
        self.client.connection_pool.disconnect(inuse_connections=False)
        self.on_cut()

    def _trouble(self, error: redis.RedisError) -> StoreUnavailable:
        """The error to wait out. Anything that waiting cannot mend is raised."""
        if newer := re.search(r"NEWERFORMAT (\d+)", str(error)):
            raise StoreUnavailable(
                f"Redis at {self.address} holds stored format {newer[1]}, from a newer release; "
                "upgrade celery-orchestrator here"
            ) from None
        if isinstance(error, redis.exceptions.AskError) or _CLUSTER.search(str(error)):
            raise StoreUnavailable(f"Redis at {self.address} {IN_CLUSTER_MODE}") from None
        if isinstance(error, redis.exceptions.OutOfMemoryError) or "OOM command" in str(error):
            return StoreUnavailable(f"Redis at {self.address} is full: it has reached its maxmemory")
        if isinstance(error, redis.exceptions.NoPermissionError) or _DENIED_IN_SCRIPT.search(str(error)):
            return Denied(f"Redis at {self.address} must let this user run scripts on the keys {self.prefix}*: {error}")
        if isinstance(error, (*_CUT_OFF, redis.exceptions.TryAgainError)) or _PASSING_CODES.search(str(error)):
            return StoreUnavailable(f"cannot use Redis at {self.address}: {error}")
        raise error
