"""Waiting until the replicas have what Redis has just done, so that a failover cannot undo it.

One would not do. In a planned failover the others still follow the old primary, and confirm writes that are then lost.
"""

import logging
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from math import inf
from secrets import token_hex
from typing import Any

import redis

from orchestrator.store.links import Link

logger = logging.getLogger(__name__)

# Nobody is told that these scripts' work is recorded. What follows from it begins with a claim, which is waited for.
UNCONFIRMED = frozenset(
    {"generation", "heartbeat", "inspect", "look", "recall", "recover", "resend", "resize", "stage", "tick", "tidy"}
)
KEY, LOST = "replica", b"0"  # how many the fleet has lately found to keep up, for those who have yet to look

_SLICE_MS = 500
_ALL = 1000  # to wait for so many is to count those that keep up
_KEPT_MS = 30_000
_LOOK_SECONDS = 0.5
_PROBE_SECONDS = 2  # a replica that nobody asks says how far it is once a second
_DEMOTED = re.compile(r"UNBLOCKED|with (replica|slave) instances")
_PASSING = re.compile(r"\b(BUSY|MASTERDOWN|MISCONF) ")


class Moved(redis.ConnectionError):
    """The server that took the call is no longer the primary, so the call must be made again."""


class State(Enum):
    NONE = auto()
    AWAITED = auto()
    LOST = auto()


class Replicas:
    """What one process knows of the primary's replicas."""

    def __init__(self, open_link: Callable[[], Link], prefix: str, patience: float, most: int) -> None:
        self._open_link, self._patience, self._most = open_link, patience, most
        self._barrier, self._key = f"{prefix}barrier", prefix + KEY
        self.state = State.NONE
        self.due = 0.0 if patience else inf  # until this time on the monotonic clock, `confirm` has nothing to do
        self.count, self._counted_until = 1, 0.0  # that keep up, while any is awaited
        self.is_refused = False
        self._may_ask_role = True
        self._probes: list[Link] = []  # at most one, which a thread takes out to use

    @property
    def awaited(self) -> int:
        return min(self.count, self._most or self.count)

    def confirm(self, link: Link) -> None:
        """Return once the replicas have all that this link has done or seen, or when there is none to wait for."""
        try:
            if self.state is not State.AWAITED:
                self._look(link)
            if self.state is State.AWAITED and time.monotonic() > self._counted_until:
                self._count(link)
            if self.state is State.AWAITED and (found := _replicated(link, self._barrier, self.awaited)) < self.awaited:
                self._wait(link, found)
        except redis.ResponseError as error:
            if _DEMOTED.search(str(error)):
                self.state, self.due = State.NONE, 0.0
                raise Moved(str(error)) from None
            if not _is_refusal(error):
                raise
            if self.state is State.AWAITED:
                logger.warning("Redis refuses WAIT, so a failover to its replica can lose recorded work: %s", error)
            self.state, self.due, self.is_refused = State.NONE, inf, True

    def announce(self, client: redis.Redis) -> None:
        """Count any new one, and say in Redis how many keep up. A process that starts just as one is cut off then waits
        for it too. This takes a slice of time."""
        asked = client.pipeline(transaction=False).execute_command(*_marking(self._barrier))
        found = asked.execute_command("WAIT", _ALL, _SLICE_MS).execute()[1]
        if self.state is State.AWAITED:
            client.execute_command(*_marking(self._key, b"%d" % max(found, self.count)))

    def _ask_about(self, link: Link) -> tuple[int, int | None]:
        """How many replicas the fleet has found to keep up, and how many are connected, if this user may ask."""
        found, *roles = _ask_each(link, [("GET", self._key), *[("ROLE",)] * self._may_ask_role])
        role = roles[0] if roles else None
        if isinstance(role, redis.ResponseError):
            if not _is_refusal(role):
                raise role
            self._may_ask_role, role = False, None  # or Redis would log a refusal each time
        return int(found) if isinstance(found, bytes) else 0, role and (len(role[2]) if role[0] == b"master" else 0)

    def _count(self, link: Link) -> None:
        found, connected = self._ask_about(link)
        self.count = found or max(self.count, connected or 0)
        self._counted_until = time.monotonic() + _LOOK_SECONDS

    def _look(self, link: Link) -> None:
        if self.state is State.NONE:
            asked, (found, connected) = time.monotonic(), self._ask_about(link)
            if found or connected:
                self.state, self.due = State.AWAITED, 0.0
                return
            if connected is not None:
                self.due = asked + _LOOK_SECONDS if self.state is State.NONE else self.due
                return
        if keeping_up := self._probe():
            if self.state is State.LOST:
                logger.warning("A replica of Redis is keeping up again")
                if not self._ask_about(link)[0]:  # or the others have known for a while, and know better
                    _mark(link, self._key, b"%d" % keeping_up)
            self.count, self._counted_until = keeping_up, 0.0
            self.state, self.due = State.AWAITED, 0.0

    def _probe(self) -> int:
        """How many replicas have got as far as the last probe. That needs no privilege, and only the first waits."""
        is_first = not self.due
        if not is_first:
            self.due = time.monotonic() + _PROBE_SECONDS  # so that other threads go on meanwhile
        probe, replicas = self._take_probe(), 0
        try:
            replicas = _ask(probe, "WAIT", 0, 0) if probe else 0
        except (redis.ConnectionError, redis.TimeoutError):
            probe, is_first = None, True
        if not replicas:
            probe = probe or self._open_link()
            if is_first:
                replicas = _replicated(probe, self._barrier, _ALL)
            _mark(probe, *((self._key, LOST) if self.state is State.LOST and not replicas else (self._barrier,)))
            self._probes[:] = [probe]
        if self.state is not State.AWAITED:
            self.due = time.monotonic() + _PROBE_SECONDS
        return replicas

    def _take_probe(self) -> Link | None:
        with suppress(IndexError):
            if (probe := self._probes.pop()).pid == os.getpid():
                return probe
        return None

    def _wait(self, link: Link, confirmed: int) -> None:
        """A replica is slow, or gone, or has taken over."""
        deadline, witness = time.monotonic() + self._patience - _SLICE_MS / 1000, f"{self._barrier}:{token_hex(8)}"
        while True:
            if _mark(link, witness) and self._is_missing_on_primary(witness):
                raise Moved("another server has become the primary")
            if self.state is not State.AWAITED:
                return
            if time.monotonic() >= deadline or (found := _ask(link, "GET", self._key)) == LOST:
                break
            self.count = min(self.count, int(found or self.count))  # another process may have given one up
            if (confirmed := max(confirmed, _ask(link, "WAIT", self.awaited, _SLICE_MS))) >= self.awaited:
                return
        if confirmed:
            self._go_on_with(link, confirmed)
        else:
            self._go_on_without()

    def _go_on_with(self, link: Link, left: int) -> None:
        if left < self.count:
            logger.warning("Redis has lost a replica, and work goes on with the %d that keep up", left)
        self.count = left
        _mark(link, self._key, b"%d" % left)

    def _go_on_without(self) -> None:
        self.state, self.count, self.due = State.LOST, 1, time.monotonic() + _PROBE_SECONDS
        logger.warning(
            "Redis has lost its replica: none has confirmed a write within %g s. "
            "Work goes on without one, and until one keeps up a failover can lose recorded work",
            self._patience,
        )
        self._probe()

    def _is_missing_on_primary(self, key: str) -> bool:
        """An old primary can go on taking writes for a while, but a new connection leads to the new one."""
        with suppress(redis.RedisError):
            fresh = self._open_link()
            try:
                return not _ask(fresh, "EXISTS", key)
            finally:
                fresh.disconnect()
        return False


def _is_refusal(error: redis.ResponseError) -> bool:
    """Proxies and hosted servers each have their own words for one."""
    return not (isinstance(error, redis.exceptions.ClusterDownError) or _PASSING.search(str(error)))


def _ask(link: Link, *words: bytes | str | int) -> Any:
    link.send_command(*words, check_health=False)
    return link.read_response()


def _ask_each(link: Link, commands: list[tuple[bytes | str | int, ...]]) -> list[Any]:
    """In one round trip. An error takes the place of its command's answer."""
    link.send_packed_command(link.pack_commands(commands), check_health=False)
    answers = []
    for _ in commands:
        try:
            answers.append(link.read_response())
        except redis.ResponseError as error:
            answers.append(error)
    return answers


def _marking(key: str, value: bytes = b"") -> tuple[bytes | str | int, ...]:
    return "SET", key, value, "PX", _KEPT_MS


def _mark(link: Link, key: str, value: bytes = b"") -> bool:
    """It fails if Redis is full, or if this user may only read."""
    return _ask_each(link, [_marking(key, value)]) == [b"OK"]


def _replicated(link: Link, barrier: str, wanted: int) -> int:
    """How many replicas confirm in one slice of time. Since Redis 7.2, WAIT covers only what came before the link's own
    last write. A read or a repeated call has written nothing, so a write goes first."""
    _, replicas = _ask_each(link, [_marking(barrier), ("WAIT", wanted, _SLICE_MS)])
    if isinstance(replicas, redis.ResponseError):
        raise replicas
    return int(replicas)
